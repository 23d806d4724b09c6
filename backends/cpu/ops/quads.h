/* Four channels of one pixel, side by side.
 *
 * The warping ops give each pixel addresses of its own, which wide vectors can only serve a lane at
 * a time. So they compute addresses and shares with lanes along x, and then take the pixels one by
 * one with lanes across channels: a corner is then one load. */
#ifndef AVK_CPU_OPS_QUADS_H
#define AVK_CPU_OPS_QUADS_H

#include "backends/cpu/ops/kernel.h"

enum { QUAD = 4, CORNERS = 4 };

/* Up to this, coordinates and their sums are exact as floats. */
enum { MAX_COORDINATE = 1 << 22 };

/* The rows of a group of channels. Those past the last channel read as 0 and are not written. */
typedef struct quad_row {
    row of[QUAD];
    int count;
} quad_row;

INLINE quad_row quad_row_of(const avk_tensor *t, int64_t n, int64_t group, int64_t y) {
    quad_row r = {.count = (int)avk_min(QUAD, t->shape[1] - group * QUAD)};
    UNROLLED(c, QUAD) r.of[c] = row_of(t, n, group * QUAD + (c < r.count ? c : 0), y);
    return r;
}

INLINE void get_channels(vec *to, const quad_row *r, int64_t x, int64_t end) {
    UNROLLED(c, QUAD) to[c] = c < r->count ? get_until(r->of[c], x, end) : splat(0);
}

INLINE void put_channels(const quad_row *r, int64_t x, int64_t end, const vec *from) {
    UNROLLED(c, QUAD)
        if (c < r->count) put_until(r->of[c], x, end, from[c]);
}

/* Four vectors along x become LANES quads, and back. */
INLINE void to_quads(quad *to, const vec *from) {
    vec even[2], odd[2], all[QUAD];
    zip(even, from[0], from[2]);
    zip(odd, from[1], from[3]);
    zip(all, even[0], odd[0]);
    zip(all + 2, even[1], odd[1]);
    UNROLLED(k, QUAD) store((float *)to + k * LANES, all[k]);
}

INLINE void from_quads(vec *to, const quad *from) {
    const float *all = (const float *)from;
    vec low[2], high[2], even[2], odd[2];
    unzip(low, load(all), load(all + LANES));
    unzip(high, load(all + 2 * LANES), load(all + 3 * LANES));
    unzip(even, low[0], high[0]);
    unzip(odd, low[1], high[1]);
    UNROLLED(k, 2) to[2 * k] = even[k], to[2 * k + 1] = odd[k];
}

/* Where a vector of pixels falls in an array of quads: each one's upper left cell, and the shares
 * of that cell, the next, and the two below them. */
typedef struct footprints {
    lanes cell, shares[CORNERS];
} footprints;

INLINE void set_shares(footprints *f, vec up, vec down, vec left, vec right) {
    f->shares[0].all = up * left;
    f->shares[1].all = up * right;
    f->shares[2].all = down * left;
    f->shares[3].all = down * right;
}

#endif
