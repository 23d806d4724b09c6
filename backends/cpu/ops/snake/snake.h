/* What the Snake's two directions share.
 *
 * An item is a segment of one row, with lanes along time. Where the channels are last, it is a
 * shorter segment of every row, with lanes across the channels. On short rows it is the whole of a
 * vector of channels. */
#ifndef AVK_CPU_OPS_SNAKE_H
#define AVK_CPU_OPS_SNAKE_H

#include "backends/cpu/vector/periodic.h"

enum { ROW_SEGMENT = 4096, CHANNELS_SEGMENT = SHORT_ROW };

typedef struct cutting {
    bool channels_last;
    int64_t channels, length, segment, segments, items;
} cutting;

static inline cutting cutting_of(const avk_tensor *input) {
    const int64_t *shape = input->shape;
    cutting k = {shape[1] > 1 && input->strides[1] == 1, shape[1], shape[2]};
    k.segment = k.channels_last ? CHANNELS_SEGMENT : ROW_SEGMENT;
    k.segments = avk_ceil_div(k.length, k.segment);
    k.items = shape[0] * k.segments * (k.channels_last ? 1 : k.channels);
    return k;
}

static inline int64_t item_cost(const cutting *k) {
    const int64_t lines = k->channels_last ? avk_round_up(k->channels, LANES) : 1;
    return avk_min(k->segment, k->length) * lines * 20 / LANES + 50;
}

typedef struct item {
    int64_t n, c, begin, count;
} item;

static inline item item_at(const cutting *k, int64_t index) {
    item at = {.begin = split(&index, k->segments) * k->segment};
    at.count = avk_min(k->segment, k->length - at.begin);
    at.c = k->channels_last ? 0 : split(&index, k->channels);
    at.n = index;
    return at;
}

static inline item short_item_at(const cutting *k, int64_t index) {
    const int64_t c = split(&index, avk_ceil_div(k->channels, LANES)) * LANES;
    return (item){index, c, 0, k->length};
}

static inline void for_each_short_item(const avk_call *call, const avk_tensor *input,
                                       int64_t cost_per_sample, avk_range_body *body,
                                       const void *job) {
    const int64_t *shape = input->shape;
    avk_parallel_for(call, shape[0] * avk_ceil_div(shape[1], LANES),
                     cost_per_sample * (shape[2] + 2), body, job);
}

/* What the lanes run along in one tensor: an item's row, or the channels of its sample t. */
typedef struct line {
    row first;
    int64_t stride;
} line;

INLINE line line_of(const cutting *k, const avk_tensor *tensor, const item *at, int64_t t,
                    bool streams) {
    const int64_t stride = tensor->strides[k->channels_last ? 1 : 2];
    return (line){streaming(row_of(tensor, at->n, at->c, at->begin + t), streams && stride == 1),
                  stride};
}

#endif
