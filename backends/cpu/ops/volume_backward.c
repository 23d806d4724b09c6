/* The gradients of costvol and correlation, both gathered by one loop:
 *     gradient[c, y, x] = sum over (dy, dx) of weight[dy, dx, y, x] times
 *                         slope(centre[c, y, x], other[c, y + dy, x + dx]) / channels
 * For `one` the weights are grad_output. For `two` the images change places, and the weights are
 * grad_output[-dy, -dx, y + dy, x + dx], or 0 outside the image.
 *
 * The slope is `other` for correlation, and +-1 for costvol. There the sum is twice that of the
 * weights where one >= two, less that of all weights: a comparison and a masked addition a term.
 *
 * volume.h gives the tiling. An item is a row, whose weights are packed as [vector, dy, dx]; each
 * serves GROUP channels when it is loaded. */
#include <float.h>

#include "backends/cpu/ops/volume.h"

enum { GROUP = REGISTERS / 4 };

typedef enum slope { OTHER, SIGN_FOR_ONE, SIGN_FOR_TWO } slope;

typedef struct job {
    const avk_tensor *centre, *other, *grad, *gradient;
    bool for_two;
    slope slope;
    strips strips;
    void *workspace;
    bool streams;
} job;

/* Each vector's weights are followed by their sum. */
static void pack_weights(const job *j, const place *p, vec *weights) {
    const strips *s = &j->strips;
    const int64_t planes = s->side * s->side;
    for (int64_t dy = -s->radius, plane = 0; dy <= s->radius; dy++)
        for (int64_t dx = -s->radius; dx <= s->radius; dx++, plane++) {
            const int64_t y = j->for_two ? p->y + dy : p->y;
            const bool inside = y >= 0 && y < s->height;
            const row grad =
                row_of(j->grad, p->n, j->for_two ? planes - 1 - plane : plane, inside ? y : 0);
            read_row(weights + plane, planes + 1, p->vectors, grad, j->for_two ? p->x + dx : p->x,
                     inside ? s->width : 0);
        }
    for (int64_t v = 0; j->slope != OTHER && v < p->vectors; v++, weights += planes + 1) {
        vec total = splat(0);
        for (int64_t plane = 0; plane < planes; plane += s->side) {
            vec line = weights[plane];
            for (int64_t dx = 1; dx < s->side; dx++) line += weights[plane + dx];
            total += line;
        }
        weights[planes] = total;
    }
}

/* The slope follows one - two, which is NaN for equal infinities. This changes an infinite centre
 * so that comparing it gives the same answer. */
INLINE vec comparable(vec centre, slope kind) {
    const vec highest = splat(kind == SIGN_FOR_ONE ? INFINITY : -INFINITY);
    const vec finite = splat(kind == SIGN_FOR_ONE ? FLT_MAX : -FLT_MAX);
    return pick(equal(centre, -highest), splat(NAN), pick(equal(centre, highest), finite, centre));
}

INLINE void gather(const job *j, const place *p, vec *ring, int64_t first, int count, slope kind) {
    const strips *s = &j->strips;
    const int64_t side = s->side, pitch = s->pitch * LANES, columns = p->columns;
    const vec share = splat((kind == SIGN_FOR_TWO ? -1 : 1) / (float)s->channels);
    const vec *weight = after_ring(s, ring);
    const float *start = (const float *)ring, *end = (const float *)after_ring(s, ring);
    const float *top = (const float *)ring_row(s, ring, p, 0);
    for (int64_t x = 0; x < columns; x += LANES, weight++) {
        vec sums[GROUP], centres[GROUP];
        UNROLLED(c, count) {
            sums[c] = centres[c] = splat(0);
            if (kind != OTHER)
                centres[c] =
                    comparable(get_until(row_in(j->centre, p, first + c, 0), x, columns), kind);
        }
        const float *line = top;
        for (int64_t dy = 0; dy < side; dy++) {
            const float *at = line + first * pitch + x;
            for (int64_t dx = 0; dx < side; dx++, at++, weight++)
                UNROLLED(c, count) {
                    const vec other = load(at + c * pitch);
                    if (kind == OTHER)
                        sums[c] = vfma(*weight, other, sums[c]);
                    else if (kind == SIGN_FOR_ONE)
                        sums[c] = add_where(at_least(centres[c], other), sums[c], *weight);
                    else
                        sums[c] = add_where(at_least(other, centres[c]), sums[c], *weight);
                }
            line += s->channels * pitch;
            if (line == end) line = start;
        }
        UNROLLED(c, count) {
            const vec sum = kind == OTHER ? sums[c] : sums[c] - (*weight - sums[c]);
            put_until(streaming(row_in(j->gradient, p, first + c, 0), j->streams), x, columns,
                      sum * share);
        }
    }
}

/* The last group overlaps the one before, if there is one. */
INLINE void gather_channels(const job *j, const place *p, vec *ring, slope kind) {
    const int64_t channels = j->strips.channels;
    if (channels < GROUP)
        for (int64_t c = 0; c < channels; c++) gather(j, p, ring, c, 1, kind);
    else
        for (int64_t c = 0; c < channels; c += GROUP)
            gather(j, p, ring, avk_min(c, channels - GROUP), GROUP, kind);
}

static void do_items(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const strips *s = &j->strips;
    vec *ring = scratch_of(j->workspace, &s->tiling, thread);
    for (int64_t item = begin; item < end; item++) {
        const place p = place_at(s, item);
        turn_ring(s, ring, j->other, &p, item == begin);
        pack_weights(j, &p, after_ring(s, ring));
        if (j->slope == OTHER)
            gather_channels(j, &p, ring, OTHER);
        else if (j->slope == SIGN_FOR_ONE)
            gather_channels(j, &p, ring, SIGN_FOR_ONE);
        else
            gather_channels(j, &p, ring, SIGN_FOR_TWO);
    }
}

/* The two ops' descriptors have the same fields. */
static strips strips_of(const avk_call *call) {
    const avk_costvol_backward_desc *op = call->desc;
    const int64_t planes = op->grad_output.shape[1], side = avk_square_side(planes);
    return cut_strips(&op->one, side, 1, side, planes + 1);
}

static bool accepts(const avk_call *call) {
    const strips s = strips_of(call);
    return fits_float(call) && scratch_bytes(&s.tiling) <= SCRATCH_LIMIT;
}

static size_t workspace(const avk_call *call) {
    const strips s = strips_of(call);
    return workspace_of(call, &s.tiling);
}

static void backward(const avk_call *call, comparison compare) {
    const avk_costvol_backward_desc *op = call->desc;
    const strips s = strips_of(call);
    const job jobs[] = {
        {&op->one, &op->two, &op->grad_output, &op->grad_one, false, SIGN_FOR_ONE, s},
        {&op->two, &op->one, &op->grad_output, &op->grad_two, true, SIGN_FOR_TWO, s},
    };
    for (int i = 0; i < 2; i++) {
        job j = jobs[i];
        if (!avk_present(j.gradient)) continue;
        if (compare == PRODUCT) j.slope = OTHER;
        j.workspace = call->workspace;
        j.streams = worth_streaming(j.gradient) && sizeof(vec) == CACHE_LINE;
        avk_parallel_for(call, s.tiling.items, 3 * s.side * s.side * s.channels * s.columns / LANES,
                         do_items, &j);
    }
}

static void costvol(const avk_call *call) {
    backward(call, DISTANCE);
}

static void correlation(const avk_call *call) {
    backward(call, PRODUCT);
}

DEFINE_KERNEL(costvol_backward, costvol, AVK_KEEP_SUBNORMALS, .accepts = accepts,
              .workspace = workspace);
DEFINE_KERNEL(correlation_backward, correlation, AVK_KEEP_SUBNORMALS, .accepts = accepts,
              .workspace = workspace);
