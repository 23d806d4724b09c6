/* What the warp's two directions share: sampling planes, a tile of pixels at a time.
 *
 * A tile's corners are found once, and then serve plane after plane. Samples jump between rows,
 * which the hardware's prefetchers do not follow, but they fall on the same places in every plane.
 * So each pass asks for the lines that the next will read. */
#ifndef AVK_CPU_OPS_WARP_H
#define AVK_CPU_OPS_WARP_H

#include "backends/cpu/vector/bilinear.h"

enum { TILE_PIXELS = 4096, TILE_COLUMNS = 256 };

/* Where a vector of pixels reads. */
typedef struct footing {
    corners at;
    mask is_visible;
    vec otherwise;
    bool is_plain; /* each sample is a square of four floats within the image */
} footing;

typedef struct tile {
    int64_t n, top, bottom, left, right;
} tile;

static inline int64_t tile_rows(const avk_tensor *image) {
    return TILE_PIXELS / avk_min(avk_round_up(image->shape[3], LANES), TILE_COLUMNS);
}

/* Each vector of pixels has its footing in scratch memory, and `extra` vectors after them all. */
static inline tiling cut_tiles(const avk_tensor *image, int extra) {
    const int64_t *shape = image->shape;
    const int64_t count =
        avk_ceil_div(shape[2], tile_rows(image)) * avk_ceil_div(shape[3], TILE_COLUMNS);
    return (tiling){shape[0] * count,
                    TILE_PIXELS * (int64_t)(sizeof(footing) / sizeof(vec) + extra)};
}

static inline tile tile_at(const avk_tensor *image, int64_t item) {
    const int64_t *shape = image->shape, rows = tile_rows(image);
    const int64_t left = split(&item, avk_ceil_div(shape[3], TILE_COLUMNS)) * TILE_COLUMNS;
    const int64_t top = split(&item, avk_ceil_div(shape[2], rows)) * rows;
    return (tile){item, top, avk_min(top + rows, shape[2]), left,
                  avk_min(left + TILE_COLUMNS, shape[3])};
}

#define FOR_EACH_VECTOR(p, t)                                                                      \
    for (pixels p = {(t).n, (t).top}; (p).y < (t).bottom; (p).y++)                                 \
        for ((p).x = (t).left; (p).x < (t).right; (p).x += LANES)

INLINE void prefetch_samples(row plane, const footing *f) {
    UNROLLED(i, (LANES + 3) / 4)
        prefetch_far(address_of(plane, f->at.offsets[i % 2 * 2].int_at[4 * i]));
}

/* The line that is so many rows and columns on from the pixels. */
INLINE void prefetch_pixels(const avk_tensor *t, int64_t c, pixels p, int64_t down, int64_t right) {
    prefetch_far(
        address_of(row_of(t, p.n, c, p.y), down * t->strides[2] + (p.x + right) * t->strides[3]));
}

static inline void find_footings(footing *f, const avk_tensor *input, const avk_tensor *flow,
                                 tile t, bool clamps) {
    const row plane = row_of(input, t.n, 0, 0);
    FOR_EACH_VECTOR(p, t) {
        UNROLLED(c, 2) prefetch_pixels(flow, c, p, 0, TILE_COLUMNS);
        const sample s = flow_sample(flow, 0, p, clamps);
        find_corners(&f->at, &s, input->strides);
        f->is_visible = s.is_visible, f->otherwise = s.otherwise;
        f->is_plain = f->at.are_pairs && plane.type == AVK_FLOAT32 &&
                      !lanes_of(equal(s.down.at[0], s.down.at[1])) &&
                      lanes_of(s.is_visible) == (1u << LANES) - 1;
        prefetch_samples(plane, f++);
    }
}

/* `pitch` is the plane's row stride. */
INLINE void read_footing(vec *to, row plane, int64_t pitch, const footing *f) {
    if (__builtin_expect(f->is_plain, 1))
        UNROLLED(i, 2)
            load_pairs(to + 2 * i, (const float *)plane.data + i * pitch, f->at.offsets[0].int_at);
    else
        read_corners(to, plane, &f->at);
}

#endif
