/* Bilinear scattering without atomics.
 *
 * A thread owns a band of target rows, which it keeps as cells with a border of one cell all round.
 * It looks through the source rows that can reach the band, a vector at a time, and adds the pixels
 * that do. Every cell so receives its terms in the order of the source, whatever the bands are. */
#ifndef AVK_CPU_VECTOR_SCATTER_H
#define AVK_CPU_VECTOR_SCATTER_H

#include "backends/cpu/vector/images.h"

/* The least and the greatest of some target rows, NaNs aside. */
typedef struct extent {
    float least, most;
} extent;

/* The same for each lane. */
typedef struct bounds {
    vec least, most;
} bounds;

INLINE bounds no_bounds(void) {
    return (bounds){splat(INFINITY), splat(-INFINITY)};
}

INLINE void include(bounds *b, vec value) {
    *b = (bounds){vmin(value, b->least), vmax(value, b->most)};
}

INLINE extent extent_of(bounds b) {
    const lanes least = {b.least}, most = {b.most};
    extent e = {INFINITY, -INFINITY};
    for (int lane = 0; lane < LANES; lane++) {
        if (least.at[lane] < e.least) e.least = least.at[lane];
        if (most.at[lane] > e.most) e.most = most.at[lane];
    }
    return e;
}

typedef struct bands {
    int64_t images, height, width, rows, count;
    int64_t pitch; /* cells in a row; its last vector may overshoot */
    int64_t most_rows;
    tiling tiling;
} bands;

static inline void set_rows(bands *b, int64_t rows) {
    b->rows = avk_min(rows, b->height);
    b->count = avk_ceil_div(b->height, b->rows);
    b->tiling.items = b->images * b->count;
}

/* Cells have at most `depth` channels. `extra` floats of scratch memory for each follow them. There
 * is room for a band as tall as a thread's share of the rows, which widen_bands may ask for. */
static inline bands cut_bands(const avk_call *call, const avk_tensor *image, int depth,
                              int64_t extra) {
    enum { LEAST_ROWS = 4, USUAL_ROWS = 32, USUAL_CELLS = 32 << 10, BAND_BYTES = 2 << 20 };
    enum { MOST_CELLS = 1 << 24 }; /* cell_at counts them in a float */
    const int64_t *shape = image->shape, threads = avk_thread_count(call);
    bands b = {shape[0], shape[2], shape[3], .pitch = avk_round_up(shape[3], LINE) + 4};
    const int64_t fit = avk_min(BAND_BYTES / (int64_t)sizeof(float) / depth / b.pitch,
                                avk_max(USUAL_ROWS, USUAL_CELLS / b.pitch));
    set_rows(&b, rows_per_item(call, b.images, b.height, LEAST_ROWS, fit));
    const int64_t share = avk_ceil_div(b.height, avk_ceil_div(threads, b.images));
    b.most_rows = avk_max(b.rows, avk_min(share, MOST_CELLS / b.pitch - 2));
    b.tiling.floats = (b.most_rows + 2) * b.pitch * (depth + extra);
    return b;
}

/* A source row is read once for each band that it reaches. So where those of the extents mostly
 * reach over many, the bands grow. */
static inline void widen_bands(bands *b, const extent *extents, int64_t count) {
    enum { MOST_REACHED = 3 };
    double rows = 0;
    for (int64_t i = 0; i < count; i++)
        if (extents[i].most > extents[i].least) rows += extents[i].most - extents[i].least;
    const int64_t mean = (int64_t)(rows / (double)count);
    if (mean <= MOST_REACHED * b->rows) return;
    set_rows(b, avk_ceil_div(b->most_rows, avk_ceil_div(b->most_rows, mean)));
}

/* Whether coordinates and cell numbers are exact as floats, and a band of a sane size. */
static inline bool can_cut_bands(const avk_tensor *image) {
    return image->shape[2] <= MAX_COORDINATE && image->shape[3] <= MAX_COORDINATE / 16;
}

typedef struct band {
    int64_t n, top, rows, pitch;
    float *cells; /* from row top - 1 and column -1 on */
} band;

static inline band band_at(const bands *b, int64_t item, void *scratch) {
    const int64_t top = split(&item, b->count) * b->rows;
    return (band){item, top, avk_min(b->rows, b->height - top), b->pitch, scratch};
}

static inline void clear_band(const band *b, int depth) {
    memset(b->cells, 0, (size_t)((b->rows + 2) * b->pitch * depth) * sizeof(float));
}

/* The cell in the band's row r and column x. */
INLINE void *cell_of(const band *b, int depth, int64_t r, int64_t x) {
    return b->cells + ((r + 1) * b->pitch + x + 1) * depth;
}

static inline bool may_reach(const band *b, extent upper_rows) {
    return upper_rows.most >= (float)(b->top - 1) && upper_rows.least < (float)(b->top + b->rows);
}

/* For each source row, the least target row from it on and the greatest up to it. Both only grow,
 * so the rows for which `may_reach` holds are one run, and no row outside it reaches the band. */
static inline void find_limits(extent *limits, const extent *rows, int64_t count) {
    extent seen = {INFINITY, -INFINITY};
    for (int64_t y = 0, back = count - 1; y < count; y++, back--) {
        limits[y].most = seen.most = rows[y].most > seen.most ? rows[y].most : seen.most;
        limits[back].least = seen.least =
            rows[back].least < seen.least ? rows[back].least : seen.least;
    }
}

static inline int64_t first_to_reach(const band *b, const extent *limits, int64_t count) {
    int64_t first = 0;
    while (first < count) {
        const int64_t middle = (first + count) / 2;
        if (limits[middle].most >= (float)(b->top - 1))
            count = middle;
        else
            first = middle + 1;
    }
    return first;
}

/* The pixels whose upper or lower corners are in the band. */
INLINE mask reaching(const band *b, vec upper_row) {
    return at_least(upper_row, splat((float)(b->top - 1))) &
           below(upper_row, splat((float)(b->top + b->rows)));
}

/* The lanes of a vector at x that are within the row, as bits. */
INLINE unsigned lanes_until(int64_t x, int64_t end) {
    return (1u << avk_min(end - x, LANES)) - 1;
}

INLINE ivec cell_at(const band *b, vec y, vec x) {
    return to_int(vfma(y - (float)(b->top - 1), splat((float)b->pitch), x + 1));
}

INLINE void add_to_cell(float *cell, const float *value, int depth, float share) {
    if (depth == QUAD)
        *(quad *)cell = qfma(*(const quad *)value, share, *(quad *)cell);
    else
        UNROLLED(v, LINE / LANES)
            ((vec *)cell)[v] = vfma(((const vec *)value)[v], splat(share), ((vec *)cell)[v]);
}

/* Adds the lanes in `hits` of a vector of pixels, which are aligned cells. */
INLINE void scatter(const band *b, int depth, const footprints *f, unsigned hits,
                    const float *values) {
    float *upper = b->cells, *lower = upper + b->pitch * depth;
    for (; hits; hits &= hits - 1) {
        const size_t lane = (unsigned)__builtin_ctz(hits), cell = (uint32_t)f->cell.int_at[lane];
        UNROLLED(k, CORNERS)
            add_to_cell((k < 2 ? upper : lower) + (cell + k % 2) * depth, values + lane * depth,
                        depth, f->shares[k].at[lane]);
    }
}

#endif
