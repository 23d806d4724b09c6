#include "backends/cpu/reference_bilinear.h"

static double piece_at(const avk_warp_concat_desc *op, int piece, int64_t n, int64_t c, int64_t y,
                       int64_t x) {
    const avk_tensor *image = &op->images[piece], *flow = &op->flows[piece];
    const sample shrunk = resized_sample(op->images[0].shape, op->output.shape, y, x);
    double sum = 0;
    FOR_EACH_CORNER(shrunk, i, j) {
        const int64_t row = shrunk.down.at[i], column = shrunk.across.at[j];
        const sample s = avk_present(flow)
                             ? warped_sample(flow, n, 0, row, column, AVK_PADDING_BORDER)
                             : resized_sample(image->shape, op->images[0].shape, row, column);
        sum += shrunk.down.share[i] * shrunk.across.share[j] * sample_of(image, n, c, &s);
    }
    return op->gains[piece] * sum;
}

static void forward_at(const void *desc, int64_t n, int64_t c, int64_t y, int64_t x) {
    const avk_warp_concat_desc *op = desc;
    double value = 0;
    for (int64_t piece = 0, first = 0; piece < AVK_WARP_CONCAT_IMAGES && first <= c; piece++) {
        if (!avk_present(&op->images[piece])) continue;
        if (c < first + op->images[piece].shape[1])
            value = piece_at(op, (int)piece, n, c - first, y, x);
        first += op->images[piece].shape[1];
    }
    set(&op->output, n, c, y, x, value);
}

static avk_status forward(const avk_call *call) {
    enum { COST = 500 };
    avk_for_each(call, &((const avk_warp_concat_desc *)call->desc)->output, 4, COST, forward_at);
    return AVK_OK;
}

const avk_kernel avk_reference_warp_concat = {.name = "reference", .run = forward};
