#include "backends/opencl/program.h"

extern const char avk_bilinear_cl[], avk_warp_blend_general_cl[];

static const avk_cl_program program = {
    .name = "warp_blend",
    .sources = SOURCES(avk_bilinear_cl, avk_warp_blend_general_cl),
};

static avk_status forward(const avk_call *call) {
    const avk_warp_blend_desc *op = call->desc;
    return avk_cl_launch_items(call, &program, "general", avk_cl_block_items(&op->output, 1),
                               TENSOR(op->one), TENSOR(op->two), TENSOR(op->flow),
                               TENSOR(op->logit), TENSOR(op->output));
}

const avk_cl_op avk_opencl_warp_blend = {
    .kernels = KERNELS({.name = "general", .accepts = avk_cl_takes_type, .run = forward}),
    .programs = PROGRAMS(&program),
};
