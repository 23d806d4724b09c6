#include <float.h>

#include "core/op.h"

static avk_status check_alpha(const avk_tensor *batch_alpha, double alpha) {
    if (avk_present(batch_alpha) && alpha != 0)
        return avk_fail(AVK_ERROR_ARGUMENT, "alpha is %g and batch_alpha is given; set only one",
                        alpha);
    return AVK_OK;
}

/* Folds those of three tensors that are present, outputs first, to [batch, rows, columns]. */
static bool fold_three(avk_tensor *const *three, const avk_tensor *batch_alpha) {
    enum { RANK = 3 };
    avk_tensor *tensors[3];
    int count = 0;
    for (int t = 0; t < 3; t++)
        if (avk_present(three[t])) tensors[count++] = three[t];
    const int batch = avk_merge_dims(tensors, count, avk_present(batch_alpha) ? 0 : -1);
    for (int t = 0; t < count; t++) {
        if (tensors[t]->rank > RANK) return false;
        if (batch >= 0) avk_move_dim(tensors[t], batch, 0);
        while (tensors[t]->rank < RANK) avk_insert_dim(tensors[t], batch >= 0 ? 1 : 0);
    }
    return true;
}

#define DESC avk_denoise_step_desc

static avk_status check(const void *desc) {
    const DESC *op = desc;
    return check_alpha(&op->batch_alpha, op->alpha);
}

static bool fold(void *desc) {
    DESC *op = desc;
    return fold_three((avk_tensor *[]){&op->output, &op->latent, &op->noise}, &op->batch_alpha);
}

static double instructions(const void *desc) {
    return 2 * (double)avk_element_count(&((const DESC *)desc)->output);
}

AVK_DEFINE_OP(denoise_step) = {
    AVK_HEAD(denoise_step, alpha),
    .operands = {AVK_INPUT(latent, "*"), AVK_INPUT(noise, "*"),
                 AVK_PARAMETER(batch_alpha, "N", .is_optional = 1),
                 AVK_OUTPUT(output, "*", .may_be = "latent")},
    .scalars = {AVK_REAL(alpha, 0, FLT_MAX)},
    .check = check,
    .fold = fold,
    .instructions = instructions,
};

#undef DESC
#define DESC avk_denoise_step_backward_desc

static avk_status check_backward(const void *desc) {
    const DESC *op = desc;
    return check_alpha(&op->batch_alpha, op->alpha);
}

static bool fold_backward(void *desc) {
    DESC *op = desc;
    return fold_three((avk_tensor *[]){&op->grad_latent, &op->grad_noise, &op->grad_output},
                      &op->batch_alpha);
}

static double backward_instructions(const void *desc) {
    const DESC *op = desc;
    return (double)(avk_element_count(&op->grad_latent) + avk_element_count(&op->grad_noise));
}

AVK_DEFINE_OP(denoise_step_backward) = {
    AVK_HEAD(denoise_step_backward, alpha),
    .operands = {AVK_INPUT(grad_output, "*"), AVK_PARAMETER(batch_alpha, "N", .is_optional = 1),
                 AVK_OUTPUT(grad_latent, "*", .is_optional = 1),
                 AVK_OUTPUT(grad_noise, "*", .is_optional = 1)},
    .scalars = {AVK_REAL(alpha, 0, FLT_MAX)},
    .check = check_backward,
    .fold = fold_backward,
    .instructions = backward_instructions,
};
