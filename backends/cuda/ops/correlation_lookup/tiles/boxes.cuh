// A tile of 4 x 8 queries, one a lane in every warp, and the boxes around their windows.
//
// Where the flow is smooth the windows overlap, and one box holds them all. At the edge of a moving
// object there are two or three, and for scattered positions up to one a query.
#pragma once

#include "backends/cuda/ops/correlation_lookup/problem.cuh"

namespace avk::correlation_lookup {

constexpr int QUERIES = WARP, TILE_WIDTH = 8;

template <typename T>
struct Tiled : Lookup<Images<const T>, float> {
    PixelTiles tiles;

    template <typename Desc>
    Tiled(const Desc &op, const avk_tensor &windows)
        : Lookup<Images<const T>, float>(op, windows), tiles(op.one, QUERIES, TILE_WIDTH) {}
};

template <typename Desc>
bool fits_tiles(const Desc &op, const avk_tensor &windows) {
    bool fits =
        fits_images({&op.one, &windows}) && PixelTiles(op.one, QUERIES, TILE_WIDTH).fit_grid();
    for (const avk_tensor &level : op.levels) fits = fits && fits_images({&level});
    return fits;
}

// The kernels take features channels last, and these as they are.
inline constexpr avk_operand_layout NOT_FEATURES[] = {{"coords", AVK_ANY_STRIDES},
                                                      {"output", AVK_ANY_STRIDES},
                                                      {"grad_output", AVK_ANY_STRIDES},
                                                      {"grad_coords", AVK_ANY_STRIDES},
                                                      {}};

struct Query : PixelCoord {
    float centre_x = NAN, centre_y = NAN;

    template <typename T>
    __device__ explicit Query(const Tiled<T> &p) : PixelCoord(p.tiles.locate(threadIdx.x % WARP)) {
        if (exists) centre_x = p.coords(n, 0, y, x), centre_y = p.coords(n, 1, y, x);
    }
    __device__ Window<float> window(int level, int side) const {
        return {centre_x, centre_y, level, side};
    }
};

__device__ __forceinline__ int warp_min(int value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(ALL_LANES, value);
#else
    for (int distance = 1; distance < WARP; distance *= 2)
        value = min(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
#endif
}

struct Box {
    unsigned members; // a bit for each query
    int top, left, width, pixels;

    __device__ bool has_lane() const { return members >> threadIdx.x % WARP & 1; }

    // The row and the column of a pixel, which is one of a few thousand at most.
    __device__ int2 place(int pixel) const {
        const int row = int(__fdividef(float(pixel) + 0.5f, float(width)));
        return {left + pixel - row * width, top + row};
    }
};

// Calls body(box) for each box, in every lane.
template <typename Body>
__device__ __forceinline__ void for_each_box(const Window<float> &w, const Size &size, int side,
                                             const Body &body) {
    constexpr int NEAR_X = 14, NEAR_Y = 10; // how far from the first a member's window may start
    for (unsigned waiting = __ballot_sync(ALL_LANES, w.meets(size, side)); waiting;) {
        const int leader = __ffs(int(waiting)) - 1;
        const int right_of = w.left - __shfl_sync(ALL_LANES, w.left, leader),
                  below = w.top - __shfl_sync(ALL_LANES, w.top, leader);
        Box box{waiting &
                __ballot_sync(ALL_LANES, abs(right_of) <= NEAR_X && abs(below) <= NEAR_Y)};
        const auto least = [&](int value) { return warp_min(box.has_lane() ? value : INT32_MAX); };
        box.top = max(least(w.top), 0), box.left = max(least(w.left), 0);
        box.width = min(side + 1 - least(-w.left), size.width) - box.left;
        box.pixels = box.width * (min(side + 1 - least(-w.top), size.height) - box.top);
        waiting &= ~box.members;
        body(box);
    }
}

} // namespace avk::correlation_lookup
