/* Strided copies in host memory. */
#include <string.h>

#include "core/tensor.h"

/* A transposing copy reads this many rows side by side, so that each cache line is used whole. */
enum { BAND = 16 };

typedef struct plane {
    int64_t rows, columns;
    int64_t to_row, to_column, from_row, from_column; /* strides in bytes */
} plane;

static inline void copy_plane_of(size_t size, const plane *p, char *to, const char *from) {
    for (int64_t first = 0; first < p->columns; first += BAND) {
        const int64_t last = avk_min(first + BAND, p->columns);
        for (int64_t row = 0; row < p->rows; row++)
            for (int64_t column = first; column < last; column++)
                memcpy(to + row * p->to_row + column * p->to_column,
                       from + row * p->from_row + column * p->from_column, size);
    }
}

static void copy_plane(size_t size, const plane *p, char *to, const char *from) {
    if (p->to_column == (int64_t)size && p->from_column == (int64_t)size)
        for (int64_t row = 0; row < p->rows; row++)
            memcpy(to + row * p->to_row, from + row * p->from_row, (size_t)p->columns * size);
    else if (size == 2) /* constant sizes turn each memcpy into one move */
        copy_plane_of(2, p, to, from);
    else if (size == 4)
        copy_plane_of(4, p, to, from);
    else
        copy_plane_of(8, p, to, from);
}

void avk_host_copy(const avk_tensor *to_tensor, const avk_tensor *from_tensor) {
    static const double zero = 0;
    avk_tensor to = *to_tensor, from = from_tensor ? *from_tensor : to;
    if (!from_tensor) {
        from.data = (void *)&zero;
        memset(from.strides, 0, sizeof from.strides);
    }
    avk_merge_dims((avk_tensor *[]){&to, &from}, 2, -1);
    while (to.rank < 2) {
        avk_insert_dim(&to, 0);
        avk_insert_dim(&from, 0);
    }
    /* A plane's columns run along the target's fastest dimension, its rows along the source's. */
    const int row = to.rank - 2, column = to.rank - 1;
    int fastest = row;
    for (int d = 0; d < row; d++)
        if (from.strides[d] < from.strides[fastest]) fastest = d;
    avk_move_dim(&to, fastest, row);
    avk_move_dim(&from, fastest, row);

    const int64_t size = (int64_t)avk_dtype_size(to.dtype);
    const plane p = {to.shape[row],
                     to.shape[column],
                     to.strides[row] * size,
                     to.strides[column] * size,
                     from.strides[row] * size,
                     from.strides[column] * size};
    const int64_t planes = avk_element_count(&to) / (p.rows * p.columns);
    for (int64_t index = 0; index < planes; index++) {
        int64_t to_at = 0, from_at = 0, rest = index;
        for (int d = row - 1; d >= 0; d--) {
            to_at += rest % to.shape[d] * to.strides[d];
            from_at += rest % to.shape[d] * from.strides[d];
            rest /= to.shape[d];
        }
        copy_plane((size_t)size, &p, (char *)to.data + to_at * size,
                   (const char *)from.data + from_at * size);
    }
}
