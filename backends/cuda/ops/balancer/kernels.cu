// The Balancer's kernels, best first.
#include "backends/cuda/ops/balancer/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::balancer;

const avk_kernel *const avk_cuda_balancer_backward[] = {
    &crossed_kernel, &lines_kernel, &planes_kernel, &general_kernel, nullptr,
};
