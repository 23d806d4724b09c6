/* What the alias-free Snake's forward and backward share, with lanes along time.
 *
 * Upsampled values are taken in pairs: pair p is (u[2p - 1], u[2p]), or one later where the up
 * filter is causal, and both of its phases filter the same six samples. An output in turn filters
 * six values of each phase. So
 * with the phases in two arrays, every step is a short filter over unaligned loads, and no lanes
 * are ever shuffled. A row is done in blocks whose arrays stay in the first-level cache.
 * Each step is a loop of its own: one long chain of dependent operations would leave units idle.
 * The loop over the sines loads little, so it prefetches the next blocks' input and output. */
#ifndef AVK_CPU_OPS_ALIAS_FREE_SNAKE_ALONG_H
#define AVK_CPU_OPS_ALIAS_FREE_SNAKE_ALONG_H

#include "backends/cpu/ops/alias_free_snake/alias_free_snake.h"

enum {
    BLOCK = 256,
    LEAD = 2 * BLOCK,             /* how far ahead input is prefetched */
    HALO = LANES > 8 ? LANES : 8, /* pairs on either side of a block, in whole vectors */
    SPAN = BLOCK + 5 * HALO,      /* a block's array, with room for the filters to overshoot */
};

/* Taps in the order of the samples or pairs that they meet. `up` includes the factor 2. */
typedef struct filters {
    float up[PHASES][TAPS], down[PHASES][TAPS];
    int parity;            /* pair p starts with u[2p - parity] */
    int up_from;           /* it filters the samples from p + up_from on */
    int down_from[PHASES]; /* output t filters each phase's pairs from t + down_from on */
    bool pads_with_zeros;
} filters;

static inline filters filters_of(const job *j) {
    filters f = {.parity = j->up.centre % 2,
                 .up_from = j->up.centre / 2 - (TAPS - 1),
                 .pads_with_zeros = j->pads_with_zeros};
    const int centre = j->down.centre - f.parity;
    for (int k = 0; k < AVK_SNAKE_TAPS; k++) {
        f.up[k % 2][TAPS - 1 - k / 2] = j->up.taps[k];
        f.down[(k + centre) % 2][k / 2] = j->down.taps[k];
    }
    for (int phase = 0; phase < PHASES; phase++) f.down_from[phase] = -((centre + phase) / 2);
    return f;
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
static inline const float *samples_of(const channel_rows *r, int64_t first, int64_t count,
                                      float bias, bool pads_with_zeros, vec *buffer) {
    const int64_t length = r->width;
    if (r->first.type == AVK_FLOAT32 && r->apart == 1 && first >= 0 && first + count <= length &&
        bias == 0)
        return (const float *)r->first.data + first;
    read_channels(buffer, (steps){0, 1}, avk_ceil_div(count, LANES), r, first);
    for (int64_t v = 0; bias != 0 && v * LANES < count; v++) buffer[v] += bias;
    float *samples = (float *)buffer;
    for (int64_t i = 0; i < -first; i++) samples[i] = pads_with_zeros ? 0 : samples[-first];
    for (int64_t i = avk_max(length - first, 0); i < count; i++)
        samples[i] = pads_with_zeros ? 0 : samples[length - first - 1];
    return samples;
}

/* An item: samples [begin, end) of a row. */
typedef struct segment {
    int64_t n, c, part, begin, end;
} segment;

static inline segment segment_at(const avk_tensor *input, int64_t item) {
    const int64_t *shape = input->shape, segments = avk_ceil_div(shape[2], SEGMENT);
    const int64_t index = split(&item, segments), c = split(&item, shape[1]);
    return (segment){item, c, item * segments + index, index * SEGMENT,
                     avk_min((index + 1) * SEGMENT, shape[2])};
}

INLINE channel_rows row_in(const avk_tensor *t, const segment *at) {
    return at_most(channel_rows_of(t, at->n, at->c, 0), 1);
}

typedef void segment_body(const job *j, const filters *f, const segment *at);

typedef struct walk {
    const job *job;
    filters filters;
    segment_body *body;
} walk;

static inline void do_segments(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const walk *w = argument;
    for (int64_t item = begin; item < end; item++) {
        const segment at = segment_at(w->job->input, item);
        w->body(w->job, &w->filters, &at);
    }
}

static inline void for_each_segment(const avk_call *call, const job *j, int64_t cost_per_vector,
                                    segment_body *body) {
    const int64_t *shape = j->input->shape;
    avk_parallel_for(call, shape[0] * shape[1] * avk_ceil_div(shape[2], SEGMENT),
                     (avk_min(shape[2], SEGMENT) / LANES + 8) * cost_per_vector, do_segments,
                     &(walk){j, filters_of(j), body});
}

#endif
