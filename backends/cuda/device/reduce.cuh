// Sums across threads, always in the same order.
#pragma once

#include "backends/cuda/device/launch.cuh"

namespace avk {

// A kernel that finishes many sums gives each a power of two of neighbouring threads.
constexpr int REDUCE_THREADS = 256; // in a block, and so the most for one sum
constexpr int TERMS_AT_ONCE = 8;    // that a thread fetches before it adds them

// For its launch bounds. Left to choose, the compiler saves registers by fetching the terms in
// turn, and the time of such a kernel is all latency.
constexpr int REDUCE_BLOCKS_PER_SM = 4;

// The fewest threads that are one for each of `count`, or else a whole block.
inline int threads_for(int64_t count) {
    int threads = 1;
    while (threads < REDUCE_THREADS && threads < count) threads *= 2;
    return threads;
}

// The fewest threads that fetch all the terms at once.
inline int threads_to_add(int64_t terms) {
    return threads_for(avk_ceil_div(terms, TERMS_AT_ONCE));
}

inline Launch for_sums(int64_t sums, int threads_per_sum) {
    return {.grid = unsigned(avk_ceil_div(sums, REDUCE_THREADS / threads_per_sum)),
            .block = REDUCE_THREADS,
            .awaits_previous = true};
}

// The index of the sum that this thread works on.
__device__ __forceinline__ int64_t sum_index(int threads_per_sum) {
    return int64_t(blockIdx.x) * (REDUCE_THREADS / threads_per_sum) + threadIdx.x / threads_per_sum;
}

// Gives every thread the sum over its neighbours, within a warp.
template <typename Pair>
__device__ __forceinline__ Pair warp_sum(Pair value, int threads_per_sum = WARP) {
    for (int distance = threads_per_sum / 2; distance > 0; distance /= 2) {
        value.x += __shfl_xor_sync(ALL_LANES, value.x, distance);
        value.y += __shfl_xor_sync(ALL_LANES, value.y, distance);
    }
    return value;
}

// Gives each sum's first thread term(0) + ... + term(count - 1). The whole block calls it, once.
template <typename Term>
__device__ __forceinline__ double2 segmented_sum(int threads_per_sum, int64_t count,
                                                 const Term &term) {
    __shared__ double2 of_warp[REDUCE_THREADS / WARP];
    double2 sum{};
    for (int64_t start = threadIdx.x & (threads_per_sum - 1); start < count;
         start += threads_per_sum * TERMS_AT_ONCE) {
        decltype(term(0)) terms[TERMS_AT_ONCE] = {};
#pragma unroll
        for (int i = 0; i < TERMS_AT_ONCE; i++)
            if (start + i * threads_per_sum < count) terms[i] = term(start + i * threads_per_sum);
#pragma unroll
        for (const auto &value : terms) sum.x += value.x, sum.y += value.y;
    }
    sum = warp_sum(sum, min(threads_per_sum, WARP));
    if (threads_per_sum <= WARP) return sum;
    const unsigned warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    if (lane == 0) of_warp[warp] = sum;
    __syncthreads();
    return warp_sum(of_warp[(warp + lane) % (REDUCE_THREADS / WARP)], threads_per_sum / WARP);
}

} // namespace avk
