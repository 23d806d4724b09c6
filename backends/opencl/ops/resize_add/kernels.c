#include "backends/opencl/compact.h"

extern const char avk_bilinear_cl[], avk_resize_add_general_cl[];

DEFINE_BOTH_PROGRAMS(resize_add, SOURCES(avk_bilinear_cl, avk_resize_add_general_cl), {0});

static avk_status forward(const avk_call *call, const avk_cl_program *program) {
    const avk_resize_add_desc *op = call->desc;
    return avk_cl_launch_items(call, program, "general", avk_cl_block_items(&op->output, 1),
                               TENSOR(op->base), TENSOR(op->input), TENSOR(op->output),
                               FLOAT(op->gain));
}

static bool accepts(const avk_call *call) {
    return avk_cl_takes_type(call) &&
           ((const avk_resize_add_desc *)call->desc)->input.dtype != AVK_FLOAT64;
}

DEFINE_BOTH_RUNS(resize_add, forward)

const avk_cl_op avk_opencl_resize_add = {
    .kernels = KERNELS(BOTH_KERNELS(resize_add, accepts, NULL)),
    .programs = PROGRAMS(&compact, &general),
};
