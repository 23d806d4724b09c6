#include <inttypes.h>

#include "core/op.h"

enum { MAX_SIDE = 64, MAX_TAPS = MAX_SIDE * MAX_SIDE, MAX_DILATION = 65536, CORNERS = 4 };

#define INPUTS                                                                                     \
    AVK_INPUT(input, "N C Y X"), AVK_INPUT(weight, "N P H W"), AVK_INPUT(offset_y, "N P H W"),     \
        AVK_INPUT(offset_x, "N P H W")

static avk_status check_taps(const avk_tensor *weight) {
    const int64_t taps = weight->shape[1], side = avk_square_side(avk_min(taps, MAX_TAPS));
    if (side * side != taps)
        return avk_fail(AVK_ERROR_SHAPE, "weight has %" PRId64 " taps, expected K^2 for K up to %d",
                        taps, MAX_SIDE);
    return AVK_OK;
}

static double pass_instructions(const avk_tensor *input, const avk_tensor *weight) {
    return CORNERS * (double)input->shape[1] * (double)avk_element_count(weight);
}

#define DESC avk_adacof_desc

static avk_status check(const void *desc) {
    return check_taps(&((const DESC *)desc)->weight);
}

static double instructions(const void *desc) {
    const DESC *op = desc;
    return pass_instructions(&op->input, &op->weight);
}

AVK_DEFINE_OP(adacof) = {
    AVK_HEAD(adacof, dilation),
    .operands = {INPUTS, AVK_OUTPUT(output, "N C H W")},
    .scalars = {AVK_INTEGER(dilation, 1, MAX_DILATION)},
    .check = check,
    .instructions = instructions,
};

#undef DESC
#define DESC avk_adacof_backward_desc

static avk_status check_backward(const void *desc) {
    return check_taps(&((const DESC *)desc)->weight);
}

static double backward_instructions(const void *desc) {
    const DESC *op = desc;
    const bool gathers = avk_present(&op->grad_weight) || avk_present(&op->grad_offset_y) ||
                         avk_present(&op->grad_offset_x);
    return (gathers + avk_present(&op->grad_input)) * pass_instructions(&op->input, &op->weight);
}

AVK_DEFINE_OP(adacof_backward) = {
    AVK_HEAD(adacof_backward, dilation),
    .operands = {INPUTS, AVK_INPUT(grad_output, "N C H W"), AVK_GRADIENT(input, "N C Y X"),
                 AVK_GRADIENT(weight, "N P H W"), AVK_GRADIENT(offset_y, "N P H W"),
                 AVK_GRADIENT(offset_x, "N P H W")},
    .scalars = {AVK_INTEGER(dilation, 1, MAX_DILATION)},
    .check = check_backward,
    .instructions = backward_instructions,
};
