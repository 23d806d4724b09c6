#include <math.h>

#include "backends/opencl/program.h"
#include "core/ops/denoise_step.h"

extern const char avk_denoise_step_cl[];
static const avk_cl_program program = {"denoise_step", {avk_denoise_step_cl}};

/* Forward and backward, as the one map that the kernels compute. */
typedef struct operands {
    const avk_tensor *in, *noise, *out, *noise_out, *batch_alpha;
    double alpha;
} operands;

static const avk_tensor absent;

static operands of_forward(const avk_call *call) {
    const avk_denoise_step_desc *op = call->desc;
    return (operands){&op->latent, &op->noise, &op->output, &absent, &op->batch_alpha, op->alpha};
}

static operands of_backward(const avk_call *call) {
    const avk_denoise_step_backward_desc *op = call->desc;
    return (operands){&op->grad_output, &absent,          &op->grad_latent,
                      &op->grad_noise,  &op->batch_alpha, op->alpha};
}

static bool has_quads(const avk_call *call, operands o) {
    return avk_cl_takes_type(call) && avk_cl_has_quads(o.in) && avk_cl_has_quads(o.noise) &&
           avk_cl_has_quads(o.out) && avk_cl_has_quads(o.noise_out);
}

static avk_status run(const avk_call *call, operands o, bool quads) {
    const int64_t *shape = o.in->shape;
    return avk_cl_launch_items(call, &program, quads ? "quads" : "general",
                               shape[0] * shape[1] * avk_ceil_div(shape[2], quads ? 4 : 1),
                               TENSOR(*o.in), TENSOR(*o.noise), TENSOR(*o.out),
                               TENSOR(*o.noise_out), TENSOR(*o.batch_alpha),
                               FLOAT(1 / sqrt(o.alpha + AVK_DENOISE_EPSILON)), FLOAT(o.alpha - 1));
}

#define DEFINE_OP(name, operands_of)                                                               \
    static bool name##_has_quads(const avk_call *call) {                                           \
        return has_quads(call, operands_of(call));                                                 \
    }                                                                                              \
    static avk_status name##_quads(const avk_call *call) {                                         \
        return run(call, operands_of(call), true);                                                 \
    }                                                                                              \
    static avk_status name##_general(const avk_call *call) {                                       \
        return run(call, operands_of(call), false);                                                \
    }                                                                                              \
    const avk_cl_op avk_opencl_##name = {                                                          \
        {{"quads", .accepts = name##_has_quads, .run = name##_quads},                              \
         {"general", .accepts = avk_cl_takes_type, .run = name##_general}},                        \
        {&program}}

DEFINE_OP(denoise_step, of_forward);
DEFINE_OP(denoise_step_backward, of_backward);
