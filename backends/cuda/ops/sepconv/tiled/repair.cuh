// Computing tiles again that the tensor-core kernels have given up on (mma/split.cuh).
//
// Those mark a piece of a result by a NaN in its first element, so that no workspace is needed. A
// launch follows in which each block looks at the marks of a few tiles, and usually ends there.
#pragma once

#include "backends/cuda/ops/sepconv/tiled/mainloop.cuh"

namespace avk::sepconv::tiled {

constexpr int WATCHED = 8; // the most tiles that a block looks at

inline Launch repair_launch(const avk_call *call, Launch each_tile, int resident_blocks) {
    const int64_t tiles = each_tile.grid.x,
                  places = device_of(call).multiprocessors * resident_blocks;
    each_tile.grid.x = unsigned(avk_max(avk_ceil_div(tiles, WATCHED), avk_min(tiles, places)));
    return each_tile;
}

// Calls body(tile) for the tiles in which is_marked(tile) holds for any lane of a warp.
template <int THREADS, typename IsMarked, typename Body>
__device__ __forceinline__ void for_each_marked(const Grid &grid, const IsMarked &is_marked,
                                                const Body &body) {
    constexpr int WARPS = THREADS / WARP, EACH = WATCHED / WARPS;
    __shared__ bool marked[WATCHED];
    const auto index = [](unsigned k) { return blockIdx.x + k * gridDim.x; };
    bool found[EACH];
    await_previous();
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const unsigned tile = index(i * WARPS + threadIdx.x / WARP);
        found[i] = is_marked(BlockCoord(grid, min(tile, unsigned(grid.blocks) - 1))) &
                   (tile < grid.blocks);
    }
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const bool any = __any_sync(ALL_LANES, found[i]);
        if (threadIdx.x % WARP == 0) marked[i * WARPS + threadIdx.x / WARP] = any;
    }
    __syncthreads();
#pragma unroll 1
    for (int k = 0; k < WATCHED; k++) {
        if (!marked[k]) continue;
        body(BlockCoord(grid, index(k)));
        __syncthreads();
    }
}

// For results of the pixels' size, whose pieces are MARKED_ROWS x MARKED_COLUMNS of a plane.
template <typename T>
__device__ __forceinline__ bool has_marked_piece(const StridedPlanes<T> &result, int plane,
                                                 const BlockCoord &tile, const Sizes &sizes) {
    constexpr int ACROSS = TILE / MARKED_COLUMNS, PIECES = ACROSS * TILE / MARKED_ROWS;
    bool found = false;
#pragma unroll
    for (int first = 0; first < PIECES; first += WARP) {
        const int piece = first + threadIdx.x % WARP;
        const int y = tile.top + piece / ACROSS * MARKED_ROWS;
        const int x = tile.left + piece % ACROSS * MARKED_COLUMNS;
        const bool inside = y < sizes.height && x < sizes.width;
        found |= isnan(float(inside ? *result.at(tile.n, plane, y, x) : T{}));
    }
    return found;
}

} // namespace avk::sepconv::tiled
