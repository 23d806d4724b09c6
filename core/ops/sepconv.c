#include <inttypes.h>

#include "core/op.h"

enum { MAX_TAPS = 1024 };

static avk_status check_windows(const avk_tensor *input, const avk_tensor *vertical,
                                const avk_tensor *horizontal) {
    const int64_t tall = vertical->shape[1], wide = horizontal->shape[1];
    if (tall > MAX_TAPS || wide > MAX_TAPS)
        return avk_fail(AVK_ERROR_SHAPE, "%s has %" PRId64 " taps; the limit is %d",
                        tall > wide ? "vertical" : "horizontal", avk_max(tall, wide), MAX_TAPS);
    avk_tensor least = *input;
    least.shape[2] = vertical->shape[2] + tall - 1;
    least.shape[3] = vertical->shape[3] + wide - 1;
    if (input->shape[2] < least.shape[2] || input->shape[3] < least.shape[3])
        return avk_fail(AVK_ERROR_SHAPE, "input has shape %s, expected at least %s",
                        avk_format_shape(input).text, avk_format_shape(&least).text);
    return AVK_OK;
}

/* One multiply-add for each element of each window, and one for each of its rows. */
static double pass_instructions(const avk_tensor *output, const avk_tensor *vertical,
                                const avk_tensor *horizontal) {
    return (double)avk_element_count(output) *
           (double)(vertical->shape[1] * (horizontal->shape[1] + 1));
}

#define DESC avk_sepconv_desc

static avk_status check(const void *desc) {
    const DESC *op = desc;
    return check_windows(&op->input, &op->vertical, &op->horizontal);
}

static double instructions(const void *desc) {
    const DESC *op = desc;
    return pass_instructions(&op->output, &op->vertical, &op->horizontal);
}

AVK_DEFINE_OP(sepconv) = {
    AVK_HEAD(sepconv, compensated),
    .operands = {AVK_INPUT(input, "N C Y X"), AVK_INPUT(vertical, "N I H W"),
                 AVK_INPUT(horizontal, "N J H W"), AVK_OUTPUT(output, "N C H W")},
    .scalars = {AVK_FLAG(compensated)},
    .check = check,
    .instructions = instructions,
};

#undef DESC
#define DESC avk_sepconv_backward_desc

static avk_status check_backward(const void *desc) {
    const DESC *op = desc;
    return check_windows(&op->input, &op->vertical, &op->horizontal);
}

static double backward_instructions(const void *desc) {
    const DESC *op = desc;
    const int passes = avk_present(&op->grad_input) + avk_present(&op->grad_vertical) +
                       avk_present(&op->grad_horizontal);
    return passes * pass_instructions(&op->grad_output, &op->vertical, &op->horizontal);
}

AVK_DEFINE_OP(sepconv_backward) = {
    AVK_HEAD(sepconv_backward, compensated),
    .operands = {AVK_INPUT(input, "N C Y X"), AVK_INPUT(vertical, "N I H W"),
                 AVK_INPUT(horizontal, "N J H W"), AVK_INPUT(grad_output, "N C H W"),
                 AVK_GRADIENT(input, "N C Y X"), AVK_GRADIENT(vertical, "N I H W"),
                 AVK_GRADIENT(horizontal, "N J H W")},
    .scalars = {AVK_FLAG(compensated)},
    .check = check_backward,
    .instructions = backward_instructions,
};
