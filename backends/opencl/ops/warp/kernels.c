#include "backends/opencl/scatter.h"

extern const char avk_bilinear_cl[], avk_warp_general_cl[];

enum {
    PLANES = 8,
    QUAD = 4
}; /* the channels that an item takes, in planes and where they are last */

static const avk_cl_program program = {
    .name = "warp",
    .sources = SOURCES(avk_bilinear_cl, avk_scatter_cl, avk_warp_general_cl),
    .constants = CONSTANTS(CONSTANT(PLANES), CONSTANT(QUAD), SCATTER_CONSTANTS),
};

static avk_status forward(const avk_call *call) {
    const avk_warp_desc *op = call->desc;
    const int64_t channels = op->output.shape[1];
    const bool is_last = channels > QUAD && op->output.strides[1] == 1;
    const int64_t items =
        is_last ? avk_element_count(&op->output) / channels * avk_ceil_div(channels, QUAD)
                : avk_cl_block_items(&op->output, avk_ceil_div(channels, PLANES));
    return avk_cl_launch_items(call, &program, is_last ? "channels_last" : "planes", items,
                               TENSOR(op->input), TENSOR(op->flow), TENSOR(op->output),
                               INT(op->padding == AVK_PADDING_BORDER));
}

const avk_cl_op avk_opencl_warp = {
    .kernels = KERNELS({.name = "general", .accepts = avk_cl_takes_type, .run = forward}),
    .programs = PROGRAMS(&program),
};

static avk_cl_scatter scatter_of(const avk_call *call, size_t *bytes) {
    const avk_warp_backward_desc *op = call->desc;
    return avk_cl_scatter_into(call, bytes, &op->grad_input, op->deterministic,
                               op->input.shape[2] * op->input.shape[3]);
}

static size_t workspace(const avk_call *call) {
    size_t bytes = 0;
    scatter_of(call, &bytes);
    return bytes;
}

static avk_status backward(const avk_call *call) {
    const avk_warp_backward_desc *op = call->desc;
    const avk_cl_scatter s = scatter_of(call, &(size_t){0});
    AVK_TRY(avk_cl_clear_sums(call, &program, &s));
    for (int pass = s.first_pass; pass <= s.last_pass; pass++)
        AVK_TRY(avk_cl_launch_items(call, &program, "backward", avk_cl_block_items(&op->input, 1),
                                    TENSOR(op->grad_output), TENSOR(op->input), TENSOR(op->flow),
                                    TENSOR(op->grad_flow), SUMS(s, pass),
                                    INT(op->padding == AVK_PADDING_BORDER)));
    return avk_cl_finish_sums(call, &program, &s);
}

const avk_cl_op avk_opencl_warp_backward = {
    .kernels = KERNELS(
        {.name = "general", .accepts = avk_cl_takes_type, .workspace = workspace, .run = backward}),
    .programs = PROGRAMS(&program),
};
