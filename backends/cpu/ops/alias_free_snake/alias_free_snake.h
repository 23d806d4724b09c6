/* What the alias-free Snake's forward and backward share.
 *
 * Upsampled values are taken in pairs: pair p is (u[2p - 1], u[2p]), and both of its phases filter
 * the same six samples x[p - 3 .. p + 2]. Output t in turn filters the six pairs t - 2 .. t + 3. So
 * with the phases in two arrays, every step is a short filter over unaligned loads, and no lanes
 * are ever shuffled. A row is done in blocks whose arrays stay in the first-level cache.
 * Each step is a loop of its own: one long chain of dependent operations would leave units idle.
 * The loop over the sines loads little, so it prefetches the next blocks' input and output. */
#ifndef AVK_CPU_OPS_ALIAS_FREE_SNAKE_H
#define AVK_CPU_OPS_ALIAS_FREE_SNAKE_H

#include "backends/cpu/simd/functions.h"
#include "backends/cpu/vector/kernel.h"
#include "core/ops/alias_free_snake.h"

enum {
    PHASES = 2,
    TAPS = AVK_SNAKE_TAPS / PHASES,
    BLOCK = 256,
    LEAD = 2 * BLOCK,             /* how far ahead input is prefetched */
    SEGMENT = 16 * BLOCK,         /* an item */
    HALO = LANES > 4 ? LANES : 4, /* pairs on either side of a block, in whole vectors */
    SPAN = BLOCK + 5 * HALO,      /* a block's array, with room for the filters to overshoot */
};

#define PI 3.14159265358979323846

/* Taps in the order of the samples or pairs that they meet. `up` includes the factor 2. */
typedef struct filters {
    float up[PHASES][TAPS], down[PHASES][TAPS];
} filters;

static inline filters read_filters(const avk_tensor *up, const avk_tensor *down) {
    static const double kaiser[] = AVK_KAISER_FILTER;
    filters f;
    for (int k = 0; k < AVK_SNAKE_TAPS; k++) {
        f.up[k % 2][TAPS - 1 - k / 2] =
            2 * (avk_present(up) ? element(row_of(up, 0, 0, 0), k) : (float)kaiser[k]);
        f.down[k % 2][k / 2] =
            avk_present(down) ? element(row_of(down, 0, 0, 0), k) : (float)kaiser[k];
    }
    return f;
}

/* a and b of one channel; b lacks its epsilon. */
typedef struct scales {
    double a, b;
} scales;

static inline scales scales_of(const avk_tensor *alpha, const avk_tensor *beta, bool linear,
                               int64_t c) {
    const double a = element(row_of(alpha, 0, 0, 0), c);
    const double b = avk_present(beta) ? element(row_of(beta, 0, 0, 0), c) : a;
    return linear ? (scales){a, b} : (scales){exp(a), exp(b)};
}

typedef struct filter {
    vec taps[TAPS];
} filter;

INLINE filter forwards(const float *taps) {
    filter f;
    UNROLLED(q, TAPS) f.taps[q] = splat(taps[q]);
    return f;
}

INLINE vec apply(const filter *f, const float *from) {
    vec sum = f->taps[0] * load(from);
    UNROLLED(q, TAPS - 1) sum = vfma(f->taps[q + 1], load(from + q + 1), sum);
    return sum;
}

typedef float phase_arrays[PHASES][SPAN];

/* Filters the same samples for both phases.  */
INLINE void filter_twice(phase_arrays to, const float *from, int64_t count, filter first,
                         filter second) {
    for (int64_t i = 0; i < count; i += LANES) {
        vec sums[PHASES];
        UNROLLED(q, TAPS) {
            const vec sample = load_once(from + i + q);
            sums[0] = q ? vfma(first.taps[q], sample, sums[0]) : first.taps[q] * sample;
            sums[1] = q ? vfma(second.taps[q], sample, sums[1]) : second.taps[q] * sample;
        }
        store(to[0] + i, sums[0]);
        store(to[1] + i, sums[1]);
    }
}

typedef enum padding { REPEAT_ENDS, ZEROS } padding;

/* `count` samples of a padded row from `first` on, as floats: the row itself, or else `buffer`. */
static inline const float *samples_of(row r, int64_t length, int64_t first, int64_t count,
                                      padding pad, vec *buffer) {
    if (r.type == AVK_FLOAT32 && first >= 0 && first + count <= length)
        return (const float *)r.data + first;
    read_row(buffer, 1, avk_ceil_div(count, LANES), r, first, length);
    float *samples = (float *)buffer;
    for (int64_t i = 0; pad == REPEAT_ENDS && i < -first; i++) samples[i] = samples[-first];
    for (int64_t i = length - first; pad == REPEAT_ENDS && i < count; i++)
        samples[i] = samples[length - first - 1];
    return samples;
}

typedef struct segment {
    int64_t n, c, begin, end;
} segment;

static inline int64_t segment_count(const avk_tensor *input) {
    return input->shape[0] * input->shape[1] * avk_ceil_div(input->shape[2], SEGMENT);
}

static inline segment segment_at(const avk_tensor *input, int64_t item) {
    segment s = {.begin = split(&item, avk_ceil_div(input->shape[2], SEGMENT)) * SEGMENT};
    s.end = avk_min(s.begin + SEGMENT, input->shape[2]);
    s.c = split(&item, input->shape[1]);
    s.n = item;
    return s;
}

static inline int64_t segment_cost(const avk_tensor *input, int64_t per_vector) {
    return (avk_min(input->shape[2], SEGMENT) / LANES + 8) * per_vector;
}

#endif
