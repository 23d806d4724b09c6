// A forward kernel's sums for one run and one row of offsets, on the tile of tiles/tile.cuh.
#pragma once

#include "backends/cuda/ops/volume/tiles/tile.cuh"

namespace avk::volume {

using Sums = float[SIDE][RUN];

template <typename Op>
__device__ __forceinline__ void add_channel(Sums &sums, const float *centre, const float *window) {
    const Run one = load_pack<RUN>(centre);
    const auto two = load_pack<REACH>(window);
#pragma unroll
    for (int k = 0; k < REACH; k++)
#pragma unroll
        for (int i = 0; i < RUN; i++)
            if (const int dx = k - i; dx >= 0 && dx < SIDE)
                sums[dx][i] = Op::add(sums[dx][i], one.at[i], two.at[k]);
}

__device__ __forceinline__ void scale_sums(Sums &sums, float scale) {
#pragma unroll
    for (auto &run : sums)
#pragma unroll
        for (float &sum : run) sum *= scale;
}

// The kernels also serve radius 3, and store only the offsets within it.
template <typename Desc>
bool fits_forward(const avk_call *call, const Desc &op) {
    return dilation_of(op) == 1 && op.output.shape[1] >= (SIDE - 2) * (SIDE - 2) &&
           fits_tiles(call, op.output, {&op.one, &op.two});
}

// The output's plane for a row and a column of the tile's offsets; negative if it has none.
__device__ __forceinline__ int plane_of(const Extent &e, int row, int dx) {
    const unsigned side = e.side, margin = (SIDE - side) / 2, i = row - margin, j = dx - margin;
    return i < side && j < side ? int(i * side + j) : -1;
}

template <int WIDTH, typename T>
__device__ void store_by_run(const Forward<Planes<T>> &p, const Tile &tile, int warp_row,
                             const Sums &sums) {
    const ThreadCoord<WIDTH> coord;
    const int y = tile.top + coord.y, x = tile.left + coord.x;
    const int middle = plane_of(p, offset_row(warp_row, coord.y), RADIUS);
    if (!p.holds(y, x) || middle < 0) return;
    T *to = p.output.at(tile.n, 0, y, x);
#pragma unroll
    for (int dx = 0; dx < SIDE; dx++)
        if (dx % (SIDE - 1) || p.side == SIDE)
            Words<T, RUN, Reuse::NONE>::store(
                advance(to, middle + dx - RADIUS, p.output.plane_bytes), sums[dx]);
}

} // namespace avk::volume
