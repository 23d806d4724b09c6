#include "backends/opencl/compact.h"
#include "backends/opencl/scatter.h"

extern const char avk_bilinear_cl[], avk_warp_slopes_cl[], avk_warp_general_cl[],
    avk_warp_windows_cl[];

/* An item takes this many PLANES, a QUAD at a time. */
enum { PLANES = 16, QUAD = 4, MOST_LANE_BITS = 5, WINDOW_GROUP = 256 };

DEFINE_BOTH_PROGRAMS(warp,
                     SOURCES(avk_bilinear_cl, avk_scatter_cl, avk_warp_slopes_cl,
                             avk_warp_general_cl),
                     CONSTANT(PLANES), CONSTANT(QUAD), SCATTER_CONSTANTS);

static const avk_cl_program windows = {
    .name = "warp/windows",
    .sources = SOURCES(avk_bilinear_cl, avk_warp_slopes_cl, avk_warp_windows_cl),
    .constants = CONSTANTS(COMPACT_CONSTANT),
    .group = WINDOW_GROUP,
};

static avk_status forward(const avk_call *call, const avk_cl_program *program) {
    const avk_warp_desc *op = call->desc;
    const int64_t channels = op->output.shape[1];
    const bool clamps = op->padding == AVK_PADDING_BORDER;
    if (channels <= QUAD || op->output.strides[1] != 1)
        return avk_cl_launch_items(call, program, channels == 3 ? "frames" : "planes",
                                   avk_cl_block_items(&op->output, avk_ceil_div(channels, PLANES)),
                                   TENSOR(op->input), TENSOR(op->flow), TENSOR(op->output),
                                   INT(clamps));
    const int pack = 16 / (int)avk_dtype_size(call->dtype);
    const bool has_packs =
        avk_cl_has_channel_runs(&op->input, pack) && avk_cl_has_channel_runs(&op->output, pack);
    int lane_bits = 0;
    while (lane_bits < MOST_LANE_BITS && (has_packs ? 2 * pack : QUAD) << lane_bits < channels)
        lane_bits++;
    return avk_cl_launch_items(call, program, "channels_last",
                               avk_cl_block_items(&op->output, 1) << lane_bits, TENSOR(op->input),
                               TENSOR(op->flow), TENSOR(op->output), INT(clamps), INT(lane_bits),
                               INT(has_packs));
}

DEFINE_BOTH_RUNS(warp, forward)

const avk_cl_op avk_opencl_warp = {
    .kernels = KERNELS(BOTH_KERNELS(warp, avk_cl_takes_type, NULL)),
    .programs = PROGRAMS(&compact, &general),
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

static avk_status backward(const avk_call *call, const avk_cl_program *program) {
    const avk_warp_backward_desc *op = call->desc;
    const avk_cl_scatter s = scatter_of(call, &(size_t){0});
    AVK_TRY(avk_cl_clear_sums(call, program, &s));
    for (int pass = s.first_pass; pass <= s.last_pass; pass++)
        AVK_TRY(avk_cl_launch_items(call, program, "backward", avk_cl_block_items(&op->input, 1),
                                    TENSOR(op->grad_output), TENSOR(op->input), TENSOR(op->flow),
                                    TENSOR(op->grad_flow), SUMS(s, pass),
                                    INT(op->padding == AVK_PADDING_BORDER)));
    return avk_cl_finish_sums(call, program, &s);
}

DEFINE_BOTH_RUNS(warp_backward, backward)

static int64_t tile_count(const avk_warp_backward_desc *op) {
    return avk_cl_block_items(&op->input, 1) / WINDOW_GROUP;
}

static bool windows_take(const avk_call *call) {
    const avk_warp_backward_desc *op = call->desc;
    return avk_present(&op->grad_input) && !op->deterministic && warp_backward_is_compact(call) &&
           avk_cl_fits(call, &windows, tile_count(op));
}

static avk_status run_windows(const avk_call *call) {
    const avk_warp_backward_desc *op = call->desc;
    const avk_cl_scatter s = scatter_of(call, &(size_t){0});
    AVK_TRY(avk_cl_clear_sums(call, &compact, &s));
    AVK_TRY(avk_cl_launch_groups(call, &windows, "windows", tile_count(op), TENSOR(op->grad_output),
                                 TENSOR(op->input), TENSOR(op->flow), TENSOR(op->grad_flow),
                                 TENSOR(s.sums), INT(op->padding == AVK_PADDING_BORDER)));
    return avk_cl_finish_sums(call, &compact, &s);
}

const avk_cl_op avk_opencl_warp_backward = {
    .kernels = KERNELS(
        {.name = "windows", .accepts = windows_take, .workspace = workspace, .run = run_windows},
        BOTH_KERNELS(warp_backward, avk_cl_takes_type, workspace)),
    .programs = PROGRAMS(&windows, &compact, &general),
};
