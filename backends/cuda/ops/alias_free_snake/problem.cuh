// The alias-free Snake, with s repeated beyond the row's ends, and x too unless the up filter is
// causal, when it is 0 there:
//
//     u = upsample(x + bias)      s = u + sin^2(a u) / b        y = downsample(s)
//
// Its kernels share the parameters, and their gradients.
#pragma once

#include <avkern/ops/alias_free_snake.h>

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/view.cuh"
#include "core/ops/alias_free_snake.h"

namespace avk::alias_free_snake {

constexpr int TAPS = AVK_SNAKE_TAPS;
constexpr int UPSAMPLING_GAIN = 2;

template <typename Real>
struct Parameters {
    AnyView<Real> alpha, beta, up, down, bias;
    bool linear;

    template <typename Desc>
    explicit Parameters(const Desc &op)
        : alpha(op.alpha), beta(avk_present(&op.beta) ? op.beta : op.alpha), up(op.up),
          down(op.down), bias(op.bias), linear(op.linear_scale) {}

    __device__ Real scale(Real stored) const { return linear ? stored : exp(stored); }
    __device__ Real a(int64_t c) const { return scale(alpha(c)); }
    __device__ Real b(int64_t c) const { return b_from(beta(c)); }
    __device__ Real b_from(Real stored) const { return scale(stored) + Real(AVK_SNAKE_EPSILON); }

    __device__ Real up_tap(int k) const { return UPSAMPLING_GAIN * tap(up, k); }
    __device__ Real down_tap(int k) const { return tap(down, k); }

    __device__ static Real tap(const AnyView<Real> &filter, int k) {
        return filter ? filter(k) : default_tap(k);
    }
    __device__ static Real default_tap(int k) {
        static constexpr Real kaiser[TAPS] = AVK_KAISER_FILTER;
        return kaiser[k];
    }
};

// With g the gradient of an activated value, a channel's gradients follow from two sums over its
// upsampled values: x of g u sin(au) cos(au), and y of g sin^2(au).
struct ParameterGradients {
    Parameters<double> parameters;
    AnyView<double> grad_alpha, grad_beta;
    bool has_beta;

    explicit ParameterGradients(const avk_alias_free_snake_backward_desc &op)
        : parameters(op), grad_alpha(op.grad_alpha), grad_beta(op.grad_beta),
          has_beta(avk_present(&op.beta)) {}

    // What turns each sum into a gradient.
    __device__ double2 factors(int64_t c) const {
        const double per_b = 1 / parameters.b(c);
        if (parameters.linear) return {2 * per_b, -per_b * per_b};
        return {2 * per_b * parameters.a(c), -per_b * (per_b * exp(parameters.beta(c)))};
    }

    __device__ void store(int64_t c, double2 sums, double2 factors) const {
        const double by_a = sums.x * factors.x, by_b = sums.y * factors.y;
        grad_alpha.store(has_beta ? by_a : by_a + by_b, c);
        grad_beta.store(by_b, c);
    }
};

inline bool wants_parameter_gradients(const avk_alias_free_snake_backward_desc &op) {
    return avk_present(&op.grad_alpha) || avk_present(&op.grad_beta);
}

extern const avk_kernel runs_kernel, runs_backward_kernel, lanes_kernel, lanes_backward_kernel;
extern const avk_kernel general_kernel, general_backward_kernel;

} // namespace avk::alias_free_snake
