// Strided copies, which pack layouts that a kernel does not take.
//
// Where both sides run fastest along the same dimension, a thread moves each element. Otherwise (a
// channels-last frame, say) a block turns a tile over in shared memory, so that both sides move
// whole sectors.
#include <initializer_list>

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/planes.cuh"

namespace avk::copy {

constexpr int THREADS = 256, TILE = 4096; // elements

template <typename Index>
struct Dims {
    int rank;
    Index shape[AVK_MAX_RANK]{};
    int64_t to[AVK_MAX_RANK]{}, from[AVK_MAX_RANK]{};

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

// Columns run along the target's fastest dimension, and rows along the source's. Offsets within a
// tile have 32 bits.
struct Plane {
    int64_t rows, columns;
    unsigned to_row, to_column, from_row, from_column;
    int row_bits, column_bits; // log2 of a tile's sides
    FastDivmod row_tiles, column_tiles;
};

template <typename Word>
__global__ void __launch_bounds__(THREADS)
    copy_tiles(Word *to, const Word *from, Dims<unsigned> outer, Plane p) {
    constexpr int EACH = TILE / THREADS;
    __shared__ Word tile[TILE + TILE / WARP];
    const auto place = [&](unsigned r, unsigned c) {
        const unsigned at = (c << p.row_bits) + r;
        return at + (at >> max(p.row_bits, 5));
    };
    unsigned rest = blockIdx.x;
    const int64_t top = int64_t(p.row_tiles.divmod(rest)) << p.row_bits;
    const int64_t left = int64_t(p.column_tiles.divmod(rest)) << p.column_bits;
    const unsigned rows = min(p.rows - top, int64_t(TILE));
    const unsigned columns = min(p.columns - left, int64_t(TILE));
    int64_t to_at, from_at;
    outer.locate(rest, to_at, from_at);
    from += from_at + top * p.from_row + left * p.from_column;
    to += to_at + top * p.to_row + left * p.to_column;

    await_previous();
    Word held[EACH];
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        const unsigned i = k * THREADS + threadIdx.x, c = i >> p.row_bits,
                       r = i - (c << p.row_bits);
        held[k] = r < rows && c < columns ? *advance(from, r * p.from_row + c * p.from_column) : 0;
    }
#pragma unroll
    for (int k = 0; k < EACH; k++) tile[place(k * THREADS + threadIdx.x, 0)] = held[k];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        const unsigned i = k * THREADS + threadIdx.x, r = i >> p.column_bits;
        const unsigned c = i - (r << p.column_bits);
        if (r < rows && c < columns)
            *advance(to, r * p.to_row + c * p.to_column) = tile[place(r, c)];
    }
}

int bits_for(int64_t size) {
    int bits = 0;
    while ((int64_t(1) << bits) < size) bits++;
    return bits;
}

// The tiles for two tensors whose last two dimensions are the rows and the columns.
struct Tiling {
    int row_bits, column_bits;
    int64_t row_tiles, column_tiles, count;
    bool fits = true;

    Tiling(const avk_tensor &to, const avk_tensor &from) {
        const int row = to.rank - 2, column = to.rank - 1, tile_bits = bits_for(TILE);
        const int64_t rows = to.shape[row], columns = to.shape[column];
        // Square, unless a short side leaves the rest to the other.
        row_bits =
            int(avk_min(bits_for(rows), avk_max(tile_bits / 2, tile_bits - bits_for(columns))));
        column_bits = tile_bits - row_bits;
        row_tiles = avk_ceil_div(rows, 1 << row_bits);
        column_tiles = avk_ceil_div(columns, 1 << column_bits);
        count = avk_element_count(&to) / (rows * columns) * row_tiles * column_tiles;
        for (const avk_tensor *t : {&to, &from})
            fits = fits && count <= MAX_GRID_X &&
                   t->strides[row] <= INT32_MAX / avk_min(rows, 1 << row_bits) &&
                   t->strides[column] <= INT32_MAX / avk_min(columns, 1 << column_bits);
    }
};

template <typename Word>
avk_status copy_turning(const avk_call *call, const avk_tensor &to, const avk_tensor &from,
                        const Tiling &tiling) {
    const int row = to.rank - 2, column = to.rank - 1;
    const Plane p{.rows = to.shape[row],
                  .columns = to.shape[column],
                  .to_row = unsigned(to.strides[row]),
                  .to_column = unsigned(to.strides[column]),
                  .from_row = unsigned(from.strides[row]),
                  .from_column = unsigned(from.strides[column]),
                  .row_bits = tiling.row_bits,
                  .column_bits = tiling.column_bits,
                  .row_tiles = FastDivmod(tiling.row_tiles),
                  .column_tiles = FastDivmod(tiling.column_tiles)};
    return launch(call, copy_tiles<Word>,
                  {.grid = unsigned(tiling.count), .block = THREADS, .awaits_previous = true},
                  static_cast<Word *>(to.data), static_cast<const Word *>(from.data),
                  Dims<unsigned>(to, from, row), p);
}

template <typename Word>
avk_status copy_words(const avk_call *call, const avk_tensor &to, const avk_tensor &from) {
    int fastest = to.rank - 1;
    for (int d = 0; d < to.rank - 1; d++)
        if (from.strides[d] && from.strides[d] < from.strides[fastest]) fastest = d;
    if (fastest < to.rank - 1) {
        avk_tensor target = to, source = from;
        avk_move_dim(&target, fastest, to.rank - 2);
        avk_move_dim(&source, fastest, to.rank - 2);
        if (const Tiling tiling(target, source); tiling.fits)
            return copy_turning<Word>(call, target, source, tiling);
    }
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
