// The Snake's kernels, best first.
#include "backends/cuda/ops/snake/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::snake;

const avk_kernel *const avk_cuda_snake[] = {
    &packs_kernel,
    &general_kernel,
    nullptr,
};

const avk_kernel *const avk_cuda_snake_backward[] = {
    &packs_backward_kernel,
    &general_backward_kernel,
    nullptr,
};
