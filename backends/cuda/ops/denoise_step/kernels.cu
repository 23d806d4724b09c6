// denoise_step's kernels, best first.
#include "backends/cuda/ops/denoise_step/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::denoise_step;

const avk_kernel *const avk_cuda_denoise_step[] = {
    &rows_kernel,
    &general_kernel,
    nullptr,
};

const avk_kernel *const avk_cuda_denoise_step_backward[] = {
    &rows_backward_kernel,
    &general_backward_kernel,
    nullptr,
};
