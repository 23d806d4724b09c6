/* output[dy, dx] = mean over c of |one - two| or of one two, with `two` displaced by (dy, dx).
 *
 * volume.h gives the tiling. One row of `two` at RUN horizontal displacements meets ROWS rows of
 * `one`, for which it is a different dy each, and their sums over the channels stay in registers.
 */
#include "backends/cpu/ops/volume/volume.h"

enum { RUN = REGISTERS > 16 ? 9 : 3, SHORTER_RUN = RUN == 9 ? 7 : RUN };

/* Neighbouring vectors that go together. Two of AVX2's hide the sums' latency, and fill the cache
 * line that a streaming store needs. */
enum { SPAN = 2 * sizeof(vec) == CACHE_LINE ? 2 : 1 };

/* With more channels, a prefetched line would leave the first-level cache before its turn. */
enum { MOST_PREFETCHED = 96 };

typedef struct job {
    const avk_tensor *one, *two, *output;
    comparison compare;
    strips strips;
    void *workspace;
    bool streams;
} job;

/* What a loop is specialised for. */
typedef struct form {
    comparison compare;
    int run;
    int64_t dilation;
} form;

/* A window of 7 or 21 would waste a part of its last run of 9. */
static int run_for(int64_t side, comparison compare) {
    return compare == PRODUCT && avk_round_up(side, SHORTER_RUN) < avk_round_up(side, RUN)
               ? SHORTER_RUN
               : RUN;
}

/* Writes to `count` planes, or `run` if that is less. The usual case is free of branches. */
INLINE void put_run(row first, int64_t stride, int64_t count, int64_t x, int64_t end,
                    const vec *sums, vec share, int run) {
    if (first.streams && count >= run && x + SPAN * LANES <= end) {
        UNROLLED(i, run * SPAN)
            stream((float *)first.data + i / SPAN * stride + x + i % SPAN * LANES, sums[i] * share);
        return;
    }
    vec means[RUN * SPAN];
    UNROLLED(i, run * SPAN) means[i] = sums[i] * share;
    for (int64_t i = 0; i < avk_min(count, run); i++) {
        const row plane = advanced(first, i * stride);
        if (!plane.streams) prefetch_far(address_of(plane, x) + AHEAD);
        UNROLLED(v, SPAN)
            if (x + v * LANES < end) put_until(plane, x + v * LANES, end, means[i * SPAN + v]);
    }
}

/* Meets row `down` of the ring with `rows` rows of `one` from row `first` on. `one` is packed as
 * [vector, channel, row]. */
INLINE void compare_rows(const job *j, const place *p, const planes *output, const vec *one,
                         const float *two, int64_t down, int first, int rows, form f,
                         lookahead *next) {
    const strips *s = &j->strips;
    const int64_t channels = s->channels, pitch = s->pitch * LANES, columns = p->columns;
    const int64_t plane_stride = output->stride, apart = channels * ROWS;
    const vec share = splat(1 / (float)channels);
    /* Beside two vectors' sums, a distance has no register to spare for `two`. */
    const bool holds = rows > 1 && (f.compare == PRODUCT || SPAN == 1);
    const uintptr_t ahead = channels > MOST_PREFETCHED ? 0 : AHEAD;
    row outputs[ROWS];
    UNROLLED(r, rows)
        outputs[r] =
            streaming(plane_row(output, (down - first - r) * s->side, first + r), j->streams);
    for (int64_t x = 0; x < columns; x += SPAN * LANES) {
        for (int64_t dx = 0; dx < s->side; dx += f.run) {
            prefetch_some(next);
            vec sums[ROWS][RUN * SPAN];
            UNROLLED(r, rows) {
                UNROLLED(i, f.run * SPAN) sums[r][i] = splat(0);
            }
            const vec *a = one + x / LANES * apart + first;
            const float *b = two + x + dx * f.dilation;
            for (int64_t c = 0; c < channels; c++, a += ROWS, b += pitch) {
                if (LANES > 1) prefetch_near((uintptr_t)b + ahead);
                UNROLLED(k, SPAN * f.run) {
                    const int v = k / f.run, i = k % f.run;
                    const float *at = b + v * LANES + i * f.dilation;
                    const vec other = holds ? load_once(at) : load(at);
                    UNROLLED(r, rows) {
                        const vec own = a[v * apart + r];
                        vec *sum = &sums[r][i * SPAN + v];
                        *sum = f.compare == PRODUCT ? vfma(own, other, *sum)
                                                    : *sum + vabs(own - other);
                    }
                }
            }
            UNROLLED(r, rows)
                put_run(advanced(outputs[r], dx * plane_stride), plane_stride, s->side - dx, x,
                        columns, sums[r], share, f.run);
        }
    }
}

INLINE void do_item(const job *j, const place *p, vec *ring, form f) {
    const strips *s = &j->strips;
    vec *one = after_ring(s, ring), *stage = one + s->channels * ROWS * s->columns / LANES;
    const planes output = planes_of(j->output, s, p, stage);
    lookahead next;
    expect_images(&next, s, p, j->one, j->two);
    pace(&next, s->slots * avk_ceil_div(s->side, f.run) * avk_ceil_div(p->vectors, SPAN));
    for (int64_t down = 0; down < s->side + p->rows - 1; down++) {
        const float *two = (const float *)ring_row(s, ring, p, down);
        if (p->rows == 2 && down > 0 && down < s->side)
            compare_rows(j, p, &output, one, two, down, 0, ROWS, f, &next);
        else
            compare_rows(j, p, &output, one, two, down, down == s->side, 1, f, &next);
    }
    empty_stage(j->output, s, p, stage);
}

static void do_items(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const strips *s = &j->strips;
    vec *ring = scratch_of(j->workspace, &s->tiling, thread), *one = after_ring(s, ring);
    for (int64_t item = begin; item < end; item++) {
        const place p = place_at(s, item);
        turn_ring(s, ring, j->two, &p, item == begin);
        for (int r = 0; r < p.rows; r++) {
            const channel_rows rows = channel_rows_of(j->one, p.n, 0, p.y + r);
            read_channels(one + r, (steps){ROWS, s->channels * ROWS}, avk_round_up(p.vectors, SPAN),
                          &rows, p.x);
        }
        if (j->compare == DISTANCE)
            do_item(j, &p, ring, (form){DISTANCE, RUN, 1});
        else if (run_for(s->side, PRODUCT) != RUN)
            do_item(j, &p, ring, (form){PRODUCT, SHORTER_RUN, s->dilation});
        else if (s->dilation > 1)
            do_item(j, &p, ring, (form){PRODUCT, RUN, s->dilation});
        else
            do_item(j, &p, ring, (form){PRODUCT, RUN, 1});
    }
}

/* The problem in every dilation-th row, from `first` on. */
static avk_correlation_desc rows_of(const avk_call *call, comparison compare, int64_t first) {
    avk_correlation_desc op = avk_volume_forward(call->desc, compare == PRODUCT);
    avk_tensor *const images[] = {&op.one, &op.two, &op.output};
    for (int i = 0; i < 3; i++) avk_pick_rows(images[i], first, op.dilation);
    return op;
}

static strips strips_of(const avk_correlation_desc *op, comparison compare) {
    const int side = avk_square_side(op->output.shape[1]);
    return cut_strips(&op->one, side, op->dilation, avk_round_up(side, run_for(side, compare)),
                      op->one.shape[1] * ROWS + stage_floats(&op->output));
}

static tiling largest_tiling(const avk_call *call, comparison compare) {
    const avk_correlation_desc op = rows_of(call, compare, 0);
    return strips_of(&op, compare).tiling;
}

static void forward(const avk_call *call, comparison compare) {
    const avk_correlation_desc whole = avk_volume_forward(call->desc, compare == PRODUCT);
    const bool streams = worth_streaming(&whole.output) && SPAN * sizeof(vec) == CACHE_LINE &&
                         has_dense_rows(&whole.output) &&
                         whole.output.strides[1] % (SPAN * LANES) == 0;
    for (int64_t first = 0; first < avk_min(whole.dilation, whole.one.shape[2]); first++) {
        const avk_correlation_desc op = rows_of(call, compare, first);
        const job j = {&op.one,         &op.two, &op.output, compare, strips_of(&op, compare),
                       call->workspace, streams};
        const int64_t terms = op.output.shape[1] * ROWS * j.strips.channels;
        avk_parallel_for(call, j.strips.tiling.items, 3 * terms * j.strips.columns / LANES,
                         do_items, &j);
    }
}

DEFINE_VOLUME_KERNEL(costvol, forward, DISTANCE);
DEFINE_VOLUME_KERNEL(correlation, forward, PRODUCT);
