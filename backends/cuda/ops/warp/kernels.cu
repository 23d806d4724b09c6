// The kernels of warp, best first.
#include "backends/cuda/ops/warp/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::warp;

const avk_kernel *const avk_cuda_warp[] = {
    &frames_kernel,
    &tiles_kernel,
    &general_kernel,
    nullptr,
};

const avk_kernel *const avk_cuda_warp_backward[] = {
    &windows_backward_kernel,
    &tiles_backward_kernel,
    &general_backward_kernel,
    nullptr,
};
