#include "backends/cpu/reference_bilinear.h"

static void forward_at(const void *desc, int64_t n, int64_t c, int64_t y, int64_t x) {
    const avk_warp_blend_desc *op = desc;
    const sample first = warped_sample(&op->flow, n, 0, y, x, AVK_PADDING_BORDER);
    const sample second = warped_sample(&op->flow, n, 2, y, x, AVK_PADDING_BORDER);
    const double logit = get(&op->logit, n, 0, y, x);
    set(&op->output, n, c, y, x,
        sample_of(&op->one, n, c, &first) / (1 + exp(-logit)) +
            sample_of(&op->two, n, c, &second) / (1 + exp(logit)));
}

static avk_status forward(const avk_call *call) {
    enum { COST = 300 };
    avk_for_each(call, &((const avk_warp_blend_desc *)call->desc)->output, 4, COST, forward_at);
    return AVK_OK;
}

const avk_kernel avk_reference_warp_blend = {.name = "reference", .run = forward};
