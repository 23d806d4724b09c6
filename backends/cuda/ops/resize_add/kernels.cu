// The kernels of resize_add, best first.
#include "backends/cuda/ops/resize_add/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::resize_add;

const avk_kernel *const avk_cuda_resize_add[] = {
    &tiles_kernel,
    &general_kernel,
    nullptr,
};
