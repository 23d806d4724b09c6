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
