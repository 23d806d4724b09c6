#include "backends/opencl/compact.h"

extern const char avk_conv_epilogue_general_cl[], avk_conv_epilogue_quads_cl[];

enum { EACH = 4 };

static const avk_cl_program general = {
    .name = "conv_epilogue/general",
    .sources = SOURCES(avk_conv_epilogue_general_cl),
};
static const avk_cl_program quads = {
    .name = "conv_epilogue/quads",
    .sources = SOURCES(avk_conv_epilogue_quads_cl),
    .constants = CONSTANTS(COMPACT_CONSTANT, CONSTANT(EACH)),
};

static bool is_channels_last(const avk_call *call) {
    return ((const avk_conv_epilogue_desc *)call->desc)->output.strides[1] == 1;
}

static avk_status run(const avk_call *call, const avk_conv_epilogue_desc *op,
                      const avk_cl_program *program, const char *kernel, int64_t items) {
    return avk_cl_launch_items(
        call, program, kernel, items, TENSOR(op->input), TENSOR(op->bias), TENSOR(op->gain),
        TENSOR(op->skip), TENSOR(op->slopes), TENSOR(op->output), FLOAT(op->slope),
        INT(!avk_present(&op->slopes) && op->slope == 0), INT(is_channels_last(call)));
}

static avk_status run_general(const avk_call *call) {
    const avk_conv_epilogue_desc *op = call->desc;
    return run(call, op, &general, "general", avk_element_count(&op->output));
}

static avk_conv_epilogue_desc in_memory_order(const avk_call *call) {
    avk_conv_epilogue_desc op = *(const avk_conv_epilogue_desc *)call->desc;
    avk_tensor *images[] = {&op.input, &op.skip, &op.output};
    for (int i = 0; i < 3; i++)
        if (is_channels_last(call) && avk_present(images[i])) avk_move_dim(images[i], 1, 3);
    return op;
}

static bool has_quads(const avk_call *call) {
    const avk_conv_epilogue_desc op = in_memory_order(call);
    return avk_cl_is_compact(call, AVK_OP_conv_epilogue) && op.output.shape[3] % 4 == 0 &&
           avk_cl_has_quads(&op.input) && avk_cl_has_quads(&op.skip) &&
           avk_cl_has_quads(&op.output);
}

static avk_status run_quads(const avk_call *call) {
    const avk_conv_epilogue_desc op = in_memory_order(call);
    const int64_t *shape = op.output.shape;
    return run(call, &op, &quads, "quads",
               shape[0] * shape[1] * avk_ceil_div(shape[2], EACH) * shape[3] / 4);
}

const avk_cl_op avk_opencl_conv_epilogue = {
    .kernels = KERNELS({.name = "quads", .accepts = has_quads, .run = run_quads},
                       {.name = "general", .accepts = avk_cl_takes_type, .run = run_general}),
    .programs = PROGRAMS(&quads, &general),
};
