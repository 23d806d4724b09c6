/* The Snakes' work for each channel: its settings before the samples, and its gradients after. Both
 * are in float64, a vector of channels at a time. */
#include "backends/cpu/vector/periodic.h"

#include "core/ops/snake.h"

enum { COST_PER_VECTOR = 200 };

typedef union doubles {
    dvec parts[WIDE_PARTS];
    double at[LANES];
} doubles;

/* The 1024th power of e^(x / 1024). It errs by less than 1e-8 wherever e^x is a float32. */
INLINE dvec exponential(dvec x) {
    const dvec r = x / 1024;
    dvec y = r * (1.0 / 720) + 1.0 / 120;
    y = ((((y * r + 1.0 / 24) * r + 1.0 / 6) * r + 0.5) * r + 1) * r + 1;
    UNROLLED(i, 10) y *= y;
    return y;
}

INLINE vec stored_at(const avk_tensor *t, int64_t c) {
    return get_strided(row_of(t, 0, 0, 0), t->strides[0], c, t->shape[0]);
}

INLINE doubles scales_at(const avk_tensor *t, bool linear, int64_t c) {
    const vec stored = stored_at(t, c);
    const vec bounded = vmin(splat(256), vmax(splat(-256), stored)); /* a NaN stays */
    doubles scales;
    UNROLLED(i, WIDE_PARTS)
        scales.parts[i] = linear ? to_double(stored, i) : exponential(to_double(bounded, i));
    return scales;
}

/* b lacks its epsilon. */
INLINE void find_scales(doubles *a, doubles *b, const parameters *p, int64_t c) {
    *a = scales_at(p->alpha, p->linear, c);
    *b = avk_present(p->beta) ? scales_at(p->beta, p->linear, c) : *a;
}

INLINE vec narrowed(const doubles *wide) {
    lanes narrow;
    for (int lane = 0; lane < LANES; lane++) narrow.at[lane] = (float)wide->at[lane];
    return narrow.all;
}

static void set_vectors(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const parameters *p = argument;
    for (int64_t c = begin * LANES; c < end * LANES; c += LANES) {
        doubles rate, gain;
        find_scales(&rate, &gain, p, c);
        UNROLLED(i, WIDE_PARTS) {
            rate.parts[i] *= 1 / 3.14159265358979323846;
            gain.parts[i] = 1 / (gain.parts[i] + AVK_SNAKE_EPSILON);
        }
        float *at = p->table + c;
        store(at + RATE * p->pitch, narrowed(&rate));
        store(at + GAIN * p->pitch, narrowed(&gain));
        store(at + BIAS * p->pitch, avk_present(p->bias) ? stored_at(p->bias, c) : splat(0));
    }
}

void write_settings(const avk_call *call, const parameters *p) {
    avk_parallel_for(call, avk_ceil_div(p->alpha->shape[0], LANES), COST_PER_VECTOR, set_vectors,
                     p);
}

static void finish_vectors(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const parameters *p = argument;
    const int64_t channels = p->alpha->shape[0];
    for (int64_t c = begin * LANES; c < end * LANES; c += LANES) {
        doubles a, b, by[SUMS] = {0};
        for (int64_t part = 0; part < p->parts; part++)
            UNROLLED(s, SUMS) {
                const vec sum =
                    get_until((row){(char *)sum_at(p, part, s, 0), AVK_FLOAT32}, c, channels);
                UNROLLED(i, WIDE_PARTS) by[s].parts[i] += to_double(sum, i);
            }
        find_scales(&a, &b, p, c);
        UNROLLED(i, WIDE_PARTS) {
            const dvec gain = 1 / (b.parts[i] + AVK_SNAKE_EPSILON);
            by[BY_A].parts[i] *= p->linear ? 2 * gain : 2 * gain * a.parts[i];
            by[BY_B].parts[i] *= p->linear ? -gain * gain : -gain * gain * b.parts[i];
            if (!avk_present(p->beta)) by[BY_A].parts[i] += by[BY_B].parts[i];
        }
        for (int s = 0; s < SUMS; s++) {
            const avk_tensor *to = p->gradients[s];
            if (to && avk_present(to))
                put_strided(row_of(to, 0, 0, 0), to->strides[0], c, channels, narrowed(&by[s]));
        }
    }
}

void finish_sums(const avk_call *call, const parameters *p) {
    avk_parallel_for(call, avk_ceil_div(p->alpha->shape[0], LANES),
                     COST_PER_VECTOR + 6 * SUMS * p->parts, finish_vectors, p);
}
