#include "backends/cpu/reference.h"

static double value_or(const avk_tensor *parameter, int64_t c, double otherwise) {
    return avk_present(parameter) ? get(parameter, c, 0, 0, 0) : otherwise;
}

static void forward_at(const void *desc, int64_t n, int64_t c, int64_t y, int64_t x) {
    const avk_conv_epilogue_desc *op = desc;
    double v =
        (get(&op->input, n, c, y, x) + value_or(&op->bias, c, 0)) * value_or(&op->gain, c, 1);
    if (avk_present(&op->skip)) v += get(&op->skip, n, c, y, x);
    const double slope = value_or(&op->slopes, c, op->slope);
    const bool is_relu = !avk_present(&op->slopes) && slope == 0;
    set(&op->output, n, c, y, x, !(v < 0) ? v : is_relu ? 0 : slope * v);
}

static avk_status forward(const avk_call *call) {
    enum { COST = 60 };
    avk_for_each(call, &((const avk_conv_epilogue_desc *)call->desc)->output, 4, COST, forward_at);
    return AVK_OK;
}

const avk_kernel avk_reference_conv_epilogue = {.name = "reference", .run = forward};
