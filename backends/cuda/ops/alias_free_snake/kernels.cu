// The alias-free Snake's kernels, best first.
#include "backends/cuda/ops/alias_free_snake/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::alias_free_snake;

const avk_kernel *const avk_cuda_alias_free_snake[] = {
    &runs_kernel,
    &lanes_kernel,
    &general_kernel,
    nullptr,
};

const avk_kernel *const avk_cuda_alias_free_snake_backward[] = {
    &runs_backward_kernel,
    &lanes_backward_kernel,
    &general_backward_kernel,
    nullptr,
};
