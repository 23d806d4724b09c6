// Sums across threads, always in the same order.
#pragma once

#include "backends/cuda/launch.cuh"

namespace avk {

// A kernel that finishes many sums gives each to a team: a power of two of neighbouring threads.
constexpr int TEAM_THREADS = 256; // in a block, and so in the largest team

// A team for `terms` terms, whose threads then wait for one round of loads where that can be.
inline int team_for(int64_t terms) {
    constexpr int TERMS_EACH = 4;
    int team = 1;
    while (team < TEAM_THREADS && team * TERMS_EACH < terms) team *= 2;
    return team;
}

inline Launch for_teams(int64_t sums, int team) {
    return {unsigned(avk_ceil_div(sums, TEAM_THREADS / team)), TEAM_THREADS, 0, true};
}

// The index of the sum that this thread's team has.
__device__ __forceinline__ int64_t team_index(int team) {
    return int64_t(blockIdx.x) * (TEAM_THREADS / team) + threadIdx.x / team;
}

// Gives every thread the sum over its team, for a team within a warp.
template <typename Pair>
__device__ __forceinline__ Pair warp_sum(Pair value, int team = WARP) {
    for (int distance = team / 2; distance > 0; distance /= 2) {
        value.x += __shfl_xor_sync(ALL_LANES, value.x, distance);
        value.y += __shfl_xor_sync(ALL_LANES, value.y, distance);
    }
    return value;
}

// Gives each team's first thread the sum of term(0) to term(count - 1). The whole block calls it,
// once.
template <typename Term>
__device__ __forceinline__ double2 team_sum(int team, int64_t count, const Term &term) {
    __shared__ double2 of_warp[TEAM_THREADS / WARP];
    double2 sum{};
#pragma unroll 8
    for (int64_t i = threadIdx.x % team; i < count; i += team) {
        const auto value = term(i);
        sum.x += value.x, sum.y += value.y;
    }
    sum = warp_sum(sum, min(team, WARP));
    if (team <= WARP) return sum;
    const int warp = threadIdx.x / WARP;
    if (threadIdx.x % WARP == 0) of_warp[warp] = sum;
    __syncthreads();
    if (threadIdx.x % team == 0)
        for (int i = warp + 1; i < warp + team / WARP; i++)
            sum.x += of_warp[i].x, sum.y += of_warp[i].y;
    return sum;
}

} // namespace avk
