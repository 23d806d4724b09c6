#include "backends/cpu/reference_bilinear.h"

static void forward_at(const void *desc, int64_t n, int64_t c, int64_t y, int64_t x) {
    const avk_resize_add_desc *op = desc;
    const sample s = resized_sample(op->input.shape, op->output.shape, y, x);
    set(&op->output, n, c, y, x,
        get(&op->base, n, c, y, x) + op->gain * sample_of(&op->input, n, c, &s));
}

static avk_status forward(const avk_call *call) {
    enum { COST = 150 };
    avk_for_each(call, &((const avk_resize_add_desc *)call->desc)->output, 4, COST, forward_at);
    return AVK_OK;
}

const avk_kernel avk_reference_resize_add = {.name = "reference", .run = forward};
