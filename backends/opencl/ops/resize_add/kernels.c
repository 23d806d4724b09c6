#include "backends/opencl/program.h"

extern const char avk_bilinear_cl[], avk_resize_add_general_cl[];

static const avk_cl_program program = {
    .name = "resize_add",
    .sources = SOURCES(avk_bilinear_cl, avk_resize_add_general_cl),
};

static avk_status forward(const avk_call *call) {
    const avk_resize_add_desc *op = call->desc;
    return avk_cl_launch_items(call, &program, "general", avk_cl_block_items(&op->output, 1),
                               TENSOR(op->base), TENSOR(op->input), TENSOR(op->output),
                               FLOAT(op->gain));
}

static bool accepts(const avk_call *call) {
    return avk_cl_takes_type(call) &&
           ((const avk_resize_add_desc *)call->desc)->input.dtype != AVK_FLOAT64;
}

const avk_cl_op avk_opencl_resize_add = {
    .kernels = KERNELS({.name = "general", .accepts = accepts, .run = forward}),
    .programs = PROGRAMS(&program),
};
