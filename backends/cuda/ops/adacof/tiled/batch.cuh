// A few taps of each of a warp's 32 pixels, on their way from memory to their lanes.
//
// In planes, a lane loads its own. Where the taps are channels last, 8 lanes load 8 taps of one
// pixel at a time, and shuffles turn those 8 x 8 values around.
#pragma once

#include "backends/cuda/device/strided_planes.cuh"

namespace avk::adacof::tiled {

// A lane's pixel. One beyond the image has the last column, and stores nothing.
struct Pixel {
    unsigned n;
    int y, x;
    int room; // the columns from the warp's first on

    __device__ bool exists() const { return int(threadIdx.x % WARP) < room; }
};

template <typename T, bool TURNED>
struct Batch {
    static constexpr int SIZE = TURNED ? 8 : 5;
    float at[SIZE];

    // Taps past the last repeat it.
    __device__ void load(const StridedPlanes<T> &from, const Pixel &pixel, int first, int taps) {
        if constexpr (TURNED) {
            const T *start = from.at(pixel.n, min(first + member(), taps - 1), pixel.y,
                                     (pixel.x & -WARP) + leader());
#pragma unroll
            for (int k = 0; k < SIZE; k++, start = advance(start, 1, from.column_bytes))
                at[k] = leader() + k < pixel.room ? *start : T{};
        } else {
            const T *start = from.at(pixel.n, 0, pixel.y, pixel.x);
#pragma unroll
            for (int k = 0; k < SIZE; k++)
                at[k] = *advance(start, min(first + k, taps - 1), from.plane_bytes);
        }
    }

    // It follows the loads of all tensors, which are then under way together.
    __device__ void turn() {
#pragma unroll
        for (int distance = 1; TURNED && distance < SIZE; distance *= 2)
#pragma unroll
            for (int k = 0; k < SIZE; k++) {
                if (k & distance) continue;
                const bool is_upper = threadIdx.x & distance;
                float &low = at[k], &high = at[(k + distance) % SIZE];
                const float got = __shfl_xor_sync(ALL_LANES, is_upper ? low : high, distance);
                low = is_upper ? got : low, high = is_upper ? high : got;
            }
    }

  private:
    __device__ static int member() { return threadIdx.x % SIZE; }
    __device__ static int leader() { return threadIdx.x % WARP - member(); }
};

} // namespace avk::adacof::tiled
