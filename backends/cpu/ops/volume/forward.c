/* output[dy, dx] = mean over c of |one - two| or of one two, with `two` displaced by (dy, dx).
 *
 * volume.h gives the tiling. One row of `two` at RUN horizontal displacements meets ROWS rows of
 * `one`, for which it is a different dy each, and their sums over the channels stay in registers.
 */
#include "backends/cpu/ops/volume/volume.h"

enum { RUN = REGISTERS > 16 ? 9 : 3 };

/* Neighbouring vectors that go together. Two of AVX2's hide the sums' latency, and fill the cache
 * line that a streaming store needs. */
enum { SPAN = 2 * sizeof(vec) == CACHE_LINE ? 2 : 1 };

typedef struct job {
    const avk_tensor *one, *two, *output;
    comparison compare;
    strips strips;
    void *workspace;
    bool streams;
} job;

/* Writes to `count` planes, or RUN if that is less. The usual case is free of branches. */
INLINE void put_run(row first, int64_t stride, int64_t count, int64_t x, int64_t end,
                    const vec *sums, vec share) {
    if (first.streams && count >= RUN && x + SPAN * LANES <= end) {
        UNROLLED(i, RUN * SPAN)
            stream((float *)first.data + i / SPAN * stride + x + i % SPAN * LANES, sums[i] * share);
        return;
    }
    vec means[RUN * SPAN];
    UNROLLED(i, RUN * SPAN) means[i] = sums[i] * share;
    for (int64_t i = 0; i < avk_min(count, RUN); i++) {
        const row plane = advanced(first, i * stride);
        if (!plane.streams) prefetch_far(address_of(plane, x) + AHEAD);
        UNROLLED(v, SPAN)
            if (x + v * LANES < end) put_until(plane, x + v * LANES, end, means[i * SPAN + v]);
    }
}

/* Meets row `down` of the ring with `rows` rows of `one` from row `first` on. `one` is packed as
 * [vector, channel, row]. */
INLINE void compare_rows(const job *j, const place *p, const vec *one, const float *two,
                         int64_t down, int first, int rows, comparison compare, lookahead *next) {
    const strips *s = &j->strips;
    const int64_t channels = s->channels, pitch = s->pitch * LANES, columns = p->columns;
    const int64_t plane_stride = j->output->strides[1], apart = channels * ROWS;
    const vec share = splat(1 / (float)channels);
    /* Beside two vectors' sums, a distance has no register to spare for `two`. */
    const bool holds = rows > 1 && (compare == PRODUCT || SPAN == 1);
    row outputs[ROWS];
    UNROLLED(r, rows)
        outputs[r] =
            streaming(row_in(j->output, p, (down - first - r) * s->side, first + r), j->streams);
    for (int64_t x = 0; x < columns; x += SPAN * LANES) {
        for (int64_t dx = 0; dx < s->side; dx += RUN) {
            prefetch_some(next);
            vec sums[ROWS][RUN * SPAN];
            UNROLLED(r, rows) {
                UNROLLED(i, RUN * SPAN) sums[r][i] = splat(0);
            }
            const vec *a = one + x / LANES * apart + first;
            const float *b = two + x + dx;
            for (int64_t c = 0; c < channels; c++, a += ROWS, b += pitch) {
                if (LANES > 1) prefetch_near((uintptr_t)b + 2 * CACHE_LINE);
                UNROLLED(k, SPAN * RUN) {
                    const int v = k / RUN, i = k % RUN;
                    const float *at = b + v * LANES + i;
                    const vec other = holds ? load_once(at) : load(at);
                    UNROLLED(r, rows) {
                        const vec own = a[v * apart + r];
                        vec *sum = &sums[r][i * SPAN + v];
                        *sum =
                            compare == PRODUCT ? vfma(own, other, *sum) : *sum + vabs(own - other);
                    }
                }
            }
            UNROLLED(r, rows)
                put_run(advanced(outputs[r], dx * plane_stride), plane_stride, s->side - dx, x,
                        columns, sums[r], share);
        }
    }
}

INLINE void do_item(const job *j, const place *p, vec *ring, comparison compare) {
    const strips *s = &j->strips;
    const vec *one = after_ring(s, ring);
    lookahead next;
    expect_images(&next, s, p, j->one, j->two);
    pace(&next, s->slots * avk_ceil_div(s->side, RUN) * avk_ceil_div(p->vectors, SPAN));
    for (int64_t down = 0; down < s->side + p->rows - 1; down++) {
        const float *two = (const float *)ring_row(s, ring, p, down);
        if (p->rows == 2 && down > 0 && down < s->side)
            compare_rows(j, p, one, two, down, 0, ROWS, compare, &next);
        else
            compare_rows(j, p, one, two, down, down == s->side, 1, compare, &next);
    }
}

static void do_items(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const strips *s = &j->strips;
    vec *ring = scratch_of(j->workspace, &s->tiling, thread), *one = after_ring(s, ring);
    for (int64_t item = begin; item < end; item++) {
        const place p = place_at(s, item);
        turn_ring(s, ring, j->two, &p, item == begin);
        for (int64_t c = 0; c < s->channels; c++)
            for (int r = 0; r < p.rows; r++)
                read_row(one + c * ROWS + r, s->channels * ROWS, avk_round_up(p.vectors, SPAN),
                         row_in(j->one, &p, c, r), 0, p.columns);
        if (j->compare == PRODUCT)
            do_item(j, &p, ring, PRODUCT);
        else
            do_item(j, &p, ring, DISTANCE);
    }
}

/* The two ops' descriptors have the same fields. */
static strips strips_of(const avk_call *call) {
    const avk_costvol_desc *op = call->desc;
    const int side = avk_square_side(op->output.shape[1]);
    return cut_strips(&op->one, side, avk_round_up(side, RUN), op->one.shape[1] * ROWS);
}

static bool accepts(const avk_call *call) {
    const strips s = strips_of(call);
    return fits_float(call) && scratch_bytes(&s.tiling) <= SCRATCH_LIMIT;
}

static size_t workspace(const avk_call *call) {
    const strips s = strips_of(call);
    return workspace_of(call, &s.tiling);
}

static void forward(const avk_call *call, comparison compare) {
    const avk_costvol_desc *op = call->desc;
    const avk_tensor *output = &op->output;
    const bool streams = worth_streaming(output) && SPAN * sizeof(vec) == CACHE_LINE &&
                         output->strides[1] % (SPAN * LANES) == 0;
    const job j = {&op->one, &op->two, output, compare, strips_of(call), call->workspace, streams};
    const int64_t terms = output->shape[1] * ROWS * j.strips.channels;
    avk_parallel_for(call, j.strips.tiling.items, 3 * terms * j.strips.columns / LANES, do_items,
                     &j);
}

static void costvol(const avk_call *call) {
    forward(call, DISTANCE);
}

static void correlation(const avk_call *call) {
    forward(call, PRODUCT);
}

DEFINE_KERNEL(costvol, costvol, AVK_KEEP_SUBNORMALS, .accepts = accepts, .workspace = workspace);
DEFINE_KERNEL(correlation, correlation, AVK_KEEP_SUBNORMALS, .accepts = accepts,
              .workspace = workspace);
