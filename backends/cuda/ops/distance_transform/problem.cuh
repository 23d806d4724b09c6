// The Euclidean distance transform:
// output[y,x]^2 = the least cost[v,u] + (y - v)^2 + (x - u)^2, with cost = (1 - mask)(H^2 + W^2).
#pragma once

#include <avkern/ops/distance_transform.h>

#include "backends/cuda/device/view.cuh"

namespace avk::distance_transform {

template <typename Real>
struct Problem {
    AnyView<Real> mask, output;
    Real *squares; // dense, like the mask
    int *stacks;   // interleaved, one for each line
    int64_t batch, height, width;
    double cap; // H^2 + W^2
};

extern const avk_kernel levels_kernel, general_kernel;

} // namespace avk::distance_transform
