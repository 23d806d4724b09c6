#include "backends/cpu/reference.h"
#include "core/ops/denoise_step.h"

enum { COST = 40 };

static double alpha_of(const avk_tensor *batch_alpha, double alpha, int64_t n) {
    return avk_present(batch_alpha) ? get(batch_alpha, n, 0, 0, 0) : alpha;
}

static void forward_at(const void *desc, int64_t n, int64_t y, int64_t x, int64_t zero) {
    const avk_denoise_step_desc *op = desc;
    const double alpha = alpha_of(&op->batch_alpha, op->alpha, n);
    const double clean =
        get(&op->latent, n, y, x, zero) - (1 - alpha) * get(&op->noise, n, y, x, zero);
    set(&op->output, n, y, x, zero, clean / sqrt(alpha + AVK_DENOISE_EPSILON));
}

static avk_status forward(const avk_call *call) {
    const avk_denoise_step_desc *op = call->desc;
    avk_for_each(call, &op->output, 3, COST, forward_at);
    return AVK_OK;
}

static void backward_at(const void *desc, int64_t n, int64_t y, int64_t x, int64_t zero) {
    const avk_denoise_step_backward_desc *op = desc;
    const double alpha = alpha_of(&op->batch_alpha, op->alpha, n);
    const double scaled = get(&op->grad_output, n, y, x, zero) / sqrt(alpha + AVK_DENOISE_EPSILON);
    set(&op->grad_latent, n, y, x, zero, scaled);
    set(&op->grad_noise, n, y, x, zero, (alpha - 1) * scaled);
}

static avk_status backward(const avk_call *call) {
    const avk_denoise_step_backward_desc *op = call->desc;
    avk_for_each(call, &op->grad_output, 3, COST, backward_at);
    return AVK_OK;
}

const avk_kernel avk_reference_denoise_step = {.name = "reference", .run = forward};
const avk_kernel avk_reference_denoise_step_backward = {.name = "reference", .run = backward};
