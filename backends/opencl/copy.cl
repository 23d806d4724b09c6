// Copies elements of any type between any strides, as 16-bit words. An absent source gives zeros.

typedef struct {
    long rank, shape[AVK_MAX_RANK], to[AVK_MAX_RANK], from[AVK_MAX_RANK];
} dimensions;

__kernel void copy(TENSOR(to), TENSOR(from), const dimensions dims, long count) {
    const int words = to.dtype == AVK_FLOAT64 ? 4 : to.dtype == AVK_FLOAT32 ? 2 : 1;
    __global ushort *target = (__global ushort *)START(to);
    const __global ushort *source = (const __global ushort *)START(from);
    FOR_EACH_ITEM(item, count) {
        long rest = item, to_at = 0, from_at = 0;
        for (int d = dims.rank - 1; d >= 0; d--) {
            const long index = divmod(&rest, dims.shape[d]);
            to_at += index * dims.to[d];
            from_at += index * dims.from[d];
        }
        for (int w = 0; w < words; w++)
            target[to_at * words + w] = PRESENT(from) ? source[from_at * words + w] : 0;
    }
}

// The same where the source runs fastest along the rows, which are the last dimension but one, and
// the target along the columns. 32 items take 4 rows of 8 columns at once, so that both sides move
// whole sectors, and go on down TURNED_ROWS rows.
__kernel void turn(TENSOR(to), TENSOR(from), const dimensions dims, long count) {
    const int row = dims.rank - 2, column = dims.rank - 1;
    const long rows = dims.shape[row], columns = dims.shape[column];
    FOR_EACH_ITEM(item, count) {
        long rest = item / 4;
        const long x = divmod(&rest, columns);
        const long y = divmod(&rest, CEIL_DIV(rows, TURNED_ROWS)) * TURNED_ROWS + item % 4;
        long to_at = y * dims.to[row] + x * dims.to[column];
        long from_at = y * dims.from[row] + x * dims.from[column];
        for (int d = row - 1; d >= 0; d--) {
            const long index = divmod(&rest, dims.shape[d]);
            to_at += index * dims.to[d];
            from_at += index * dims.from[d];
        }
        const bool is_wide = to.dtype == AVK_FLOAT32;
        const int left = min(rows - y, (long)TURNED_ROWS);
        uint held[TURNED_ROWS / 4];
        FOR_UNROLLED(int k = 0; k < TURNED_ROWS; k += 4) {
            const long at = from_at + k * dims.from[row];
            held[k / 4] = k >= left ? 0
                          : is_wide ? ((const __global uint *)START(from))[at]
                                    : ((const __global ushort *)START(from))[at];
        }
        FOR_UNROLLED(int k = 0; k < TURNED_ROWS; k += 4) {
            const long at = to_at + k * dims.to[row];
            if (k < left && is_wide) ((__global uint *)START(to))[at] = held[k / 4];
            if (k < left && !is_wide) ((__global ushort *)START(to))[at] = held[k / 4];
        }
    }
}
