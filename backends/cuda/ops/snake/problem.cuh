// The Snake, for u = input + bias:
//
//     output = u + sin^2(a u) / b        grad_input = g (1 + 2 a sin cos / b)
//
// The parameters' gradients follow from three sums over a channel: of g u sin cos, of g sin^2, and
// of grad_input. Blocks leave their parts of those in the workspace, and a second launch adds them.
//
// In float32 the sine is the hardware's, which drops whole turns exactly: at any size it errs by
// about as much as its argument's own rounding, plus 2^-21.
#pragma once

#include <avkern/ops/snake.h>

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/words.cuh"
#include "core/ops/snake.h"

namespace avk::snake {

constexpr int THREADS = 256;

template <typename Real>
struct Sums {
    Real by_a = 0, by_b = 0, by_bias = 0;

    template <typename Other>
    __device__ void add(const Sums<Other> &other) {
        by_a += other.by_a, by_b += other.by_b, by_bias += other.by_bias;
    }
    __device__ void add_across_warp() {
        for (int distance = WARP / 2; distance > 0; distance /= 2)
            add(Sums{__shfl_xor_sync(ALL_LANES, by_a, distance),
                     __shfl_xor_sync(ALL_LANES, by_b, distance),
                     __shfl_xor_sync(ALL_LANES, by_bias, distance)});
    }
};

template <typename Real>
struct Channel {
    Real a, inverse_b, bias;

    __device__ static Real sine(Real angle) {
        if constexpr (sizeof(Real) == sizeof(float))
            return __sinf(angle);
        else
            return sin(angle);
    }
    __device__ static Real cosine(Real angle) {
        if constexpr (sizeof(Real) == sizeof(float))
            return __cosf(angle);
        else
            return cos(angle);
    }
    __device__ Real forward(Real x) const {
        const Real u = x + bias, s = sine(a * u);
        return u + inverse_b * s * s;
    }
    __device__ Real backward(Real x, Real grad, Sums<Real> &sums) const {
        const Real u = x + bias, s = sine(a * u), by_both = grad * s * cosine(a * u);
        const Real du = grad + 2 * a * inverse_b * by_both;
        sums.add(Sums<Real>{by_both * u, grad * s * s, du});
        return du;
    }
};

template <typename Real>
struct Parameters {
    AnyView<Real> alpha, beta, bias;
    bool linear;

    template <typename Desc>
    explicit Parameters(const Desc &op)
        : alpha(op.alpha), beta(avk_present(&op.beta) ? op.beta : op.alpha), bias(op.bias),
          linear(op.linear_scale) {}

    __device__ Real scale(Real stored) const { return linear ? stored : exp(stored); }
    __device__ Channel<Real> channel(int64_t c) const {
        const Real a = alpha(c), b = beta(c), shift = bias ? bias(c) : 0;
        return {scale(a), 1 / (scale(b) + Real(AVK_SNAKE_EPSILON)), shift};
    }
};

// Where a tensor's lines, along time or across the channels, are cut into packs of 16 bytes. Packs
// start on the boundaries of one tensor, the anchor, so a line's first and last may be partial.
inline int64_t packs_per_line(const avk_tensor &anchor) {
    const int pack = 16 / int(avk_dtype_size(avk_dtype(anchor.dtype)));
    return avk_ceil_div(anchor.shape[2] + (avk_rows_aligned(&anchor, 16) ? 0 : pack - 1), pack);
}

inline bool wants_sums(const avk_snake_backward_desc &op) {
    return avk_present(&op.grad_alpha) || avk_present(&op.grad_beta) || avk_present(&op.grad_bias);
}

// Adds up each channel's `parts` sums in the workspace, and stores the parameters' gradients.
avk_status finish_sums(const avk_call *call, int64_t parts);

extern const avk_kernel packs_kernel, general_kernel;
extern const avk_kernel packs_backward_kernel, general_backward_kernel;

} // namespace avk::snake
