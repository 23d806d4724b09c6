// The kernels of correlation_lookup, best first.
#include "backends/cuda/ops/correlation_lookup/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::correlation_lookup;

const avk_kernel *const avk_cuda_correlation_lookup[] = {
    &mma_kernel,
    &tiles_kernel,
    &general_kernel,
    nullptr,
};

const avk_kernel *const avk_cuda_correlation_lookup_backward[] = {
    &tiles_backward_kernel,
    &general_backward_kernel,
    nullptr,
};
