/* Images of any layout, read and written with lanes along x, up to a quad of channels at a time. */
#ifndef AVK_CPU_VECTOR_IMAGES_H
#define AVK_CPU_VECTOR_IMAGES_H

#include "backends/cpu/vector/cells.h"

/* Whether the tensor is absent, or float32 holds its coordinates and int32_t a plane's offsets. */
static inline bool fits_image(const avk_tensor *t) {
    return !avk_present(t) ||
           (t->dtype != AVK_FLOAT64 && avk_max(t->shape[2], t->shape[3]) <= MAX_COORDINATE &&
            t->shape[2] * t->strides[2] + t->shape[3] * t->strides[3] <= INT32_MAX);
}

static inline vec gather(row from, const lanes *offsets) {
    lanes found;
    if (from.type == AVK_FLOAT32) {
        UNROLLED(lane, LANES) found.at[lane] = ((const float *)from.data)[offsets->int_at[lane]];
        return found.all;
    }
    uint16_t halves[LANES];
    UNROLLED(lane, LANES) halves[lane] = ((const uint16_t *)from.data)[offsets->int_at[lane]];
    return get((row){(char *)halves, from.type}, 0);
}

static inline vec get_apart(row r, int64_t stride, int64_t count) {
    lanes found = {splat(0)};
    uint16_t halves[LANES] = {0};
    for (int lane = 0; lane < count; lane++)
        if (r.type == AVK_FLOAT32)
            found.at[lane] = ((const float *)r.data)[lane * stride];
        else
            halves[lane] = ((const uint16_t *)r.data)[lane * stride];
    return r.type == AVK_FLOAT32 ? found.all : get((row){(char *)halves, r.type}, 0);
}

static inline void put_apart(row r, int64_t stride, int64_t count, vec a) {
    const lanes values = {a};
    uint16_t halves[LANES];
    if (r.type != AVK_FLOAT32) put((row){(char *)halves, r.type}, 0, a);
    for (int lane = 0; lane < count; lane++)
        if (r.type == AVK_FLOAT32)
            ((float *)r.data)[lane * stride] = values.at[lane];
        else
            ((uint16_t *)r.data)[lane * stride] = halves[lane];
}

/* get_until and put_until, for a row whose elements are `stride` apart. */
INLINE vec get_strided(row r, int64_t stride, int64_t x, int64_t end) {
    if (stride == 1) return get_until(r, x, end);
    return get_apart(advanced(r, x * stride), stride, avk_min(end - x, LANES));
}

INLINE void put_strided(row r, int64_t stride, int64_t x, int64_t end, vec a) {
    if (stride == 1)
        put_until(r, x, end, a);
    else
        put_apart(advanced(r, x * stride), stride, avk_min(end - x, LANES), a);
}

/* The same, in the first of some channels. */
INLINE vec get_first(const channel_rows *r, int64_t x) {
    return get_strided(r->first, r->apart, x, r->width);
}

INLINE void put_first(const channel_rows *r, int64_t x, vec a) {
    put_strided(r->first, r->apart, x, r->width, a);
}

/* The first of a vector of pixels, whose x is a multiple of LANES. */
typedef struct pixels {
    int64_t n, y, x;
} pixels;

INLINE vec get_pixels(const avk_tensor *t, int64_t c, pixels p) {
    return get_strided(row_of(t, p.n, c, p.y), t->strides[3], p.x, t->shape[3]);
}

INLINE void put_pixels(const avk_tensor *t, int64_t c, pixels p, vec a) {
    put_strided(row_of(t, p.n, c, p.y), t->strides[3], p.x, t->shape[3], a);
}

/* How many channels the quad that starts at c has. */
INLINE int quad_size(const avk_tensor *t, int64_t c) {
    return (int)avk_min(t->shape[1] - c, QUAD);
}

/* Whether `count` channels of a pixel move as one quad. */
INLINE bool moves_as_quad(const avk_tensor *t, int count) {
    return count == QUAD && t->strides[1] == 1 && t->dtype == AVK_FLOAT32;
}

INLINE quad load_quad(const float *from) {
    quad value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* Channels past the image's last read as 0. */
static inline void get_quads(vec *to, const avk_tensor *t, int64_t c, pixels p) {
    const int count = quad_size(t, c);
    if (!moves_as_quad(t, count)) {
        for (int i = 0; i < QUAD; i++) to[i] = i < count ? get_pixels(t, c + i, p) : splat(0);
        return;
    }
    const float *from = (const float *)row_of(t, p.n, c, p.y).data;
    quad cells[LANES];
    UNROLLED(lane, LANES)
        cells[lane] = load_quad(from + avk_min(p.x + lane, t->shape[3] - 1) * t->strides[3]);
    from_cells(to, QUAD, cells);
}

static inline void put_quads(const avk_tensor *t, int64_t c, int count, pixels p, const vec *from) {
    if (!moves_as_quad(t, count)) {
        for (int i = 0; i < count; i++) put_pixels(t, c + i, p, from[i]);
        return;
    }
    float *to = (float *)row_of(t, p.n, c, p.y).data;
    quad cells[LANES];
    to_cells(cells, QUAD, from);
    for (int64_t x = p.x; x < avk_min(p.x + LANES, t->shape[3]); x++)
        memcpy(to + x * t->strides[3], &cells[x - p.x], sizeof(quad));
}

/* Computes whatever belongs to a vector of pixels. */
typedef void pixels_body(const void *desc, pixels p);

typedef struct pixel_loop {
    const void *desc;
    const int64_t *shape;
    pixels_body *body;
} pixel_loop;

static inline void do_pixel_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const pixel_loop *l = argument;
    for (int64_t item = begin; item < end; item++)
        for (pixels p = {item / l->shape[2], item % l->shape[2], 0}; p.x < l->shape[3];
             p.x += LANES)
            l->body(l->desc, p);
}

/* An item is a row, in all of its channels. */
static inline void for_each_vector(const avk_call *call, const avk_tensor *t, int64_t element_cost,
                                   pixels_body *body) {
    const int64_t *shape = t->shape;
    avk_parallel_for(call, shape[0] * shape[2],
                     element_cost * shape[1] * avk_round_up(shape[3], LANES), do_pixel_rows,
                     &(pixel_loop){call->desc, shape, body});
}

#endif
