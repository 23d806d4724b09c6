// AdaCoF's kernels, best first.
#include "backends/cuda/ops/adacof/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::adacof;

const avk_kernel *const avk_cuda_adacof[] = {
    &tiled_kernel,
    &general_kernel,
    nullptr,
};

const avk_kernel *const avk_cuda_adacof_backward[] = {
    &tiled_backward_kernel,
    &general_backward_kernel,
    nullptr,
};
