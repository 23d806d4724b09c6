// softsplat's kernels, best first.
#include "backends/cuda/ops/softsplat/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::softsplat;

const avk_kernel *const avk_cuda_softsplat[] = {
    &windows_kernel, &lists_kernel, &pixels_kernel, &general_kernel, nullptr,
};

const avk_kernel *const avk_cuda_softsplat_backward[] = {
    &lists_backward_kernel,
    &pixels_backward_kernel,
    &general_backward_kernel,
    nullptr,
};
