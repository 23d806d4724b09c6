// The product of tiles/dots.cuh by multiply-adds.
//
// Four neighbouring lanes share four pixels, and each takes a quarter of the channels for all 32
// queries. So a pixel is loaded once, and each quad of a query from shared memory feeds 16
// multiply-adds. At the end shuffles add up the quarters, and leave a lane with 8 queries.
#pragma once

#include "backends/cuda/ops/correlation_lookup/tiles/dots.cuh"

namespace avk::correlation_lookup {

struct FmaProduct {
    template <typename T>
    static constexpr int LEAST_OVERLAP = 3;
    static constexpr int BLOCKS = 2;
    static constexpr bool COMPILES = true;
    static constexpr int QUARTERS = 4, PIXELS = 4, OWN_QUERIES = QUERIES / QUARTERS;
    using Sums = float[QUERIES][PIXELS];

    __device__ static int quarter() { return threadIdx.x % QUARTERS; }
    __device__ static int query(int q) { return quarter() * OWN_QUERIES + q; }
    __device__ static int pixel(int i) { return 8 * i + threadIdx.x % WARP / QUARTERS; }
    __device__ static float dot(const Sums &sums, int q, int i) { return sums[q][i]; }

    // Lane i brings the offset of pixel i.
    template <typename T>
    __device__ static void add(Sums &sums, const Dots<T> &d, const T *level, unsigned offset) {
        if (d.staging.has_quads)
            add_quarter(sums, d, level, offset, true);
        else
            add_quarter(sums, d, level, offset, false);
        fold<2>(sums), fold<1>(sums);
    }

  private:
    template <typename T>
    __device__ __forceinline__ static void add_quarter(Sums &sums, const Dots<T> &d, const T *level,
                                                       unsigned offset, bool has_quads) {
        constexpr int STEP = QUARTERS * QUAD;
        const int channels = int(d.p.channels), own = quarter() * QUAD;
        const T *pixels[PIXELS];
        Words<T, QUAD> coming[PIXELS];
#pragma unroll
        for (int i = 0; i < PIXELS; i++) {
            pixels[i] = advance(level, __shfl_sync(ALL_LANES, offset, pixel(i)));
            coming[i] = load_quad(pixels[i], own, channels, has_quads);
        }
#pragma unroll 1
        for (int first = 0; first < channels; first += STEP) {
            float others[PIXELS][QUAD];
#pragma unroll
            for (int k = 0; k < PIXELS * QUAD; k++)
                others[k / QUAD][k % QUAD] = coming[k / QUAD][k % QUAD];
#pragma unroll
            for (int i = 0; i < PIXELS; i++)
                coming[i] = load_quad(pixels[i], first + STEP + own, channels, has_quads);
#pragma unroll
            for (int q = 0; q < QUERIES; q++) {
                const auto features = d.own_quad(q, first + own);
#pragma unroll
                for (int k = 0; k < QUAD * PIXELS; k++) {
                    float &sum = sums[q][k % PIXELS];
                    sum = fmaf(features.at[k / PIXELS], others[k % PIXELS][k / PIXELS], sum);
                }
            }
        }
    }

    // Of two lanes APART, the lower keeps the first half of the queries and the upper the second.
    template <int APART>
    __device__ static void fold(Sums &sums) {
        const bool is_upper = threadIdx.x & APART;
#pragma unroll
        for (int k = 0; k < APART * OWN_QUERIES * PIXELS; k++) {
            float &first = sums[k / PIXELS][k % PIXELS];
            const float second = sums[APART * OWN_QUERIES + k / PIXELS][k % PIXELS];
            first = (is_upper ? second : first) +
                    __shfl_xor_sync(ALL_LANES, is_upper ? first : second, APART);
        }
    }
};

} // namespace avk::correlation_lookup
