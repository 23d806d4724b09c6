// The lookup on tensor cores (tiles/dots.cuh).
//
// A lane loads 16 bytes of a pixel and of a query, which are its fragments for two mma: the order
// of the channels within a product does not matter, as long as both sides have the same.
//
// float32 is split into two TF32 parts, and takes three products. Tensor cores truncate as they
// add, so each 16 channels start from 0 and join the sum by a rounded addition.
#include "backends/cuda/device/mma.cuh"
#include "backends/cuda/ops/correlation_lookup/tiles/dots.cuh"

namespace avk::correlation_lookup {
namespace mma {

struct Parts {
    unsigned high[4], low[4];

    __device__ explicit Parts(const uint4 &words) : high{words.x, words.y, words.z, words.w} {}
    __device__ void split() {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float whole = __uint_as_float(high[i]);
            high[i] = (high[i] + 0x1000) & 0xffffe000;
            low[i] = __float_as_uint(whole - __uint_as_float(high[i]));
        }
    }
};

template <typename T>
__device__ __forceinline__ void add_product(float *sums, const unsigned *upper,
                                            const unsigned *lower, const unsigned *b) {
#pragma unroll
    for (int k = 0; k < 4; k += 2) {
        const unsigned a[] = {upper[k], lower[k], upper[k + 1], lower[k + 1]};
        ptx::mma<T>(sums, a, b + k);
    }
}

struct Product {
    template <typename T>
    static constexpr int LEAST_OVERLAP = sizeof(T) == sizeof(float) ? 1 : 0;
    static constexpr int BLOCKS = 4;
    static constexpr bool COMPILES = ptx::COMPILED_FOR >= ptx::Arch::AMPERE;
    static constexpr int OWN_QUERIES = 4;
    using Sums = float[2][4][4]; // fragments of 16 queries by 8 pixels

    __device__ static int query(int q) { return 8 * q + threadIdx.x % WARP / 4; }
    __device__ static int pixel(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }
    __device__ static float dot(const Sums &sums, int q, int i) {
        return sums[q / 2][i / 2][q % 2 * 2 + i % 2];
    }

    template <typename T>
    __device__ static void add_step(Sums &sums, const char *features, const uint4 (&others)[4]) {
        constexpr bool SPLITS = std::is_same_v<T, float>;
        const auto own = [&](int q) {
            return Parts(*reinterpret_cast<const uint4 *>(features + 8 * q * PIECE));
        };
        Parts a[] = {own(0), own(1), own(2), own(3)};
#pragma unroll
        for (Parts &part : a)
            if (SPLITS) part.split();
#pragma unroll
        for (int n = 0; n < 4; n++) {
            Parts b(others[n]);
            if (SPLITS) b.split();
#pragma unroll
            for (int m = 0; m < 2; m++) {
                const Parts &upper = a[2 * m], &lower = a[2 * m + 1];
                if constexpr (SPLITS) {
                    float step[4] = {};
                    add_product<T>(step, upper.low, lower.low, b.high);
                    add_product<T>(step, upper.high, lower.high, b.low);
                    add_product<T>(step, upper.high, lower.high, b.high);
#pragma unroll
                    for (int e = 0; e < 4; e++) sums[m][n][e] += step[e];
                } else {
                    add_product<T>(sums[m][n], upper.high, lower.high, b.high);
                }
            }
        }
    }

    template <typename T>
    __device__ static void add(Sums &sums, const Dots<T> &d, const T *level, unsigned offset) {
        constexpr int STEP = PIECE, AHEAD = 2; // bytes of a pixel; steps whose loads are under way
        const int lane = threadIdx.x % WARP, own = lane % 4 * 16,
                  bytes = int(d.p.channels * sizeof(T));
        const char *features = d.own_bytes(lane / 4, own), *pixels[4];
#pragma unroll
        for (int n = 0; n < 4; n++)
            pixels[n] = reinterpret_cast<const char *>(
                            advance(level, __shfl_sync(ALL_LANES, offset, 8 * n + lane / 4))) +
                        own;
        uint4 others[AHEAD][4];
        const auto request = [&](int slot, int at) {
#pragma unroll
            for (int n = 0; n < 4; n++)
                others[slot][n] = at + own < bytes
                                      ? __ldg(reinterpret_cast<const uint4 *>(pixels[n] + at))
                                      : uint4{};
        };
#pragma unroll
        for (int slot = 0; slot < AHEAD; slot++) request(slot, slot * STEP);
        for (int at = 0; at < bytes; at += AHEAD * STEP)
#pragma unroll
            for (int slot = 0; slot < AHEAD; slot++) {
                add_step<T>(sums, features + (at + slot * STEP) * QUERIES, others[slot]);
                request(slot, at + (slot + AHEAD) * STEP);
            }
    }
};

// A GeForce card's TF32 rate is at most that of its multiply-adds, so three products would lose.
bool accepts(const avk_call *call) {
    constexpr int GEFORCE_SHARED = 128 << 10;
    const auto &op = desc_of<avk_correlation_lookup_desc>(call);
    const avk_cuda_device &device = device_of(call);
    return ptx::arch_of(device) >= ptx::Arch::AMPERE && fits_forward(call) &&
           (call->dtype != AVK_FLOAT32 || device.shared_per_multiprocessor > GEFORCE_SHARED) &&
           Staging::has_packs(op, 16 / int(avk_dtype_size(call->dtype)));
}

} // namespace mma

const avk_kernel mma_kernel{
    .name = "mma",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = mma::accepts,
    .run = run_forward<mma::Product>,
    .except = NOT_FEATURES,
};

} // namespace avk::correlation_lookup
