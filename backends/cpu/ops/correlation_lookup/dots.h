/* The dot products behind a lookup, for the forward and for the gradient of coords.
 *
 * An item is a tile of 4 x 4 queries, which lie across the lanes. Where their windows overlap, each
 * pixel of the box around them meets all 16 at once: a broadcast and a multiply-add a channel, with
 * no sum across lanes. A window that lies apart has lanes across its channels instead. */
#ifndef AVK_CPU_OPS_CORRELATION_LOOKUP_DOTS_H
#define AVK_CPU_OPS_CORRELATION_LOOKUP_DOTS_H

#include <stdlib.h>

#include "backends/cpu/vector/images.h"
#include "core/ops/correlation_lookup.h"

enum { TILE = 4, QUERIES = TILE * TILE, VECTORS = QUERIES / LANES };
enum { AT_ONCE = LANES == 16 ? 8 : LANES == 8 ? 6 : LANES }; /* pixels */
enum { NEAR = 8 }; /* how far apart the windows in one box may start */

/* Where a query looks in one level. Index 0 is horizontal. */
typedef struct window {
    int64_t first[2], begin[2], end[2]; /* its first cell, and its part of the level */
    float before[2], after[2];          /* the shares of a sample's corners */
    bool is_visible, is_nan;
} window;

static inline window window_of(const float *centre, const avk_tensor *image, int level, int side) {
    window w = {.is_nan = isnan(centre[0]) || isnan(centre[1])};
    w.is_visible = !w.is_nan;
    for (int d = 0; d < 2; d++) {
        const float scaled = centre[d] / (float)(1 << level);
        const float at = fabsf(scaled) < 0x1p31f ? scaled : -0x1p31f, whole = floorf(at);
        w.after[d] = at - whole, w.before[d] = w.after[d] == 0 ? 1 : whole + 1 - at;
        w.first[d] = (int64_t)whole - side / 2;
        w.begin[d] = avk_max(w.first[d], 0),
        w.end[d] = avk_min(w.first[d] + side + 1, image->shape[3 - d]);
        w.is_visible = w.is_visible && w.begin[d] < w.end[d];
    }
    return w;
}

static inline void read_centre(float *centre, const avk_tensor *coords, int64_t n, int64_t y,
                               int64_t x) {
    for (int d = 0; d < 2; d++)
        centre[d] = element(row_of(coords, n, d, y), x * coords->strides[3]);
}

INLINE row pixel_of(const avk_tensor *t, int64_t n, int64_t y, int64_t x) {
    return advanced(row_of(t, n, 0, y), x * t->strides[3]);
}

/* A pixel's channels as floats: the pixel itself, or else `buffer`. */
INLINE const float *channels_of(const avk_tensor *t, row pixel, float *buffer) {
    if (t->dtype == AVK_FLOAT32 && t->strides[1] == 1) return (const float *)pixel.data;
    for (int64_t c = 0; c < t->shape[1]; c += LANES)
        store(buffer + c, get_strided(pixel, t->strides[1], c, t->shape[1]));
    return buffer;
}

typedef struct lookup {
    const avk_tensor *one, *coords, *levels;
    int count, side;
    int64_t pitch; /* the channels, in whole vectors */
    tiling tiling;
    void *workspace;
} lookup;

static inline lookup lookup_of(const avk_tensor *one, const avk_tensor *coords,
                               const avk_tensor *levels, const avk_tensor *windows) {
    lookup l = {one,
                coords,
                levels,
                avk_lookup_levels(levels),
                avk_lookup_side(levels, windows),
                avk_round_up(one->shape[1], LANES)};
    l.tiling.items =
        one->shape[0] * avk_ceil_div(one->shape[2], TILE) * avk_ceil_div(one->shape[3], TILE);
    l.tiling.floats =
        (2 * QUERIES + AT_ONCE) * l.pitch + QUERIES * (int64_t)(l.side + 1) * (l.side + 1);
    return l;
}

static inline int64_t tile_cost(const lookup *l) {
    return l->count * l->tiling.floats * 20;
}

/* A tile, and its thread's scratch memory. */
typedef struct tile {
    int64_t n, top, left, rows, columns;
    float centres[QUERIES][2];
    window windows[QUERIES];
    const float *features[QUERIES];
    float *across;  /* [channel][query] */
    float *buffers; /* for AT_ONCE pixels, and then each query */
    float *dots;    /* [row][column][query], 0 outside the level */
} tile;

static inline void open_tile(tile *t, const lookup *l, int64_t item, int thread) {
    const int64_t *shape = l->one->shape;
    t->left = split(&item, avk_ceil_div(shape[3], TILE)) * TILE;
    t->top = split(&item, avk_ceil_div(shape[2], TILE)) * TILE;
    t->n = item, t->rows = avk_min(TILE, shape[2] - t->top),
    t->columns = avk_min(TILE, shape[3] - t->left);
    t->across = scratch_of(l->workspace, &l->tiling, thread);
    t->buffers = t->across + QUERIES * l->pitch;
    t->dots = t->buffers + (AT_ONCE + QUERIES) * l->pitch;
    for (int q = 0; q < QUERIES; q++) {
        const int64_t y = t->top + avk_min(q / TILE, t->rows - 1),
                      x = t->left + avk_min(q % TILE, t->columns - 1);
        read_centre(t->centres[q], l->coords, t->n, y, x);
        if (q / TILE >= t->rows || q % TILE >= t->columns) t->centres[q][0] = NAN;
        t->features[q] = channels_of(l->one, pixel_of(l->one, t->n, y, x),
                                     t->buffers + (AT_ONCE + q) * l->pitch);
        for (int64_t c = 0; c < shape[1]; c++) t->across[c * QUERIES + q] = t->features[q][c];
    }
}

static inline void multiply_window(tile *t, const lookup *l, const avk_tensor *image, int q) {
    const window *w = &t->windows[q];
    const int64_t channels = image->shape[1];
    const row own = {(char *)t->features[q], AVK_FLOAT32};
    for (int64_t y = w->begin[1]; y < w->end[1]; y++)
        for (int64_t x = w->begin[0]; x < w->end[0]; x++) {
            const row other = {(char *)channels_of(image, pixel_of(image, t->n, y, x), t->buffers),
                               AVK_FLOAT32};
            vec sum = splat(0);
            for (int64_t c = 0; c < channels; c += LANES)
                sum = vfma(get_until(own, c, channels), get_until(other, c, channels), sum);
            t->dots[((y - w->first[1]) * (l->side + 1) + x - w->first[0]) * QUERIES + q] =
                (float)total_of(sum);
        }
}

/* The windows that share a box. */
typedef struct box {
    unsigned members;
    int64_t begin[2], end[2], cells;
} box;

static inline box next_box(const tile *t, unsigned waiting) {
    const window *leader = &t->windows[__builtin_ctz(waiting)];
    box b = {.begin = {INT64_MAX, INT64_MAX}};
    for (int q = 0; q < QUERIES; q++) {
        const window *w = &t->windows[q];
        if (!(waiting >> q & 1) || llabs(w->first[0] - leader->first[0]) > NEAR ||
            llabs(w->first[1] - leader->first[1]) > NEAR)
            continue;
        b.members |= 1u << q;
        b.cells += (w->end[0] - w->begin[0]) * (w->end[1] - w->begin[1]);
        for (int d = 0; d < 2; d++)
            b.begin[d] = avk_min(b.begin[d], w->begin[d]), b.end[d] = avk_max(b.end[d], w->end[d]);
    }
    return b;
}

INLINE void multiply_pixels(float products[AT_ONCE][QUERIES], const float *across,
                            const float *const *others, int64_t channels) {
    vec sums[AT_ONCE][VECTORS];
    UNROLLED(i, AT_ONCE * VECTORS) sums[i / VECTORS][i % VECTORS] = splat(0);
    for (int64_t c = 0; c < channels; c++) {
        vec own[VECTORS];
        UNROLLED(v, VECTORS) own[v] = load_once(across + c * QUERIES + v * LANES);
        UNROLLED(i, AT_ONCE) {
            UNROLLED(v, VECTORS) sums[i][v] = vfma(own[v], splat(others[i][c]), sums[i][v]);
        }
    }
    UNROLLED(i, AT_ONCE * VECTORS)
        store(products[i / VECTORS] + i % VECTORS * LANES, sums[i / VECTORS][i % VECTORS]);
}

static inline void multiply_box(tile *t, const lookup *l, const avk_tensor *image, const box *b) {
    const unsigned cells = (unsigned)l->side + 1;
    int starts[2][QUERIES]; /* from the box's corner; far off for those that are no members */
    for (int q = 0; q < QUERIES; q++)
        for (int d = 0; d < 2; d++)
            starts[d][q] =
                b->members >> q & 1 ? (int)(t->windows[q].first[d] - b->begin[d]) : INT16_MAX;
    const int width = (int)(b->end[0] - b->begin[0]),
              count = width * (int)(b->end[1] - b->begin[1]);
    for (int first = 0; first < count; first += AT_ONCE) {
        const float *others[AT_ONCE];
        float products[AT_ONCE][QUERIES];
        for (int i = 0; i < AT_ONCE; i++) {
            const int at = first + i < count ? first + i : first;
            others[i] = channels_of(
                image, pixel_of(image, t->n, b->begin[1] + at / width, b->begin[0] + at % width),
                t->buffers + i * l->pitch);
        }
        multiply_pixels(products, t->across, others, image->shape[1]);
        for (int i = 0; i < AT_ONCE && first + i < count; i++) {
            const int y = (first + i) / width, x = (first + i) % width;
            for (int q = 0; q < QUERIES; q++) {
                const unsigned down = (unsigned)(y - starts[1][q]),
                               right = (unsigned)(x - starts[0][q]);
                const bool is_inside = (down < cells) & (right < cells);
                float spare;
                float *to =
                    is_inside ? &t->dots[(down * cells + right) * QUERIES + (unsigned)q] : &spare;
                *to = products[i][q];
            }
        }
    }
}

/* The shares of the tile's windows, with the lanes across the queries. */
typedef struct shares {
    float before[2][QUERIES], after[2][QUERIES], factors[QUERIES]; /* 1 / sqrt(C), or NaN */
} shares;

/* Fills the tile's windows and dots. */
static inline shares multiply_level(tile *t, const lookup *l, int level) {
    const avk_tensor *image = &l->levels[level];
    shares s;
    unsigned waiting = 0;
    for (int q = 0; q < QUERIES; q++) {
        const window w = t->windows[q] = window_of(t->centres[q], image, level, l->side);
        waiting |= (unsigned)w.is_visible << q;
        for (int d = 0; d < 2; d++) s.before[d][q] = w.before[d], s.after[d][q] = w.after[d];
        s.factors[q] = w.is_nan ? NAN : 1 / sqrtf((float)image->shape[1]);
    }
    memset(t->dots, 0, sizeof(float) * QUERIES * (size_t)((l->side + 1) * (l->side + 1)));
    while (waiting) {
        const box b = next_box(t, waiting);
        waiting &= ~b.members;
        if (b.cells > QUERIES / 4 * (b.end[0] - b.begin[0]) * (b.end[1] - b.begin[1]))
            multiply_box(t, l, image, &b);
        else
            for (int q = 0; q < QUERIES; q++)
                if (b.members >> q & 1) multiply_window(t, l, image, q);
    }
    return s;
}

/* The four dots around sample (i, j) of a vector of queries; the horizontal index is the last. */
INLINE void load_corners(vec corners[2][2], const tile *t, int side, int i, int j, int q) {
    UNROLLED(k, 4)
        corners[k / 2][k % 2] =
            load(t->dots + ((j + k / 2) * (side + 1) + i + k % 2) * QUERIES + q);
}

INLINE vec between(vec first, vec second, const shares *s, int d, int q) {
    return vfma(first, load(s->before[d] + q), second * load(s->after[d] + q));
}

static inline void put_tile(const avk_tensor *to, const tile *t, int64_t plane,
                            const float *values) {
    for (int64_t r = 0; r < t->rows; r++) {
        const row first = advanced(row_of(to, t->n, plane, t->top + r), t->left * to->strides[3]);
        if (first.type == AVK_FLOAT32 && to->strides[3] == 1 && t->columns == TILE)
            memcpy(first.data, values + r * TILE, sizeof(float) * TILE);
        else
            for (int64_t x = 0; x < t->columns; x++)
                avk_store(first.data, first.type, x * to->strides[3], values[r * TILE + x]);
    }
}

#endif
