// What the kernels for any radius share.
//
// A thread has a column of a few pixels. For one dx, a column of the other image that is 8 taller
// pairs each of them with 9 values of dy. Neighbouring lanes take neighbouring columns, so loads
// and stores coalesce at any alignment with no staging. A block's warps all have the same columns,
// and each adds up a part of the terms.
#pragma once

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/ops/volume/problem.cuh"

namespace avk::volume {

constexpr int OFFSETS = 9; // in a band, the values of dy that a thread takes at once

// A bit for each of the `count` pixels from (top, x) down that is in the image.
__device__ __forceinline__ unsigned rows_inside(const Extent &e, int top, int x, int count) {
    const int first = min(max(-top, 0), count), end = max(min(e.height - top, count), first);
    return unsigned(x) < unsigned(e.width) ? (1u << end) - (1u << first) : 0;
}

// The rows whose bits are not set are zeros.
template <typename T, int COUNT>
__device__ __forceinline__ void load_column(T (&to)[COUNT], const T *from, unsigned row_bytes,
                                            unsigned wanted) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) to[i] = wanted >> i & 1 ? *advance(from, i, row_bytes) : T{};
}

// Where a thread's columns of results go.
template <typename T>
struct Target {
    const Planes<T> &result;
    T *first;
    int planes, planes_apart;
    unsigned rows; // a bit for each
};

template <int PLANES, int PIXELS>
constexpr size_t PARTIAL_BYTES = sizeof(float[PLANES][PIXELS][WARP]);

// Adds up the warps' partial sums in shared memory, and stores them.
template <typename T, int PLANES, int PIXELS>
__device__ __forceinline__ void store_columns(const float (&partial)[PLANES][PIXELS], float scale,
                                              const Target<T> &to) {
    constexpr int SUMS = PLANES * PIXELS;
    extern __shared__ float partials[];
#pragma unroll
    for (int k = 0; k < SUMS; k++)
        partials[(threadIdx.y * SUMS + k) * WARP + threadIdx.x] = partial[k / PIXELS][k % PIXELS];
    __syncthreads();
#pragma unroll 4
    for (unsigned k = threadIdx.y; k < to.planes * PIXELS; k += blockDim.y) {
        float sum = 0;
#pragma unroll 4
        for (unsigned warp = 0; warp < blockDim.y; warp++)
            sum += partials[(warp * SUMS + k) * WARP + threadIdx.x];
        T *column = advance(to.first, k / PIXELS * to.planes_apart, to.result.plane_bytes);
        if (to.rows >> k % PIXELS & 1)
            *advance(column, k % PIXELS, to.result.row_bytes) = T(sum * scale);
    }
}

} // namespace avk::volume
