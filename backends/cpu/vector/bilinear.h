/* Bilinear samples for a vector of pixels: where they read, and with what shares.
 *
 * Every corner is an address inside the image. One that does not count has a share of 0, and
 * repeats the other one's address, so that it brings in no NaN of its own. */
#ifndef AVK_CPU_VECTOR_BILINEAR_H
#define AVK_CPU_VECTOR_BILINEAR_H

#include "backends/cpu/vector/images.h"

typedef struct axis {
    vec at[2], shares[2];
    mask moves[2]; /* whether the share follows the position */
} axis;

/* At `origin` + `offset`. Each share comes from the offset itself: 1 minus the other would lose a
 * small one. A NaN counts as far away. */
INLINE axis warped_axis(vec origin, vec offset, int64_t size, bool clamps) {
    const vec zero = splat(0), last = splat((float)(size - 1)), far = splat(2.0f * MAX_COORDINATE);
    const vec bounded = vmin(vmax(offset, -far), far), whole = vfloor(bounded), at = origin + whole;
    const vec before = whole + 1 - bounded, after = bounded - whole;
    const vec first = vmin(vmax(at, zero), last), second = vmin(vmax(at + 1, zero), last);
    if (clamps) {
        const mask moves = below(at, last) & below(-origin, bounded);
        return (axis){{first, pick(moves, second, first)},
                      {pick(moves, before, splat(1)), pick(moves, after, zero)},
                      {moves, moves}};
    }
    const mask has_first = equal(first, at), has_second = equal(second, at + 1);
    return (axis){{first, second},
                  {pick(has_first, before, zero), pick(has_second, after, zero)},
                  {has_first, has_second}};
}

/* Pixels `at` of a resize from `from` pixels to `to`, with half-pixel centres. A position is a
 * ratio of integers, which float32 would round by a ten-thousandth of a pixel. */
static inline axis resized_axis(vec at, int64_t from, int64_t to) {
    if (from == to) return (axis){.at = {at, at}, .shares = {splat(1), splat(0)}};
    const lanes pixel = {at};
    const double whole = 2 * (double)to, end = whole * (double)(from - 1), per_whole = 1 / whole;
    lanes first, before, after;
    for (int lane = 0; lane < LANES; lane++) {
        const double position = (2 * (double)pixel.at[lane] + 1) * (double)from - (double)to;
        const double above = position > 0 ? position : 0, scaled = above < end ? above : end;
        const int32_t index = (int32_t)((scaled + 0.5) * per_whole);
        const double rest = scaled - index * whole;
        first.at[lane] = (float)index;
        before.at[lane] = (float)((whole - rest) * per_whole);
        after.at[lane] = (float)(rest * per_whole);
    }
    const vec second = add_where(below(splat(0), after.all), first.all, splat(1));
    return (axis){.at = {first.all, second}, .shares = {before.all, after.all}};
}

typedef struct sample {
    axis down, across;
    mask is_visible; /* if not, it reads nothing, and its value is `otherwise` */
    vec otherwise;
} sample;

/* Lanes past the row's end repeat its last pixel. */
INLINE vec columns_of(pixels p, int64_t width) {
    return vmin(lane_numbers() + (float)p.x, splat((float)(width - 1)));
}

INLINE sample warped_sample(vec y, vec x, vec right, vec down, const int64_t *shape, bool clamps) {
    const mask is_number = equal(right, right) & equal(down, down);
    sample s = {warped_axis(y, down, shape[2], clamps), warped_axis(x, right, shape[3], clamps),
                is_number, pick(is_number, splat(0), splat(NAN))};
    if (!clamps)
        s.is_visible &=
            (s.down.moves[0] | s.down.moves[1]) & (s.across.moves[0] | s.across.moves[1]);
    return s;
}

/* Where the pixels look, by channels `first` and `first` + 1 of a flow. */
INLINE sample flow_sample(const avk_tensor *flow, int64_t first, pixels p, bool clamps) {
    return warped_sample(splat((float)p.y), columns_of(p, flow->shape[3]),
                         get_pixels(flow, first, p), get_pixels(flow, first + 1, p), flow->shape,
                         clamps);
}

/* Where pixels of an image of the shape `to` look in one of the shape `from`. */
INLINE sample resized_sample(vec y, vec x, const int64_t *from, const int64_t *to) {
    return (sample){resized_axis(y, from[2], to[2]), resized_axis(x, from[3], to[3]),
                    equal(splat(0), splat(0)), splat(0)};
}

INLINE vec share_of(const sample *s, int k) {
    return s->down.shares[k / 2] * s->across.shares[k % 2];
}

INLINE ivec offsets_of(const int64_t *strides, vec y, vec x) {
    return to_int(y) * (int32_t)strides[2] + to_int(x) * (int32_t)strides[3];
}

/* A sample's corners in each plane of an image. Corner k is k / 2 down and k % 2 to the right. */
typedef struct corners {
    lanes offsets[CORNERS], shares[CORNERS];
    bool are_pairs; /* every right corner is the float after the left one */
} corners;

INLINE void find_corners(corners *found, const sample *s, const int64_t *strides) {
    UNROLLED(k, CORNERS) {
        found->offsets[k].ints = offsets_of(strides, s->down.at[k / 2], s->across.at[k % 2]);
        found->shares[k].all = share_of(s, k);
    }
    found->are_pairs = strides[3] == 1 && !lanes_of(equal(s->across.at[0], s->across.at[1]));
    /* Reading the offsets back is far cheaper than taking each out of its register. */
    __asm__("" : "+m"(*found));
}

INLINE void read_corners(vec *to, row plane, const corners *at) {
    if (at->are_pairs && plane.type == AVK_FLOAT32)
        UNROLLED(i, 2) load_pairs(to + 2 * i, (const float *)plane.data, at->offsets[2 * i].int_at);
    else
        UNROLLED(k, CORNERS) to[k] = gather(plane, &at->offsets[k]);
}

INLINE vec sample_plane(row plane, const sample *s, const corners *at) {
    vec values[CORNERS], sum = splat(0);
    read_corners(values, plane, at);
    UNROLLED(k, CORNERS) sum = vfma(values[k], at->shares[k].all, sum);
    return pick(s->is_visible, sum, s->otherwise);
}

/* The samples of the quad of channels that starts at c. Those past the last are 0. */
static inline void sample_quads(vec *to, const avk_tensor *image, int64_t n, int64_t c,
                                const sample *s, const corners *at) {
    const int count = quad_size(image, c);
    if (!moves_as_quad(image, count)) {
        for (int i = 0; i < QUAD; i++)
            to[i] = i < count ? sample_plane(row_of(image, n, c + i, 0), s, at) : splat(0);
        return;
    }
    const float *from = (const float *)row_of(image, n, c, 0).data;
    quad cells[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        quad sum = {0};
        UNROLLED(k, CORNERS)
            sum = qfma(load_quad(from + at->offsets[k].int_at[lane]), at->shares[k].at[lane], sum);
        cells[lane] = sum;
    }
    from_cells(to, QUAD, cells);
    UNROLLED(i, QUAD) to[i] = pick(s->is_visible, to[i], s->otherwise);
}

#endif
