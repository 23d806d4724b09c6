// Taking flat indices apart, fastest index first: a divmod returns the remainder, and leaves the
// quotient in `flat`.
#pragma once

#include <type_traits>

#include "backends/cuda/device/launch.cuh"

namespace avk {

template <typename Index>
__device__ __forceinline__ Index divmod(Index &flat, std::type_identity_t<Index> size) {
    const Index index = flat % size;
    flat /= size;
    return index;
}

// Division by a multiplication, for a divisor that the host knows. Both the divisor and what it
// divides are below 2^31.
struct FastDivmod {
    unsigned value, multiplier, shift = 0;

    explicit FastDivmod(int64_t by) : value(unsigned(by)) {
        while (int64_t(1) << shift < by) shift++;
        multiplier = unsigned((((uint64_t(1) << shift) - value) << 32) / value + 1);
    }

    __device__ unsigned quotient(unsigned n) const {
        return (__umulhi(n, multiplier) + n) >> shift;
    }

    __device__ unsigned divmod(unsigned &flat) const {
        const unsigned whole = flat;
        flat = quotient(whole);
        return whole - flat * value;
    }
};

} // namespace avk
