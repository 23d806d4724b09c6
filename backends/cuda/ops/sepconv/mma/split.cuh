// float32 products from float16 tensor cores.
//
// A set of values (a row of the input, a pixel's taps) is scaled by a power of two that brings the
// largest into [2^14, 2^15), and each is split as high + 2^-11 low. Then
//     a b = high(a) high(b) + 2^-11 (high(a) low(b) + low(a) high(b))
// to 21 bits or better, provided both are zero or at least 2^-14, the least normal half. A set with
// a smaller value is "lossy": a sum of up to 57 of its products may be off by 2^-14. That is within
// 8 roundings of a sum of 2^7 or more, where a typical sum is 2^28. So a kernel holds each result
// that has a lossy operand against TRUSTED_SUM, and computes the few that fall short again with
// plain FMA. It does the same, in any type, for results that are not finite, since the zeros
// around a band carry a NaN to pixels whose windows do not hold it. Where more than a few fall
// short, it leaves their tile to the `tiled` kernels (tiled/repair.cuh).
#pragma once

#include "backends/cuda/device/view.cuh"

namespace avk::sepconv::mma {

constexpr float LOW_WEIGHT = 0x1p-11f, TRUSTED_SUM = 0x1p7f;
constexpr float PRODUCT_UNIT = 0x1p-28f; // a scaled value is in 2^-14 of its set's unit

struct Scale {
    float factor;
    float unit;          // the power of two at or below the set's largest; 0 if all are zero
    unsigned lossy_rank; // values that rank below this are lossy

    __device__ explicit Scale(float largest) {
        constexpr int BIAS = 127, FRACTION_BITS = 23, NORMAL_SPAN = 28;
        const int exponent =
            min(max(__float_as_int(largest) >> FRACTION_BITS, NORMAL_SPAN + 1), 254);
        factor = __int_as_float((2 * BIAS + 14 - exponent) << FRACTION_BITS);
        unit = largest == 0 ? 0 : __int_as_float(exponent << FRACTION_BITS);
        lossy_rank = rank(__int_as_float((exponent - NORMAL_SPAN) << FRACTION_BITS));
    }

    // Orders values by magnitude, with zero last.
    __device__ static unsigned rank(float value) { return __float_as_uint(value) * 2 - 1; }

    // Splits two neighbours.
    __device__ void split(float a, float b, unsigned &high, unsigned &low) const {
        a *= factor, b *= factor;
        const __half2 rounded = __floats2half2_rn(a, b);
        const __half2 rest = __floats2half2_rn((a - __low2float(rounded)) * (1 / LOW_WEIGHT),
                                               (b - __high2float(rounded)) * (1 / LOW_WEIGHT));
        high = reinterpret_cast<const unsigned &>(rounded);
        low = reinterpret_cast<const unsigned &>(rest);
    }
};

// Two neighbours of a half type as one register.
template <typename T>
__device__ __forceinline__ unsigned pair_of(T a, T b) {
    return __byte_perm(reinterpret_cast<const uint16_t &>(a), reinterpret_cast<const uint16_t &>(b),
                       0x5410);
}

} // namespace avk::sepconv::mma
