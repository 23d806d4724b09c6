/* One row of an image in a run of its channels, moved between any layout and vectors along x. */
#ifndef AVK_CPU_VECTOR_CHANNELS_H
#define AVK_CPU_VECTOR_CHANNELS_H

#include "backends/cpu/vector/kernel.h"

typedef struct channel_rows {
    row first;
    int64_t stride, count; /* of the channels */
    int64_t apart, width;  /* of the pixels */
} channel_rows;

/* From channel c on. A tensor of rank 3 takes 0 for y. */
INLINE channel_rows channel_rows_of(const avk_tensor *t, int64_t n, int64_t c, int64_t y) {
    return (channel_rows){row_of(t, n, c, y), t->strides[1], t->shape[1] - c,
                          t->strides[t->rank - 1], t->shape[t->rank - 1]};
}

INLINE channel_rows at_most(channel_rows r, int64_t count) {
    r.count = avk_min(r.count, count);
    return r;
}

INLINE channel_rows streaming_rows(channel_rows r, bool wanted) {
    r.first =
        streaming(r.first, wanted && (r.apart != 1 || r.stride * sizeof(float) % CACHE_LINE == 0));
    return r;
}

INLINE row row_at(const channel_rows *r, int64_t c) {
    return advanced(r->first, c * r->stride);
}

/* In an array of vectors, the distance to the next channel's, and to the next one along x. */
typedef struct steps {
    int64_t channel, along;
} steps;

/* Such an array as rows of floats, if it is dense along x. */
INLINE channel_rows rows_in_array(vec *array, int64_t count, int64_t vectors) {
    return (channel_rows){{(char *)array, AVK_FLOAT32}, vectors * LANES, count, 1, vectors * LANES};
}

#define read_channels FOR_ISA(read_channels)
#define write_channels FOR_ISA(write_channels)

/* Fills `vectors` for each channel from column x on. The rows are 0 outside their width. */
void read_channels(vec *to, steps by, int64_t vectors, const channel_rows *r, int64_t x);

/* Writes `columns` pixels from column x on, which is a multiple of LINE if the rows stream. */
void write_channels(const channel_rows *r, int64_t x, int64_t columns, const vec *from, steps by);

#endif
