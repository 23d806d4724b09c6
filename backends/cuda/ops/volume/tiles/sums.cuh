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

template <int WIDTH, typename T>
__device__ void store_by_run(const Forward<Planes<T>> &p, const Tile &tile, int warp_row,
                             const Sums &sums) {
    const ThreadCoord<WIDTH> coord;
    const int y = tile.top + coord.y, x = tile.left + coord.x;
    if (!p.holds(y, x)) return;
    T *to = p.output.at(tile.n, offset_row(warp_row, coord.y) * SIDE, y, x);
#pragma unroll
    for (int dx = 0; dx < SIDE; dx++)
        Words<T, RUN, Reuse::NONE>::store(advance(to, dx, p.output.plane_bytes), sums[dx]);
}

} // namespace avk::volume
