#include <math.h>

#include "backends/opencl/program.h"
#include "core/ops/denoise_step.h"

extern const char avk_denoise_step_step_cl[], avk_denoise_step_quads_cl[],
    avk_denoise_step_general_cl[];

enum { ITEM_BYTES = 32, ALONG_ROWS = 32 };

static const avk_cl_program program = {
    .name = "denoise_step",
    .sources = SOURCES(DEFINITION(AVK_DENOISE_EPSILON), avk_denoise_step_step_cl,
                       avk_denoise_step_quads_cl, avk_denoise_step_general_cl),
    .constants = CONSTANTS(CONSTANT(ITEM_BYTES)),
};

/* Forward and backward, as the one map that the kernels compute. */
typedef struct operands {
    const avk_tensor *in, *noise, *out, *noise_out, *batch_alpha;
    double alpha;
} operands;

static const avk_tensor absent;

static operands of_forward(const avk_call *call) {
    const avk_denoise_step_desc *op = call->desc;
    return (operands){.in = &op->latent,
                      .noise = &op->noise,
                      .out = &op->output,
                      .noise_out = &absent,
                      .batch_alpha = &op->batch_alpha,
                      .alpha = op->alpha};
}

static operands of_backward(const avk_call *call) {
    const avk_denoise_step_backward_desc *op = call->desc;
    return (operands){.in = &op->grad_output,
                      .noise = &absent,
                      .out = &op->grad_latent,
                      .noise_out = &op->grad_noise,
                      .batch_alpha = &op->batch_alpha,
                      .alpha = op->alpha};
}

static bool has_quads(const avk_call *call, operands o) {
    return avk_cl_takes_type(call) && avk_cl_has_quads(o.in) && avk_cl_has_quads(o.noise) &&
           avk_cl_has_quads(o.out) && avk_cl_has_quads(o.noise_out);
}

#define OPERANDS(o)                                                                                \
    TENSOR(*(o).in), TENSOR(*(o).noise), TENSOR(*(o).out), TENSOR(*(o).noise_out),                 \
        TENSOR(*(o).batch_alpha), FLOAT(1 / sqrt((o).alpha + AVK_DENOISE_EPSILON)),                \
        FLOAT((o).alpha - 1)

static avk_status run_quads(const avk_call *call, operands o) {
    const int64_t *shape = o.in->shape, each = ITEM_BYTES / (int64_t)avk_dtype_size(call->dtype);
    const int apart = shape[2] < 8 * each * ALONG_ROWS ? 1 : ALONG_ROWS;
    const int64_t per_row = avk_ceil_div(shape[2], each * apart) * apart;
    return avk_cl_launch_items(call, &program, "quads", shape[0] * shape[1] * per_row, OPERANDS(o),
                               LONG(per_row), INT(apart));
}

static avk_status run_general(const avk_call *call, operands o) {
    return avk_cl_launch_items(call, &program, "general", avk_element_count(o.in), OPERANDS(o));
}

#define DEFINE_OP(op, operands_of)                                                                 \
    static bool op##_has_quads(const avk_call *call) {                                             \
        return has_quads(call, operands_of(call));                                                 \
    }                                                                                              \
    static avk_status op##_quads(const avk_call *call) {                                           \
        return run_quads(call, operands_of(call));                                                 \
    }                                                                                              \
    static avk_status op##_general(const avk_call *call) {                                         \
        return run_general(call, operands_of(call));                                               \
    }                                                                                              \
    const avk_cl_op avk_opencl_##op = {                                                            \
        .kernels =                                                                                 \
            KERNELS({.name = "quads", .accepts = op##_has_quads, .run = op##_quads},               \
                    {.name = "general", .accepts = avk_cl_takes_type, .run = op##_general}),       \
        .programs = PROGRAMS(&program),                                                            \
    }

DEFINE_OP(denoise_step, of_forward);
DEFINE_OP(denoise_step_backward, of_backward);
