/* Rows of tensors, read and written as vectors of float. Nothing outside a row is touched. */
#ifndef AVK_CPU_VECTOR_ROWS_H
#define AVK_CPU_VECTOR_ROWS_H

#include "backends/cpu/simd/simd.h"
#include "core/half.h"
#include "core/tensor.h"

enum { CACHE_LINE = 64 };

typedef struct row {
    char *data;
    int type;
    bool streams;
} row;

INLINE int size_of_type(int type) {
    return type == AVK_FLOAT32 ? 4 : 2;
}

INLINE row advanced(row r, int64_t elements) {
    r.data += elements * size_of_type(r.type);
    return r;
}

/* The row at these leading indices. A tensor of rank 3 takes 0 for the last. */
INLINE row row_of(const avk_tensor *t, int64_t a, int64_t b, int64_t c) {
    return advanced((row){t->data, t->dtype, false},
                    a * t->strides[0] + b * t->strides[1] + c * t->strides[2]);
}

/* Whether runs of so many floats have few ragged ends. A line that is partly streamed and partly
 * stored takes tens of times as long. */
INLINE bool fills_lines(int64_t run) {
    enum { LONG_RUN = 512 };
    return run * sizeof(float) % CACHE_LINE == 0 || run >= LONG_RUN;
}

/* An output this large would leave the caches before anything reads it. Streaming it saves fetching
 * each line only to overwrite it. */
static inline bool worth_streaming(const avk_tensor *output) {
    enum { LEAST_BYTES = 8 << 20 };
    const int last = output->rank - 1;
    return output->dtype == AVK_FLOAT32 && avk_dense_bytes(output) >= LEAST_BYTES &&
           (output->strides[last] != 1 || fills_lines(output->shape[last]));
}

/* The caller must then put vectors at multiples of LANES only. */
INLINE row streaming(row r, bool wanted) {
    r.streams = wanted && (uintptr_t)r.data % CACHE_LINE == 0;
    return r;
}

INLINE vec from_halves(int type, hvec h) {
    return type == AVK_FLOAT16 ? from_float16(h) : from_bfloat16(h);
}

INLINE hvec to_halves(int type, vec a) {
    return type == AVK_FLOAT16 ? to_float16(a) : to_bfloat16(a);
}

INLINE vec get(row r, int64_t x) {
    if (r.type == AVK_FLOAT32) return load((const float *)r.data + x);
    hvec h;
    memcpy(&h, (const uint16_t *)r.data + x, sizeof h);
    return from_halves(r.type, h);
}

INLINE void put(row r, int64_t x, vec a) {
    if (r.streams) {
        stream((float *)r.data + x, a);
    } else if (r.type == AVK_FLOAT32) {
        store((float *)r.data + x, a);
    } else {
        const hvec h = to_halves(r.type, a);
        memcpy((uint16_t *)r.data + x, &h, sizeof h);
    }
}

/* The same for x below `end`, where the row may stop in mid-vector. Lanes past it read as 0. */
INLINE vec get_until(row r, int64_t x, int64_t end) {
    if (LANES == 1 || __builtin_expect(x + LANES <= end, 1)) return get(r, x);
    const lanes part = {load_bytes(advanced(r, x).data, (int)(end - x) * size_of_type(r.type))};
    return r.type == AVK_FLOAT32 ? part.all : from_halves(r.type, part.halves);
}

INLINE void put_until(row r, int64_t x, int64_t end, vec a) {
    if (LANES == 1 || __builtin_expect(x + LANES <= end, 1)) {
        put(r, x, a);
        return;
    }
    lanes part = {a};
    if (r.type != AVK_FLOAT32) part.halves = to_halves(r.type, a);
    store_bytes(advanced(r, x).data, part.all, (int)(end - x) * size_of_type(r.type));
}

INLINE float element(row r, int64_t x) {
    return (float)avk_load(r.data, r.type, x);
}

/* A vector at any x, of a row that is 0 outside [0, width). */
INLINE vec get_padded(row r, int64_t x, int64_t width) {
    if (x >= width || x <= -LANES) return splat(0);
    if (x >= 0) return get_until(r, x, width);
    float shifted[2 * LANES];
    store(shifted, splat(0));
    store(shifted + LANES, get_until(r, 0, width));
    return load(shifted + LANES + x);
}

/* Fills `count` vectors, `step` apart, from column x on of such a padded row. */
static inline void read_row(vec *to, int64_t step, int64_t count, row r, int64_t x, int64_t width) {
    int64_t v = 0;
    for (; v < count && x + v * LANES < 0; v++) to[v * step] = get_padded(r, x + v * LANES, width);
    const int64_t whole = avk_min(count, (width - x) / LANES);
    for (; v < whole; v++) to[v * step] = get(r, x + v * LANES);
    for (; v < count; v++) to[v * step] = get_padded(r, x + v * LANES, width);
}

/* Writes `columns` elements from vectors that are `step` apart. */
static inline void write_row(row r, int64_t columns, const vec *from, int64_t step) {
    for (int64_t x = 0; x < columns; x += LANES, from += step) put_until(r, x, columns, *from);
}

/* Prefetches take any address, so theirs are computed as integers. These two ask for a line to be
 * brought to the second-level cache, and to the first. */
INLINE void prefetch_far(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

INLINE void prefetch_near(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 3); // NOLINT(performance-no-int-to-ptr)
}

INLINE uintptr_t address_of(row r, int64_t x) {
    return (uintptr_t)r.data + (uintptr_t)(x * size_of_type(r.type));
}

#endif
