/* What the Snake's two directions share.
 *
 * An item is a segment of one row, with lanes along time. Where the channels are last, it is a
 * shorter segment of every row, with lanes across the channels. */
#ifndef AVK_CPU_OPS_SNAKE_H
#define AVK_CPU_OPS_SNAKE_H

#include "backends/cpu/simd/functions.h"
#include "backends/cpu/vector/images.h"
#include "core/ops/snake.h"

enum { ROW_SEGMENT = 4096, CHANNELS_SEGMENT = 64 };

/* Each channel's a / pi, 1 / b and bias, at the start of the workspace. */
enum { RATE, GAIN, BIAS, SETTINGS };

typedef struct cutting {
    bool channels_last;
    int64_t channels, pitch, length, segment, segments, items;
    float *settings;
} cutting;

static inline cutting cutting_of(const avk_call *call, const avk_tensor *input) {
    const int64_t *shape = input->shape;
    cutting k = {shape[1] > 1 && input->strides[1] == 1, shape[1], avk_round_up(shape[1], LANES),
                 shape[2]};
    k.segment = k.channels_last ? CHANNELS_SEGMENT : ROW_SEGMENT;
    k.segments = avk_ceil_div(k.length, k.segment);
    k.items = shape[0] * k.segments * (k.channels_last ? 1 : k.channels);
    k.settings = call->workspace;
    return k;
}

static inline int64_t item_cost(const cutting *k) {
    return avk_min(k->segment, k->length) * (k->channels_last ? k->pitch : 1) * 20 / LANES + 50;
}

static inline double scale_of(const avk_tensor *parameter, bool linear, int64_t c) {
    const double value = element(row_of(parameter, c, 0, 0), 0);
    return linear ? value : exp(value);
}

static inline void write_settings(const cutting *k, const avk_tensor *alpha, const avk_tensor *beta,
                                  const avk_tensor *bias, bool linear) {
    memset(k->settings, 0, (size_t)(SETTINGS * k->pitch) * sizeof(float));
    for (int64_t c = 0; c < k->channels; c++) {
        k->settings[RATE * k->pitch + c] =
            (float)(scale_of(alpha, linear, c) / 3.14159265358979323846);
        k->settings[GAIN * k->pitch + c] =
            (float)(1 /
                    (scale_of(avk_present(beta) ? beta : alpha, linear, c) + AVK_SNAKE_EPSILON));
        if (avk_present(bias))
            k->settings[BIAS * k->pitch + c] = (float)scale_of(bias, /*linear=*/true, c);
    }
}

INLINE vec setting(const cutting *k, int which, int64_t c) {
    const float *from = k->settings + which * k->pitch + c;
    return k->channels_last ? load(from) : splat(*from);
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
