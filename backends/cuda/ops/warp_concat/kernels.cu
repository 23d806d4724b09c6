// The kernels of warp_concat, best first.
#include "backends/cuda/ops/warp_concat/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::warp_concat;

const avk_kernel *const avk_cuda_warp_concat[] = {
    &tiles_kernel,
    &general_kernel,
    nullptr,
};
