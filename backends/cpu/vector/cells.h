/* Cells: several channels of one pixel side by side, either a quad or a whole cache line.
 *
 * The warping ops give each pixel addresses of its own, which wide vectors can only serve a lane at
 * a time. So they compute addresses and shares with lanes along x, and then take the pixels one by
 * one with lanes across channels: a corner is then one load. */
#ifndef AVK_CPU_VECTOR_CELLS_H
#define AVK_CPU_VECTOR_CELLS_H

#include "backends/cpu/vector/channels.h"

enum { QUAD = 4, LINE = CACHE_LINE / sizeof(float), CORNERS = 4 };

/* Up to this, coordinates and their sums are exact as floats. */
enum { MAX_COORDINATE = 1 << 22 };

/* A vector of pixels in `depth` channels. Those past the last read as 0, and are not written. */
INLINE void get_channels(vec *to, int depth, const channel_rows *r, int64_t x) {
    if (r->first.type == AVK_FLOAT32 && r->apart == 1 && r->count >= depth &&
        x + LANES <= r->width) {
        UNROLLED(c, depth) to[c] = load((const float *)r->first.data + c * r->stride + x);
        return;
    }
    vec slowly[LINE];
    const channel_rows some = at_most(*r, depth);
    if (r->apart == 1)
        for (int c = 0; c < some.count; c++) slowly[c] = get_until(row_at(r, c), x, r->width);
    else
        read_channels(slowly, (steps){1, 0}, 1, &some, x);
    UNROLLED(c, depth) to[c] = c < r->count ? slowly[c] : splat(0);
}

INLINE void put_channels(const channel_rows *r, int depth, int64_t x, const vec *from) {
    const channel_rows some = at_most(*r, depth);
    write_channels(&some, x, avk_min(r->width - x, LANES), from, (steps){1, 0});
}

/* `depth` vectors along x become LANES cells, by one round of zips for each bit of a channel's
 * number. */
INLINE void to_cells(void *to, int depth, const vec *from) {
    vec now[LINE], next[LINE];
    UNROLLED(c, depth) now[c] = from[c];
    UNROLLED(round, __builtin_ctz((unsigned)depth)) {
        UNROLLED(c, depth / 2) zip(next + 2 * c, now[c], now[c + depth / 2]);
        UNROLLED(c, depth) now[c] = next[c];
    }
    UNROLLED(c, depth) store((float *)to + c * LANES, now[c]);
}

INLINE void from_cells(vec *to, int depth, const void *from) {
    vec now[LINE], next[LINE];
    UNROLLED(c, depth) now[c] = load((const float *)from + c * LANES);
    UNROLLED(round, __builtin_ctz((unsigned)depth)) {
        UNROLLED(c, depth / 2) {
            vec pair[2];
            unzip(pair, now[2 * c], now[2 * c + 1]);
            next[c] = pair[0], next[c + depth / 2] = pair[1];
        }
        UNROLLED(c, depth) now[c] = next[c];
    }
    UNROLLED(c, depth) to[c] = now[c];
}

/* Where a vector of pixels falls in an array of cells: each one's upper left cell, and the shares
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
