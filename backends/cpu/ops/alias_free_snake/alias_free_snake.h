/* What the alias-free Snake's forward and backward share.
 *
 * Upsampled values are taken in pairs: pair p is (u[2p - 1], u[2p]), or one later where the up
 * filter is causal, and both of its phases filter the same six samples. An output in turn filters
 * six values of each phase. So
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
    HALO = LANES > 8 ? LANES : 8, /* pairs on either side of a block, in whole vectors */
    SPAN = BLOCK + 5 * HALO,      /* a block's array, with room for the filters to overshoot */
};

#define PI 3.14159265358979323846

/* Taps in the order of the samples or pairs that they meet. `up` includes the factor 2. */
typedef struct filters {
    float up[PHASES][TAPS], down[PHASES][TAPS];
    int parity;            /* pair p starts with u[2p - parity] */
    int up_from;           /* it filters the samples from p + up_from on */
    int down_from[PHASES]; /* output t filters each phase's pairs from t + down_from on */
    bool pads_with_zeros;
} filters;

static inline filters read_filters(const avk_tensor *up, const avk_tensor *down, int64_t causal) {
    static const double kaiser[] = AVK_KAISER_FILTER;
    filters f = {.parity = AVK_UP_CENTRE(causal) % 2,
                 .up_from = AVK_UP_CENTRE(causal) / 2 - (TAPS - 1),
                 .pads_with_zeros = causal == AVK_CAUSAL_BOTH};
    const int centre = AVK_DOWN_CENTRE(causal) - f.parity;
    for (int k = 0; k < AVK_SNAKE_TAPS; k++) {
        f.up[k % 2][TAPS - 1 - k / 2] =
            2 * (avk_present(up) ? element(row_of(up, 0, 0, 0), k) : (float)kaiser[k]);
        f.down[(k + centre) % 2][k / 2] =
            avk_present(down) ? element(row_of(down, 0, 0, 0), k) : (float)kaiser[k];
    }
    for (int phase = 0; phase < PHASES; phase++) f.down_from[phase] = -((centre + phase) / 2);
    return f;
}

/* a and b of one channel; b lacks its epsilon. */
typedef struct scales {
    double a, b;
    float bias;
} scales;

static inline scales scales_of(const avk_tensor *alpha, const avk_tensor *beta,
                               const avk_tensor *bias, bool linear, int64_t c) {
    const double a = element(row_of(alpha, 0, 0, 0), c);
    const double b = avk_present(beta) ? element(row_of(beta, 0, 0, 0), c) : a;
    const float shift = avk_present(bias) ? element(row_of(bias, 0, 0, 0), c) : 0;
    return linear ? (scales){a, b, shift} : (scales){exp(a), exp(b), shift};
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

/* Upsampled value m, in arrays that start at pair `first`. */
INLINE float *value_of(phase_arrays values, const filters *f, int64_t first, int64_t m) {
    const int64_t at = m + f->parity - 2 * first;
    return &values[at % 2][at / 2];
}

/* `count` samples of a row from `first` on, as floats: the row itself, or else `buffer`. */
static inline const float *samples_of(row r, int64_t length, int64_t first, int64_t count,
                                      float bias, bool pads_with_zeros, vec *buffer) {
    if (r.type == AVK_FLOAT32 && first >= 0 && first + count <= length && bias == 0)
        return (const float *)r.data + first;
    read_row(buffer, 1, avk_ceil_div(count, LANES), r, first, length);
    for (int64_t v = 0; bias != 0 && v * LANES < count; v++) buffer[v] += bias;
    float *samples = (float *)buffer;
    for (int64_t i = 0; i < -first; i++) samples[i] = pads_with_zeros ? 0 : samples[-first];
    for (int64_t i = avk_max(length - first, 0); i < count; i++)
        samples[i] = pads_with_zeros ? 0 : samples[length - first - 1];
    return samples;
}

/* Samples [begin, end) of a channel. Its rows may be cut short, further off than the filters reach,
 * and then `length` and the places count within what is left. */
typedef struct stretch {
    row input, grad, output; /* the input stands in for an absent one */
    int64_t length, begin, end;
    int64_t c, segment; /* the latter numbers [N, C, segments] */
    lookahead *ahead;   /* paced for a step at each block */
} stretch;

/* `body` gets a segment's stretches in order, from one thread. */
typedef struct walk {
    const avk_tensor *input, *grad, *output;
    int64_t cost_per_vector;
    void (*body)(const void *job, const stretch *s);
    const void *job;
} walk;

/* stretches.c */
#define walk_workspace FOR_ISA(walk_workspace)
#define for_each_stretch FOR_ISA(for_each_stretch)
size_t walk_workspace(const avk_call *call, const walk *w);
void for_each_stretch(const avk_call *call, const walk *w, void *workspace);

/* These are all that the kernels need dense. */
static const avk_operand_layout dense_parameters[] = {
    {"alpha", AVK_DENSE}, {"beta", AVK_DENSE},       {"bias", AVK_DENSE},      {"up", AVK_DENSE},
    {"down", AVK_DENSE},  {"grad_alpha", AVK_DENSE}, {"grad_beta", AVK_DENSE}, {0}};

#endif
