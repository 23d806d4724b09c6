// Sums across threads, always in the same order.
#pragma once

#include "backends/cuda/launch.cuh"

namespace avk {

// A kernel that finishes many sums gives each to a team: a power of two of neighbouring threads.
constexpr int TEAM_THREADS = 256; // in a block, and so in the largest team
constexpr int TERMS_AT_ONCE = 8;  // that a thread fetches before it adds them

// For its launch bounds. Left to choose, the compiler saves registers by fetching the terms in
// turn, and the time of such a kernel is all latency.
constexpr int TEAM_BLOCKS = 4;

// The smallest team that has a thread for each of `count`, or else the largest.
inline int team_for(int64_t count) {
    int team = 1;
    while (team < TEAM_THREADS && team < count) team *= 2;
    return team;
}

// The smallest team that fetches all its terms at once.
inline int team_to_add(int64_t terms) {
    return team_for(avk_ceil_div(terms, TERMS_AT_ONCE));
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
    for (int64_t start = threadIdx.x & (team - 1); start < count; start += team * TERMS_AT_ONCE) {
        decltype(term(0)) terms[TERMS_AT_ONCE] = {};
#pragma unroll
        for (int i = 0; i < TERMS_AT_ONCE; i++)
            if (start + i * team < count) terms[i] = term(start + i * team);
#pragma unroll
        for (const auto &value : terms) sum.x += value.x, sum.y += value.y;
    }
    sum = warp_sum(sum, min(team, WARP));
    if (team <= WARP) return sum;
    const unsigned warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    if (lane == 0) of_warp[warp] = sum;
    __syncthreads();
    return warp_sum(of_warp[(warp + lane) % (TEAM_THREADS / WARP)], team / WARP);
}

} // namespace avk
