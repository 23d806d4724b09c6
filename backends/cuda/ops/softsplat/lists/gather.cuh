// Gathers what lands on each output pixel, from the index.
//
// Block:  a tile of 8 x 32 cells in up to 8 channels. Its first row and column only give, so
//         neighbouring tiles overlap by one cell.
// Warp:   a row of the tile.
// Thread: a cell. It walks the list, reading each source once, with sums for the four corners.
// Shared: [channel, then the weight][row][column], what the row above gives to each pixel.
//
// Corners meet across by a shuffle, and down through shared memory.
#pragma once

#include "backends/cuda/ops/softsplat/lists/index.cuh"

namespace avk::softsplat::lists {

constexpr int CELL_ROWS = 8, GATHER_THREADS = CELL_ROWS * WARP;
constexpr int PIXELS_ACROSS = WARP - 1, PIXELS_DOWN = CELL_ROWS - 1;

// The channels that one walk of a list serves.
constexpr int FEW_CHANNELS = 4, MANY_CHANNELS = 8;

// The blocks that a multiprocessor should hold, which limits their registers. sm_75 has room for 4.
template <typename Real>
constexpr int gathering_blocks([[maybe_unused]] int group) {
    if (sizeof(Real) > sizeof(float)) return 1;
#if __CUDA_ARCH__ >= 800
    if (group == FEW_CHANNELS) return 5;
#endif
    return 4;
}

// The grid runs over groups of channels, then tiles, then the batch.
struct Tiling {
    FastDivmod groups, across, down;

    template <typename Real>
    explicit Tiling(const Index<Real> &index)
        : groups(avk_ceil_div(avk_max(index.channels, 1), MANY_CHANNELS)),
          across(avk_ceil_div(index.width, PIXELS_ACROSS)),
          down(avk_ceil_div(index.height, PIXELS_DOWN)) {}

    Launch launch(int64_t batch) const {
        return {.grid = unsigned(batch * groups.value * across.value * down.value),
                .block = {WARP, CELL_ROWS},
                .awaits_previous = true};
    }
};

// Whether the grids can be launched. Only billions of tiny images or channels make too many blocks.
inline bool fits_grids(const avk_tensor &input) {
    const int64_t *shape = input.shape;
    const int64_t rows = avk_max(shape[2], avk_ceil_div(shape[1], MANY_CHANNELS) *
                                               avk_ceil_div(shape[2], PIXELS_DOWN));
    return shape[0] * rows * avk_ceil_div(shape[3], PIXELS_ACROSS) <= MAX_GRID_X;
}

// The thread's channels and cell, and the output pixel at the cell's first corner.
template <typename Real>
struct ThreadCoord {
    unsigned n, group;
    Word<Real> first;
    int count, y, x;
    bool has_cell, has_pixel;

    __device__ ThreadCoord(const Index<Real> &index, const Tiling &tiling) : n(blockIdx.x) {
        group = tiling.groups.divmod(n);
        first = Word<Real>(group) * MANY_CHANNELS;
        count = int(min(index.channels - first, Word<Real>(MANY_CHANNELS)));
        x = tiling.across.divmod(n) * PIXELS_ACROSS + threadIdx.x - 1;
        y = tiling.down.divmod(n) * PIXELS_DOWN + threadIdx.y - 1;
        has_cell = y < index.height && x < index.width;
        has_pixel = has_cell && threadIdx.x > 0 && threadIdx.y > 0;
    }
};

// Adds what lands in the thread's cell to each corner's sums: GROUP channels, then the weight.
template <int GROUP, typename Real, typename Tensor>
__device__ __forceinline__ void sum_cell(const Index<Real> &index, const ThreadCoord<Real> &coord,
                                         const Tensor &input, Corners<Real> (&sums)[GROUP + 1]) {
    const Word<Real> at = index.cell_at(coord.n, coord.y + 1, coord.x + 1);
    const Cell<Real> cell = index.cells[at];
    if (cell.count > LONGEST_LIST) {
        const Corners<Real> *record = index.sums + index.record(index.record_of[at]);
#pragma unroll
        for (int c = 0; c < GROUP; c++)
            if (c < coord.count) sums[c] = (record + coord.first)[c];
        sums[GROUP] = record[index.channels];
        return;
    }
    Node<Real> node;
    Real values[GROUP + 1];
    const auto load = [&](Word<Real> name) {
        node = index.node(coord.n, name);
        auto pixel = input.pixel(coord.n, coord.first, index.row_of(name), index.column_of(name));
#pragma unroll
        for (int c = 0; c <= GROUP; c++, pixel.step())
            values[c] = c < GROUP && c < coord.count ? pixel[0] : 1;
    };
    // The loads end an iteration. Were they to start one, some would wait for the node's.
    if (cell.count > 0) load(cell.first);
#pragma unroll 1
    for (int left = int(cell.count); left > 0; left--) {
        const Corners<Real> shares = node.source.weighted_shares();
#pragma unroll
        for (int c = 0; c <= GROUP; c++)
#pragma unroll
            for (int k = 0; k < CORNERS; k++)
                sums[c].at[k] = fma(shares.at[k], values[c], sums[c].at[k]);
        if (left == 1) break;
        load(node.next);
    }
}

// Finds the output, divided already, and the divisor, in the threads that have a pixel. The whole
// block calls it.
template <int GROUP, typename Real, typename Tensor>
__device__ __forceinline__ Divisor<Real> gather(const Index<Real> &index,
                                                const ThreadCoord<Real> &coord, const Tensor &input,
                                                Real (&output)[GROUP]) {
    __shared__ Real from_above[GROUP + 1][1 + CELL_ROWS][WARP];
    Corners<Real> sums[GROUP + 1] = {};
    if (coord.has_cell) sum_cell<GROUP>(index, coord, input, sums);

    Real totals[GROUP + 1];
#pragma unroll
    for (int c = 0; c <= GROUP; c++) {
        totals[c] = sums[c].at[0] + __shfl_up_sync(ALL_LANES, sums[c].at[1], 1);
        from_above[c][threadIdx.y + 1][threadIdx.x] =
            sums[c].at[2] + __shfl_up_sync(ALL_LANES, sums[c].at[3], 1);
    }
    __syncthreads();
#pragma unroll
    for (int c = 0; c <= GROUP; c++)
        if (coord.has_pixel) totals[c] += from_above[c][threadIdx.y][threadIdx.x];
    const Divisor<Real> divisor(index, totals[GROUP]);
#pragma unroll
    for (int c = 0; c < GROUP; c++) output[c] = divisor.divide(totals[c]);
    return divisor;
}

} // namespace avk::softsplat::lists
