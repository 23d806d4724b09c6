// The kernels of warp_blend, best first.
#include "backends/cuda/ops/warp_blend/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::warp_blend;

const avk_kernel *const avk_cuda_warp_blend[] = {
    &tiles_kernel,
    &general_kernel,
    nullptr,
};
