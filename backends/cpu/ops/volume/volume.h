/* What the forward and backward of costvol and correlation share.
 *
 * A thread walks down a strip of columns. It keeps the rows of the displaced image that are within
 * reach in a ring, as floats, with their zero padding, and with each row's channels side by side:
 * in the tensor they lie a plane apart and collide in the cache. The strip is as wide as a ring of
 * RING_BYTES allows: that may overflow the second-level cache, but long runs from memory matter
 * more. With a dilation, each set of rows that far apart is an image of its own. */
#ifndef AVK_CPU_OPS_VOLUME_H
#define AVK_CPU_OPS_VOLUME_H

#include "backends/cpu/vector/channels.h"
#include "core/ops/volume.h"

/* An item's rows. Each vector that is loaded from the ring serves them all. */
enum { ROWS = 2 };

enum { RING_BYTES = 1280 << 10 };

/* Planes are also prefetched this many bytes along their rows. The lookahead does not bring
 * outputs, and what it does bring may have left the second-level cache again. */
enum { AHEAD = 2 * CACHE_LINE };

typedef enum comparison { DISTANCE, PRODUCT } comparison;

typedef struct strips {
    int64_t channels, height, width, side, radius;
    int64_t dilation;       /* of the horizontal offsets */
    int64_t bands;          /* the items in a strip */
    int64_t columns, count; /* a strip's columns, and the strips across the image */
    int64_t slots, pitch;   /* the ring's rows, and the vectors in each channel of one */
    tiling tiling;
} strips;

/* The loops read at `reach` offsets from each pixel on. The scratch memory holds the ring, and then
 * `extra` floats for each column. */
static inline strips cut_strips(const avk_tensor *image, int64_t side, int64_t dilation,
                                int64_t reach, int64_t extra) {
    enum { COLUMNS_PER_LINE = CACHE_LINE / sizeof(float) };
    strips s = {image->shape[1], image->shape[2], image->shape[3], side, side / 2, dilation};
    s.bands = avk_ceil_div(s.height, ROWS);
    s.slots = side + ROWS - 1;
    const int64_t fit = RING_BYTES / (int64_t)sizeof(float) / (s.slots * s.channels + extra);
    s.columns = avk_ceil_div(s.width, avk_ceil_div(s.width, avk_max(fit, 2 * reach * dilation)));
    s.columns = avk_round_up(s.columns, COLUMNS_PER_LINE);
    s.count = avk_ceil_div(s.width, s.columns);
    s.pitch = avk_ceil_div(s.columns + (reach - 1) * dilation, LANES);
    s.tiling.items = image->shape[0] * s.count * s.bands;
    s.tiling.floats = s.slots * s.channels * s.pitch * LANES + extra * s.columns;
    return s;
}

/* An item. */
typedef struct place {
    int64_t n, y, x, rows, columns, vectors;
} place;

static inline place place_at(const strips *s, int64_t item) {
    place p = {.y = split(&item, s->bands) * ROWS};
    p.x = split(&item, s->count) * s->columns;
    p.n = item;
    p.rows = avk_min(ROWS, s->height - p.y);
    p.columns = avk_min(s->columns, s->width - p.x);
    p.vectors = avk_ceil_div(p.columns, LANES);
    return p;
}

/* For a tensor whose rows are dense. */
INLINE row row_in(const avk_tensor *t, const place *p, int64_t plane, int64_t r) {
    return advanced(row_of(t, p->n, plane, p->y + r), p->x);
}

INLINE bool has_dense_rows(const avk_tensor *t) {
    return t->strides[3] == 1;
}

/* An item's rows of any other tensor pass through a stage in the scratch memory, as
 * [channel, row, vector]. These are the floats that it needs for each column. */
static inline int64_t stage_floats(const avk_tensor *t) {
    return avk_present(t) && !has_dense_rows(t) ? t->shape[1] * ROWS : 0;
}

/* Where the loops find an item's first row of a tensor: there, or on the stage. */
typedef struct planes {
    row first;
    int64_t stride, down;
} planes;

static inline planes planes_of(const avk_tensor *t, const strips *s, const place *p, vec *stage) {
    if (has_dense_rows(t)) return (planes){row_in(t, p, 0, 0), t->strides[1], t->strides[2]};
    return (planes){{(char *)stage, AVK_FLOAT32}, ROWS * s->columns, s->columns};
}

INLINE row plane_row(const planes *at, int64_t plane, int64_t r) {
    return advanced(at->first, plane * at->stride + r * at->down);
}

static inline void fill_stage(vec *stage, const avk_tensor *t, const strips *s, const place *p) {
    for (int64_t r = 0, pitch = s->columns / LANES; !has_dense_rows(t) && r < p->rows; r++) {
        const channel_rows rows = channel_rows_of(t, p->n, 0, p->y + r);
        read_channels(stage + r * pitch, (steps){ROWS * pitch, 1}, p->vectors, &rows, p->x);
    }
}

static inline void empty_stage(const avk_tensor *t, const strips *s, const place *p,
                               const vec *stage) {
    for (int64_t r = 0, pitch = s->columns / LANES; !has_dense_rows(t) && r < p->rows; r++) {
        const channel_rows rows =
            streaming_rows(channel_rows_of(t, p->n, 0, p->y + r), worth_streaming(t));
        write_channels(&rows, p->x, p->columns, stage + r * pitch, (steps){ROWS * pitch, 1});
    }
}

/* The ring's copy of row y - radius + `down`, which starts at the leftmost offset. */
INLINE vec *ring_row(const strips *s, vec *ring, const place *p, int64_t down) {
    return ring + (p->y + down) % s->slots * s->channels * s->pitch;
}

INLINE vec *after_ring(const strips *s, vec *ring) {
    return ring + s->slots * s->channels * s->pitch;
}

/* Brings in an item's rows. Unless it is `fresh`, the ring holds those of the item before. */
static inline void turn_ring(const strips *s, vec *ring, const avk_tensor *image, const place *p,
                             bool fresh) {
    for (int64_t down = fresh || p->y == 0 ? 0 : s->side - 1; down < s->slots; down++) {
        const int64_t y = p->y - s->radius + down;
        vec *to = ring_row(s, ring, p, down);
        if (y < 0 || y >= s->height) {
            memset(to, 0, (size_t)(s->channels * s->pitch) * sizeof(vec));
            continue;
        }
        const channel_rows rows = channel_rows_of(image, p->n, 0, y);
        read_channels(to, (steps){s->pitch, 1}, s->pitch, &rows, p->x - s->radius * s->dilation);
    }
}

/* Adds row y of some planes, from `margin` columns before an item to as many after it. */
static inline void expect_row(lookahead *next, const avk_tensor *t, const place *p, int64_t y,
                              int64_t margin, int64_t first, int64_t count) {
    const int64_t x = avk_max(p->x - margin, 0),
                  end = avk_min(p->x + p->columns + margin, t->shape[3]);
    if (y >= 0 && y < t->shape[2]) expect(next, t, row_of(t, p->n, first, y), x, end - x, count);
}

/* Starts on what the item below `p` needs of the two images. */
static inline void expect_images(lookahead *next, const strips *s, const place *p,
                                 const avk_tensor *centre, const avk_tensor *displaced) {
    start_lookahead(next);
    for (int64_t y = p->y + ROWS; y < p->y + 2 * ROWS; y++) {
        expect_row(next, displaced, p, y + s->radius, s->radius * s->dilation, 0, s->channels);
        if (centre) expect_row(next, centre, p, y, 0, 0, s->channels);
    }
}

/* For a file that defines largest_tiling(call, compare). */
#define DEFINE_VOLUME_KERNEL(op, body, compare)                                                    \
    static bool op##_accepts(const avk_call *call) {                                               \
        const tiling t = largest_tiling(call, compare);                                            \
        return fits_float(call) && scratch_bytes(&t) <= SCRATCH_LIMIT;                             \
    }                                                                                              \
    static size_t op##_workspace(const avk_call *call) {                                           \
        const tiling t = largest_tiling(call, compare);                                            \
        return workspace_of(call, &t);                                                             \
    }                                                                                              \
    static void op##_body(const avk_call *call) {                                                  \
        body(call, compare);                                                                       \
    }                                                                                              \
    DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, op, op##_body, AVK_KEEP_SUBNORMALS,                         \
                      .accepts = op##_accepts, .workspace = op##_workspace)

#endif
