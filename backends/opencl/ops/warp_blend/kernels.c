#include "backends/opencl/compact.h"

extern const char avk_bilinear_cl[], avk_warp_blend_general_cl[];

DEFINE_BOTH_PROGRAMS(warp_blend, SOURCES(avk_bilinear_cl, avk_warp_blend_general_cl), {0});

static avk_status forward(const avk_call *call, const avk_cl_program *program) {
    const avk_warp_blend_desc *op = call->desc;
    return avk_cl_launch_items(call, program, "general", avk_cl_block_items(&op->output, 1),
                               TENSOR(op->one), TENSOR(op->two), TENSOR(op->flow),
                               TENSOR(op->logit), TENSOR(op->output));
}

DEFINE_BOTH_RUNS(warp_blend, forward)

const avk_cl_op avk_opencl_warp_blend = {
    .kernels = KERNELS(BOTH_KERNELS(warp_blend, avk_cl_takes_type, NULL)),
    .programs = PROGRAMS(&compact, &general),
};
