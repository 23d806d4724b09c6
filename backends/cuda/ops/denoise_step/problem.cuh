// One step of a diffusion sampler, and its gradients, with scale = 1 / sqrt(alpha + 1e-8):
//
//     output      = scale (latent - (1 - alpha) noise)
//     grad_latent = scale grad
//     grad_noise  = -scale (1 - alpha) grad
#pragma once

#include <avkern/ops/denoise_step.h>

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/view.cuh"
#include "core/ops/denoise_step.h"

namespace avk::denoise_step {

// Forward and backward are one map from two inputs or one to one output or two.
struct Operands {
    const avk_tensor *in, *noise, *out, *noise_out, *batch_alpha;
    double alpha;
};

inline constexpr avk_tensor ABSENT{};

template <bool BACKWARD>
Operands operands_of(const avk_call *call) {
    if (BACKWARD) {
        const auto &op = desc_of<avk_denoise_step_backward_desc>(call);
        return {.in = &op.grad_output,
                .noise = &ABSENT,
                .out = &op.grad_latent,
                .noise_out = &op.grad_noise,
                .batch_alpha = &op.batch_alpha,
                .alpha = op.alpha};
    }
    const auto &op = desc_of<avk_denoise_step_desc>(call);
    return {.in = &op.latent,
            .noise = &op.noise,
            .out = &op.output,
            .noise_out = &ABSENT,
            .batch_alpha = &op.batch_alpha,
            .alpha = op.alpha};
}

template <typename Real>
struct Step {
    Real scale, noise_weight;

    template <typename Alpha>
    __host__ __device__ static Step of(Alpha alpha) {
        return {Real(1 / std::sqrt(alpha + Alpha(AVK_DENOISE_EPSILON))), Real(alpha - 1)};
    }
};

template <typename Tensor, typename Real>
struct Problem {
    Tensor in, noise, out, noise_out;
    AnyView<Real> batch_alpha;
    Step<Real> fixed;
    int64_t rows, columns;

    explicit Problem(const Operands &o)
        : in(*o.in), noise(*o.noise), out(*o.out), noise_out(*o.noise_out),
          batch_alpha(*o.batch_alpha), fixed(Step<Real>::of(o.alpha)), rows(o.in->shape[1]),
          columns(o.in->shape[2]) {}

    __device__ Step<Real> step(int64_t n) const {
        return batch_alpha ? Step<Real>::of(batch_alpha(n)) : fixed;
    }
};

extern const avk_kernel rows_kernel, rows_backward_kernel;
extern const avk_kernel general_kernel, general_backward_kernel;

} // namespace avk::denoise_step
