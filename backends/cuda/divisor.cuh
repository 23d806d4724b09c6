// Division by a multiplication, for a divisor that the host knows.
#pragma once

#include "backends/cuda/launch.cuh"

namespace avk {

// Both the divisor and what it divides are below 2^31.
struct Divisor {
    unsigned value, multiplier, shift = 0;

    explicit Divisor(int64_t by) : value(unsigned(by)) {
        while (int64_t(1) << shift < by) shift++;
        multiplier = unsigned((((uint64_t(1) << shift) - value) << 32) / value + 1);
    }

    __device__ unsigned quotient(unsigned n) const {
        return (__umulhi(n, multiplier) + n) >> shift;
    }

    // Takes the fastest index off a flat one.
    __device__ unsigned peel(unsigned &flat) const {
        const unsigned whole = flat;
        flat = quotient(whole);
        return whole - flat * value;
    }
};

} // namespace avk
