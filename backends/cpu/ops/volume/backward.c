/* The gradients of costvol and correlation, both gathered by one loop:
 *     gradient[c, y, x] = sum over (dy, dx) of weight[dy, dx, y, x] times
 *                         slope(centre[c, y, x], other[c, y + dy, x + dx]) / channels
 * For `one` the weights are grad_output. For `two` the images change places, and the weights are
 * grad_output[-dy, -dx, y + dy, x + dx], or 0 outside the image.
 *
 * The slope is `other` for correlation, and +-1 for costvol. There the sum is twice that of the
 * weights where one >= two, less that of all weights: a comparison and a masked addition a term.
 *
 * volume.h gives the tiling. The weights of one vector of pixels are packed as [dy, dx, row] and
 * stay in the first-level cache while the channels go by, GROUP at a time. */
#include <float.h>

#include "backends/cpu/ops/volume/volume.h"

enum { GROUP = 4 };

typedef enum slope { OTHER, SIGN_FOR_ONE, SIGN_FOR_TWO } slope;

typedef struct job {
    const avk_tensor *centre, *other, *grad, *gradient;
    bool for_two;
    slope slope;
    strips strips;
    void *workspace;
    bool streams;
} job;

/* The scratch memory after the ring. */
typedef struct room {
    vec *weights, *taps, *centres, *gradients;
} room;

/* The vectors of one tap from which `side` shifted ones are taken. */
static int64_t tap_vectors(const strips *s) {
    return avk_ceil_div((s->side - 1) * s->dilation, LANES) + 1;
}

static int64_t weight_vectors(const strips *s) {
    return (s->side * s->side + 1) * ROWS;
}

static room room_of(const job *j, vec *ring) {
    const strips *s = &j->strips;
    room at = {after_ring(s, ring)};
    at.taps = at.weights + weight_vectors(s);
    at.centres = at.taps + s->side * tap_vectors(s);
    at.gradients = at.centres + stage_floats(j->centre) * s->columns / LANES;
    return at;
}

/* pack_weights where grad_output's rows are not dense. */
static void turn_weights(const job *j, const place *p, int r, int64_t x, const room *at) {
    const strips *s = &j->strips;
    const int64_t side = s->side, vectors = tap_vectors(s);
    vec *to = at->weights + r, total = splat(0);
    if (!j->for_two) {
        const channel_rows taps = channel_rows_of(j->grad, p->n, 0, p->y + avk_min(r, p->rows - 1));
        read_channels(to, (steps){ROWS, 0}, 1, &taps, p->x + x);
    }
    for (int64_t dy = 0; dy < side; dy++) {
        const int64_t y = p->y + r + dy - s->radius;
        const bool inside = y >= 0 && y < s->height;
        if (j->for_two && inside) {
            const channel_rows taps =
                at_most(channel_rows_of(j->grad, p->n, (side - 1 - dy) * side, y), side);
            read_channels(at->taps, (steps){vectors, 1}, vectors, &taps,
                          p->x + x - s->radius * s->dilation);
        }
        vec line = splat(0);
        for (int64_t dx = 0; dx < side; dx++, to += ROWS) {
            const float *tap = (const float *)(at->taps + (side - 1 - dx) * vectors);
            if (j->for_two) *to = inside ? load(tap + dx * s->dilation) : splat(0);
            line += *to;
        }
        total += line;
    }
    *to = total;
}

/* Row r's weights at column x, followed by their sum. A row below the image gets zeros. */
static void pack_weights(const job *j, const place *p, int r, int64_t x, vec *to) {
    const strips *s = &j->strips;
    const int64_t side = s->side, width = s->width, shift = j->for_two;
    const int64_t step = j->for_two ? -j->grad->strides[1] : j->grad->strides[1];
    const int64_t across = shift * s->dilation, left = p->x + x - across * s->radius;
    const bool whole = left >= 0 && left + across * side + LANES <= width;
    vec total = splat(0);
    for (int64_t dy = 0; dy < side; dy++) {
        const int64_t y = p->y + r + shift * (dy - s->radius);
        const bool inside = y >= 0 && y < s->height;
        const row first =
            row_of(j->grad, p->n, j->for_two ? (side - dy) * side - 1 : dy * side, inside ? y : 0);
        vec line = splat(0);
        for (int64_t dx = 0; dx < side; dx++, to += ROWS) {
            const row plane = advanced(first, dx * step);
            *to = inside && whole ? get(plane, left + dx * across)
                                  : get_padded(plane, left + dx * across, inside ? width : 0);
            prefetch_far(address_of(plane, left) + AHEAD);
            line += *to;
        }
        total += line;
    }
    *to = total;
}

static void look_ahead(lookahead *next, const job *j, const place *p) {
    const strips *s = &j->strips;
    expect_images(next, s, p, j->slope == OTHER ? NULL : j->centre, j->other);
    for (int64_t y = p->y + ROWS; y < p->y + 2 * ROWS; y++) {
        if (!j->for_two) expect_row(next, j->grad, p, y, 0, 0, s->side * s->side);
        for (int64_t i = 0; j->for_two && i < s->side; i++)
            expect_row(next, j->grad, p, y + s->radius - i, s->radius * s->dilation, i * s->side,
                       s->side);
    }
    pace(next, avk_ceil_div(s->channels, GROUP) * p->vectors * s->slots);
}

/* The slope follows one - two, which is NaN for equal infinities. This changes an infinite centre
 * so that comparing it gives the same answer. */
INLINE vec comparable(vec centre, slope kind) {
    const vec highest = splat(kind == SIGN_FOR_ONE ? INFINITY : -INFINITY);
    const vec finite = splat(kind == SIGN_FOR_ONE ? FLT_MAX : -FLT_MAX);
    return pick(equal(centre, -highest), splat(NAN), pick(equal(centre, highest), finite, centre));
}

/* One vector of pixels in each of an item's rows, for a group of channels. */
typedef struct block {
    vec sums[ROWS][GROUP], centres[ROWS][GROUP];
} block;

/* Adds one row of the ring to rows [first, end). Row r's weights lie r rows of taps further back.
 */
INLINE void add_line(block *b, const float *other, int64_t pitch, const vec *weights, int64_t side,
                     int64_t dilation, int first, int end, int count, slope kind) {
    for (int64_t dx = 0; dx < side; dx++)
        UNROLLED(c, count) {
            const vec value = load_once(other + c * pitch + (kind == OTHER ? dx * dilation : dx));
            UNROLLED(r, ROWS) {
                if (r < first || r >= end) continue;
                const vec weight = weights[(dx - r * side) * ROWS + r], centre = b->centres[r][c];
                vec *sum = &b->sums[r][c];
                if (kind == OTHER)
                    *sum = vfma(weight, value, *sum);
                else
                    *sum = add_where(kind == SIGN_FOR_ONE ? at_least(centre, value)
                                                          : at_least(value, centre),
                                     *sum, weight);
            }
        }
}

/* An item's rows of the centre image and of its gradient. */
typedef struct ends {
    planes centre, gradient;
} ends;

INLINE void gather(const job *j, const place *p, const ends *own, vec *ring, int64_t x,
                   int64_t first, int count, slope kind, lookahead *next) {
    const strips *s = &j->strips;
    const int64_t side = s->side, pitch = s->pitch * LANES, columns = p->columns;
    const vec *weights = after_ring(s, ring);
    block b;
    UNROLLED(r, ROWS) {
        const row centre = plane_row(&own->centre, first, avk_min(r, p->rows - 1));
        UNROLLED(c, count) {
            b.sums[r][c] = b.centres[r][c] = splat(0);
            if (kind == OTHER) continue;
            const row plane = advanced(centre, c * own->centre.stride);
            b.centres[r][c] = comparable(get_until(plane, x, columns), kind);
            prefetch_far(address_of(plane, x) + AHEAD);
        }
    }
    const float *line = (const float *)ring_row(s, ring, p, 0);
    for (int64_t down = 0; down < s->slots; down++) {
        const float *other = line + first * pitch + x;
        const vec *at = weights + down * side * ROWS;
        prefetch_some(next);
        UNROLLED(c, count) { /* the next group's two lines */
            const uintptr_t ahead =
                (uintptr_t)other + (uintptr_t)((c + GROUP) * pitch) * sizeof(float);
            prefetch_near(ahead);
            prefetch_near(ahead + CACHE_LINE);
        }
        if (down == 0)
            add_line(&b, other, pitch, at, side, s->dilation, 0, 1, count, kind);
        else if (down == side)
            add_line(&b, other, pitch, at, side, s->dilation, 1, 2, count, kind);
        else
            add_line(&b, other, pitch, at, side, s->dilation, 0, ROWS, count, kind);
        line += s->channels * pitch;
        if (line == (const float *)weights) line = (const float *)ring;
    }
    const vec share = splat((kind == SIGN_FOR_TWO ? -1 : 1) / (float)s->channels);
    UNROLLED(r, ROWS) {
        if (r >= p->rows) continue;
        const row output = streaming(plane_row(&own->gradient, first, r), j->streams);
        UNROLLED(c, count) {
            const vec sum = b.sums[r][c], rest = weights[side * side * ROWS + r] - sum;
            const row plane = advanced(output, c * own->gradient.stride);
            if (!plane.streams) prefetch_far(address_of(plane, x) + AHEAD);
            put_until(plane, x, columns, (kind == OTHER ? sum : sum - rest) * share);
        }
    }
}

/* The last group of channels overlaps the one before, if there is one. */
INLINE void gather_channels(const job *j, const place *p, vec *ring, slope kind) {
    const int64_t channels = j->strips.channels;
    const room at = room_of(j, ring);
    const ends own = {planes_of(j->centre, &j->strips, p, at.centres),
                      planes_of(j->gradient, &j->strips, p, at.gradients)};
    lookahead next;
    look_ahead(&next, j, p);
    if (kind != OTHER) fill_stage(at.centres, j->centre, &j->strips, p);
    for (int64_t x = 0; x < p->columns; x += LANES) {
        for (int r = 0; r < ROWS; r++)
            if (has_dense_rows(j->grad))
                pack_weights(j, p, r, x, at.weights + r);
            else
                turn_weights(j, p, r, x, &at);
        if (channels < GROUP)
            for (int64_t c = 0; c < channels; c++) gather(j, p, &own, ring, x, c, 1, kind, &next);
        else
            for (int64_t c = 0; c < channels; c += GROUP)
                gather(j, p, &own, ring, x, avk_min(c, channels - GROUP), GROUP, kind, &next);
    }
    empty_stage(j->gradient, &j->strips, p, at.gradients);
}

static void do_items(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const strips *s = &j->strips;
    vec *ring = scratch_of(j->workspace, &s->tiling, thread);
    for (int64_t item = begin; item < end; item++) {
        const place p = place_at(s, item);
        turn_ring(s, ring, j->other, &p, item == begin);

        if (j->slope == OTHER)
            gather_channels(j, &p, ring, OTHER);
        else if (j->slope == SIGN_FOR_ONE)
            gather_channels(j, &p, ring, SIGN_FOR_ONE);
        else
            gather_channels(j, &p, ring, SIGN_FOR_TWO);
    }
}

/* The problem in every dilation-th row, from `first` on. */
static avk_correlation_backward_desc rows_of(const avk_call *call, comparison compare,
                                             int64_t first) {
    avk_correlation_backward_desc op = avk_volume_backward(call->desc, compare == PRODUCT);
    avk_tensor *const images[] = {&op.grad_output, &op.one, &op.two, &op.grad_one, &op.grad_two};
    for (int i = 0; i < 5; i++) avk_pick_rows(images[i], first, op.dilation);
    return op;
}

static strips strips_of(const avk_correlation_backward_desc *op) {
    const int64_t side = avk_square_side(op->grad_output.shape[1]);
    const int64_t stages = avk_max(stage_floats(&op->one) + stage_floats(&op->grad_one),
                                   stage_floats(&op->two) + stage_floats(&op->grad_two));
    strips s = cut_strips(&op->one, side, op->dilation, side, stages);
    s.tiling.floats += (weight_vectors(&s) + side * tap_vectors(&s)) * LANES;
    return s;
}

static tiling largest_tiling(const avk_call *call, comparison compare) {
    const avk_correlation_backward_desc op = rows_of(call, compare, 0);
    return strips_of(&op).tiling;
}

static void do_rows(const avk_call *call, const avk_correlation_backward_desc *op,
                    comparison compare) {
    const strips s = strips_of(op);
    const job jobs[] = {
        {&op->one, &op->two, &op->grad_output, &op->grad_one, false, SIGN_FOR_ONE, s},
        {&op->two, &op->one, &op->grad_output, &op->grad_two, true, SIGN_FOR_TWO, s},
    };
    for (int i = 0; i < 2; i++) {
        job j = jobs[i];
        if (!avk_present(j.gradient)) continue;
        if (compare == PRODUCT) j.slope = OTHER;
        j.workspace = call->workspace;
        j.streams = worth_streaming(j.gradient) && sizeof(vec) == CACHE_LINE &&
                    has_dense_rows(j.gradient) && j.gradient->strides[1] % LANES == 0;
        avk_parallel_for(call, s.tiling.items,
                         3 * ROWS * s.side * s.side * s.channels * s.columns / LANES, do_items, &j);
    }
}

static void backward(const avk_call *call, comparison compare) {
    const avk_correlation_backward_desc whole = avk_volume_backward(call->desc, compare == PRODUCT);
    for (int64_t first = 0; first < avk_min(whole.dilation, whole.one.shape[2]); first++) {
        const avk_correlation_backward_desc op = rows_of(call, compare, first);
        do_rows(call, &op, compare);
    }
}

DEFINE_VOLUME_KERNEL(costvol_backward, backward, DISTANCE);
DEFINE_VOLUME_KERNEL(correlation_backward, backward, PRODUCT);
