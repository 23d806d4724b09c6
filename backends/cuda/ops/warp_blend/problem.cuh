// A blend of two warps, by the share s = 1 / (1 + exp(-logit)):
//
//     output = s warp(one, flow[0:2]) + (1 - s) warp(two, flow[2:4])
#pragma once

#include <avkern/ops/warp_blend.h>

#include "backends/cuda/device/bilinear.cuh"

namespace avk::warp_blend {

// 1 - s would lose a small share.
template <typename Real>
struct Shares {
    Real one, two;

    __device__ explicit Shares(Real logit)
        : one(1 / (1 + exp(-logit))), two(1 / (1 + exp(logit))) {}
};

extern const avk_kernel tiles_kernel, general_kernel;

} // namespace avk::warp_blend
