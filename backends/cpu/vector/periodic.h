/* What the two Snakes share: s = u + sin^2(a u) / b, its gradients, and each channel's a and b.
 *
 * With ds the gradient of s:
 *     du = ds (1 + 2 a sin cos / b)
 *     da = 2 sum of ds u sin cos / b
 *     db = -sum of ds sin^2 / b^2
 *
 * A kernel leaves a sum for each channel in each part of the input. The parts depend on the shape
 * alone, so the order of the additions is fixed. */
#ifndef AVK_CPU_VECTOR_PERIODIC_H
#define AVK_CPU_VECTOR_PERIODIC_H

#include "backends/cpu/simd/functions.h"
#include "backends/cpu/vector/images.h"

enum { RATE, GAIN, BIAS, SETTINGS }; /* a / pi, 1 / b and the bias */
enum { BY_A, BY_B, BY_BIAS, SUMS };

typedef struct parameters {
    const avk_tensor *alpha, *beta, *bias;
    bool linear;
    int64_t pitch;
    float *table;  /* [SETTINGS + parts x SUMS][pitch], first in the workspace */
    int64_t parts; /* 0 in a forward pass */
    const avk_tensor *gradients[SUMS]; /* NULL for those that the op lacks */
} parameters;

#define PARAMETERS_OF(op, call)                                                                    \
    (parameters) {                                                                                 \
        &(op)->alpha, &(op)->beta, &(op)->bias, (op)->linear_scale,                                \
            avk_round_up((op)->alpha.shape[0], LINE), (call)->workspace                            \
    }

static inline size_t table_bytes(const parameters *p) {
    return (size_t)avk_round_up((SETTINGS + p->parts * SUMS) * p->pitch * (int64_t)sizeof(float),
                                AVK_ALIGNMENT);
}

INLINE float *sum_at(const parameters *p, int64_t part, int which, int64_t c) {
    return p->table + (SETTINGS + part * SUMS + which) * p->pitch + c;
}

/* periodic.c */
#define write_settings FOR_ISA(write_settings)
#define finish_sums FOR_ISA(finish_sums)
void write_settings(const avk_call *call, const parameters *p);
void finish_sums(const avk_call *call, const parameters *p);

typedef struct settings {
    vec rate, gain, bias;
} settings;

/* Channel c's in every lane. */
INLINE settings settings_of(const parameters *p, int64_t c) {
    const float *at = p->table + c;
    return (settings){splat(at[RATE * p->pitch]), splat(at[GAIN * p->pitch]),
                      splat(at[BIAS * p->pitch])};
}

/* Those of a vector of channels. */
INLINE settings settings_from(const parameters *p, int64_t c) {
    const float *at = p->table + c;
    return (settings){load(at + RATE * p->pitch), load(at + GAIN * p->pitch),
                      load(at + BIAS * p->pitch)};
}

INLINE vec activated(vec u, settings by) {
    const vec sine = sin_half_turns(reduce_half_turns(u * by.rate));
    return vfma(sine * by.gain, sine, u);
}

/* Returns du, and adds to the sums. */
INLINE vec pulled_back(vec ds, vec u, settings by, vec *sums) {
    const vec angle = reduce_half_turns(u * by.rate), sine = sin_half_turns(angle);
    const vec by_sine = ds * sine, by_both = by_sine * cos_half_turns(angle);
    const vec du = vfma(by_both, by.rate * by.gain * 6.28318531f, ds);
    sums[BY_A] = vfma(by_both, u, sums[BY_A]);
    sums[BY_B] = vfma(by_sine, sine, sums[BY_B]);
    sums[BY_BIAS] += du;
    return du;
}

/* Short rows would be all ends, so their lanes go across the channels. */
enum { SHORT_ROW = 64 };

static inline bool has_short_rows(const avk_tensor *input) {
    return input->shape[2] * LANES <= SHORT_ROW * avk_min(input->shape[1], LANES);
}

/* To channels.h, the samples are channels here, and the channels pixels. */
INLINE channel_rows transposed(const avk_tensor *t, int64_t n, int64_t first, int64_t count) {
    return (channel_rows){row_of(t, n, 0, first), t->strides[2], count, t->strides[1], t->shape[1]};
}

/* `count` samples from `first` on, of the vector of channels that starts at c. */
static inline void read_samples(vec *to, const avk_tensor *t, int64_t n, int64_t c, int64_t first,
                                int64_t count) {
    const channel_rows rows = transposed(t, n, first, count);
    if (rows.apart == 1)
        for (int64_t i = 0; i < count; i++) to[i] = get_until(row_at(&rows, i), c, rows.width);
    else
        read_channels(to, (steps){1, 0}, 1, &rows, c);
}

static inline void write_samples(const avk_tensor *t, int64_t n, int64_t c, int64_t first,
                                 int64_t count, const vec *from) {
    const channel_rows rows = transposed(t, n, first, count);
    if (rows.apart == 1)
        for (int64_t i = 0; i < count; i++) put_until(row_at(&rows, i), c, rows.width, from[i]);
    else
        write_channels(&rows, c, avk_min(rows.width - c, LANES), from, (steps){1, 0});
}

#endif
