#include "core/op.h"

#define INPUTS                                                                                     \
    AVK_INPUT(input, "N C H W"), AVK_PARAMETER(flow, "N 2 H W"),                                   \
        AVK_PARAMETER(metric, "N 1 H W", .is_optional = 1)
#define SCALARS                                                                                    \
    {AVK_INTEGER(mode, AVK_SPLAT_SUM, AVK_SPLAT_SOFT),                                             \
     AVK_INTEGER(eps, AVK_SPLAT_EPS_ADD, AVK_SPLAT_EPS_CLIP), AVK_FLAG(deterministic)}

enum { CORNERS = 4 };

static avk_status check_metric(const avk_tensor *metric, int64_t mode) {
    const bool needed = mode == AVK_SPLAT_LINEAR || mode == AVK_SPLAT_SOFT;
    if (needed && !avk_present(metric))
        return avk_fail(AVK_ERROR_ARGUMENT, "metric is missing; the modes linear and soft need it");
    if (!needed && avk_present(metric))
        return avk_fail(AVK_ERROR_ARGUMENT, "metric is given; the modes sum and avg take none");
    return AVK_OK;
}

#define DESC avk_softsplat_desc

static avk_status check(const void *desc) {
    const DESC *op = desc;
    return check_metric(&op->metric, op->mode);
}

static double instructions(const void *desc) {
    return CORNERS * (double)avk_element_count(&((const DESC *)desc)->input);
}

AVK_DEFINE_OP(softsplat) = {
    AVK_HEAD(softsplat, deterministic),
    .operands = {INPUTS, AVK_OUTPUT(output, "N C H W")},
    .scalars = SCALARS,
    .check = check,
    .instructions = instructions,
};

#undef DESC
#define DESC avk_softsplat_backward_desc

static avk_status check_backward(const void *desc) {
    const DESC *op = desc;
    return check_metric(&op->metric, op->mode);
}

static double backward_instructions(const void *desc) {
    return 2 * CORNERS * (double)avk_element_count(&((const DESC *)desc)->input);
}

AVK_DEFINE_OP(softsplat_backward) = {
    AVK_HEAD(softsplat_backward, deterministic),
    .operands = {INPUTS, AVK_INPUT(grad_output, "N C H W"), AVK_GRADIENT(input, "N C H W"),
                 AVK_GRADIENT(flow, "N 2 H W"), AVK_GRADIENT(metric, "N 1 H W")},
    .scalars = SCALARS,
    .check = check_backward,
    .instructions = backward_instructions,
};
