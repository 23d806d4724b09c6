// Strided copies, which pack layouts that a kernel does not take.
//
// Where both sides run fastest along the same dimension, a thread moves each element. Otherwise (a
// channels-last frame, say) a block turns a tile over in shared memory, so that both sides move
// whole sectors.
#include "backends/cuda/device/divmod.cuh"

namespace avk::copy {

constexpr int THREADS = 256, TILE = 2048; // elements

template <typename Index>
struct Dims {
    int rank;
    Index shape[AVK_MAX_RANK];
    int64_t to[AVK_MAX_RANK], from[AVK_MAX_RANK];

    Dims(const avk_tensor &target, const avk_tensor &source, int dims) : rank(dims) {
        for (int d = 0; d < dims; d++)
            shape[d] = Index(target.shape[d]), to[d] = target.strides[d],
            from[d] = source.strides[d];
    }

    __device__ void locate(Index flat, int64_t &to_at, int64_t &from_at) const {
        to_at = from_at = 0;
#pragma unroll
        for (int d = AVK_MAX_RANK - 1; d >= 0; d--) {
            if (d >= rank) continue;
            const Index index = d ? divmod(flat, shape[d]) : flat;
            to_at += index * to[d], from_at += index * from[d];
        }
    }
};

template <typename Word, typename Index>
__global__ void __launch_bounds__(THREADS)
    copy_elements(Word *to, const Word *from, Dims<Index> dims, long long count) {
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t to_at, from_at;
        dims.locate(Index(item), to_at, from_at);
        to[to_at] = from ? from[from_at] : Word{};
    }
}

// Columns run along the target's fastest dimension, rows along the source's.
struct Plane {
    int64_t rows, columns, to_row, to_column, from_row, from_column;
    int64_t row_tiles, column_tiles;
    int row_bits, column_bits; // log2 of a tile's sides
};

template <typename Word>
__global__ void __launch_bounds__(THREADS)
    copy_tiles(Word *to, const Word *from, Dims<long long> outer, Plane p, long long tiles) {
    __shared__ Word tile[TILE + TILE / WARP];
    const auto padded = [](int at) { return at + at / WARP; };
    for (int64_t index = blockIdx.x; index < tiles; index += gridDim.x) {
        int64_t rest = index, to_at, from_at;
        const int64_t column0 = divmod(rest, p.column_tiles) << p.column_bits;
        const int64_t row0 = divmod(rest, p.row_tiles) << p.row_bits;
        outer.locate(rest, to_at, from_at);
#pragma unroll
        for (int i = threadIdx.x; i < TILE; i += THREADS) {
            const int64_t row = row0 + (i & ((1 << p.row_bits) - 1)),
                          column = column0 + (i >> p.row_bits);
            if (row < p.rows && column < p.columns)
                tile[padded(i)] = from[from_at + row * p.from_row + column * p.from_column];
        }
        __syncthreads();
#pragma unroll
        for (int i = threadIdx.x; i < TILE; i += THREADS) {
            const int r = i >> p.column_bits, c = i & ((1 << p.column_bits) - 1);
            if (row0 + r < p.rows && column0 + c < p.columns)
                to[to_at + (row0 + r) * p.to_row + (column0 + c) * p.to_column] =
                    tile[padded((c << p.row_bits) + r)];
        }
        __syncthreads();
    }
}

int bits_for(int64_t size) {
    int bits = 0;
    while ((int64_t(1) << bits) < size) bits++;
    return bits;
}

template <typename Word>
avk_status copy_turning(const avk_call *call, avk_tensor to, avk_tensor from, int fastest) {
    const int row = to.rank - 2, column = to.rank - 1, tile_bits = bits_for(TILE);
    avk_move_dim(&to, fastest, row);
    avk_move_dim(&from, fastest, row);
    Plane p{to.shape[row],      to.shape[column],  to.strides[row],
            to.strides[column], from.strides[row], from.strides[column]};
    // Square, unless a short side leaves the rest to the other.
    p.row_bits =
        int(avk_min(bits_for(p.rows), avk_max(tile_bits / 2, tile_bits - bits_for(p.columns))));
    p.column_bits = tile_bits - p.row_bits;
    p.row_tiles = avk_ceil_div(p.rows, int64_t(1) << p.row_bits);
    p.column_tiles = avk_ceil_div(p.columns, int64_t(1) << p.column_bits);
    const int64_t tiles =
        avk_element_count(&to) / (p.rows * p.columns) * p.row_tiles * p.column_tiles;
    return launch(call, copy_tiles<Word>,
                  {.grid = unsigned(avk_min(tiles, MAX_GRID_X)), .block = THREADS},
                  static_cast<Word *>(to.data), static_cast<const Word *>(from.data),
                  Dims<long long>(to, from, row), p, tiles);
}

template <typename Word>
avk_status copy_words(const avk_call *call, const avk_tensor &to, const avk_tensor &from) {
    int fastest = to.rank - 1;
    for (int d = 0; d < to.rank - 1; d++)
        if (from.strides[d] && from.strides[d] < from.strides[fastest]) fastest = d;
    if (fastest < to.rank - 1) return copy_turning<Word>(call, to, from, fastest);
    const int64_t count = avk_element_count(&to);
    const auto go = [&](auto index) {
        using Index = decltype(index);
        return launch(call, copy_elements<Word, Index>, for_items(avk_ceil_div(count, 4), THREADS),
                      static_cast<Word *>(to.data), static_cast<const Word *>(from.data),
                      Dims<Index>(to, from, to.rank), count);
    };
    return count <= UINT32_MAX ? go(uint32_t{}) : go(0LL);
}

} // namespace avk::copy

avk_status avk_cuda_copy(const avk_call *call, const avk_tensor *target, const avk_tensor *source) {
    avk_tensor to = *target, from = source ? *source : *target;
    if (!source) from.data = nullptr;
    avk_tensor *both[] = {&to, &from};
    avk_merge_dims(both, 2, -1);
    if (avk_is_dense(&to) && avk_is_dense(&from))
        return avk_cuda_copy_bytes(call, to.data, from.data, size_t(avk_dense_bytes(&to)));
    const size_t size = avk_dtype_size(avk_dtype(to.dtype));
    return size == 2   ? avk::copy::copy_words<uint16_t>(call, to, from)
           : size == 4 ? avk::copy::copy_words<uint32_t>(call, to, from)
                       : avk::copy::copy_words<unsigned long long>(call, to, from);
}
