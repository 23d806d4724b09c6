#include "backends/opencl/program.h"

extern const char avk_conv_epilogue_general_cl[];

static const avk_cl_program program = {
    .name = "conv_epilogue",
    .sources = SOURCES(avk_conv_epilogue_general_cl),
};

static avk_status forward(const avk_call *call) {
    const avk_conv_epilogue_desc *op = call->desc;
    const bool channels_last = op->output.strides[1] == 1,
               is_relu = !avk_present(&op->slopes) && op->slope == 0;
    return avk_cl_launch_items(call, &program, "general", avk_element_count(&op->output),
                               TENSOR(op->input), TENSOR(op->bias), TENSOR(op->gain),
                               TENSOR(op->skip), TENSOR(op->slopes), TENSOR(op->output),
                               FLOAT(op->slope), INT(is_relu), INT(channels_last));
}

const avk_cl_op avk_opencl_conv_epilogue = {
    .kernels = KERNELS({.name = "general", .accepts = avk_cl_takes_type, .run = forward}),
    .programs = PROGRAMS(&program),
};
