// Gathers what lands on each output pixel, from the index.
//
// A block takes a tile of cells, a thread to each, and a range of channels. The thread walks its
// list, reading each source once and keeping sums for the cell's four corners. Corners then meet:
// across by a shuffle, down through shared memory. The tile's first row and column only give, so
// neighbouring tiles overlap by one cell.
#pragma once

#include "backends/cuda/ops/softsplat.cuh"

#ifndef X_ROWS
#define X_ROWS 8
#endif
#ifndef X_MANY
#define X_MANY 8
#endif
#ifndef X_FILL
#define X_FILL 16
#endif

namespace avk::splat {

constexpr int CELL_ROWS = X_ROWS, GATHER_THREADS = CELL_ROWS * WARP;
constexpr int PIXELS_ACROSS = WARP - 1, PIXELS_DOWN = CELL_ROWS - 1;

// The channels that one walk of a list serves.
constexpr int FEW_CHANNELS = 4, MANY_CHANNELS = X_MANY;

// Small images split their channels into ranges, to fill the device.
template <typename Real>
struct Tiling {
    unsigned across, down, ranges;
    Word<Real> range_channels;

    Tiling(const avk_call *call, const Index<Real> &index)
        : across(unsigned(avk_ceil_div(index.width, PIXELS_ACROSS))),
          down(unsigned(avk_ceil_div(index.height, PIXELS_DOWN))) {
        constexpr int BLOCKS_PER_MULTIPROCESSOR = X_FILL;
        const int64_t wanted =
            avk_ceil_div(BLOCKS_PER_MULTIPROCESSOR * device_of(call).multiprocessors,
                         index.batch * across * down);
        const int64_t channels = avk_max(index.channels, 1);
        range_channels = X_FILL > 999 ? MANY_CHANNELS
                                      : avk_round_up(avk_ceil_div(channels, wanted), MANY_CHANNELS);
        ranges = unsigned(avk_ceil_div(channels, range_channels));
    }

    Launch launch(int64_t batch) const {
        return {unsigned(batch * across * down * ranges), {WARP, CELL_ROWS}, 0, true};
    }
};

// The thread's cell, and the output pixel at its first corner.
template <typename Real>
struct Seat {
    unsigned n, range;
    int y, x;
    bool has_cell, has_pixel;

    __device__ Seat(const Index<Real> &index, const Tiling<Real> &tiling) : n(blockIdx.x) {
        range = tiling.ranges > 1 ? peel(n, tiling.ranges) : 0;
        x = peel(n, tiling.across) * PIXELS_ACROSS + threadIdx.x - 1;
        y = peel(n, tiling.down) * PIXELS_DOWN + threadIdx.y - 1;
        has_cell = y < index.height && x < index.width;
        has_pixel = has_cell && threadIdx.x > 0 && threadIdx.y > 0;
    }
};

// Calls use(first, count, output, divisor) for each group of up to GROUP channels in the block's
// range, at least once, in the threads that have a pixel. `output` is divided already.
template <int GROUP, typename Real, typename Tensor, typename Use>
__device__ __forceinline__ void gather(const Index<Real> &index, const Tiling<Real> &tiling,
                                       const Seat<Real> &seat, const Tensor &input,
                                       const Use &use) {
    constexpr int WEIGHT = GROUP; // the weight is summed as one more channel
    __shared__ Real from_above[GROUP + 1][CELL_ROWS][WARP];
    const Word<Real> at = index.cell_at(seat.n, seat.y + 1, seat.x + 1);
    const Cell<Real> cell = seat.has_cell ? index.cells[at] : Cell<Real>{};
    Word<Real> first = seat.range * tiling.range_channels;
    const Word<Real> end = min(first + tiling.range_channels, index.channels);
    for (;;) {
        const int count = int(min(end - first, Word<Real>(GROUP)));
        Corners<Real> sums[GROUP + 1] = {};
        if (cell.count > LONGEST_LIST) {
            const Corners<Real> *record = index.sums + index.record(index.crowd_of[at]);
#pragma unroll
            for (int c = 0; c < GROUP; c++)
                if (c < count) sums[c] = (record + first)[c];
            sums[WEIGHT] = record[index.channels];
        } else {
            Word<Real> name = cell.first;
#pragma unroll 1
            for (int left = int(cell.count); left > 0; left--) {
                const Node<Real> node = index.node(seat.n, name);
                const auto pixel =
                    input.pixel(seat.n, first, index.row_of(name), index.column_of(name));
                Real values[GROUP + 1];
#pragma unroll
                for (int c = 0; c < GROUP; c++) values[c] = c < count ? pixel[c] : 0;
                values[WEIGHT] = 1;
                const Corners<Real> shares = node.source.weighted_shares();
#pragma unroll
                for (int c = 0; c <= GROUP; c++)
#pragma unroll
                    for (int k = 0; k < CORNERS; k++)
                        sums[c].at[k] = fma(shares.at[k], values[c], sums[c].at[k]);
                name = node.next;
            }
        }

        Real output[GROUP + 1];
#pragma unroll
        for (int c = 0; c <= GROUP; c++) {
            output[c] = sums[c].at[0] + __shfl_up_sync(ALL_LANES, sums[c].at[1], 1);
            from_above[c][threadIdx.y][threadIdx.x] =
                sums[c].at[2] + __shfl_up_sync(ALL_LANES, sums[c].at[3], 1);
        }
        __syncthreads();
        if (seat.has_pixel) {
#pragma unroll
            for (int c = 0; c <= GROUP; c++)
                output[c] += from_above[c][threadIdx.y - 1][threadIdx.x];
            const Divisor<Real> divisor(index, output[WEIGHT]);
            // A tiny divisor is scaled up first, or its reciprocal would overflow.
            const Real boost = fabs(divisor.value) < Real(0x1p-64) ? Real(0x1p64) : 1;
            const Real reciprocal = 1 / (divisor.value * boost);
#pragma unroll
            for (int c = 0; c < GROUP; c++) output[c] = output[c] * boost * reciprocal;
            use(first, count, output, divisor);
        }
        if ((GROUP == FEW_CHANNELS && MANY_CHANNELS != FEW_CHANNELS) || X_FILL > 999 ||
            (first += GROUP) >= end)
            return;
        __syncthreads();
    }
}

} // namespace avk::splat
