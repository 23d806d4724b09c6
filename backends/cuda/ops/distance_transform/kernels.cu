// The distance transform's kernels.
#include "backends/cuda/ops/distance_transform/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::distance_transform;

const avk_kernel *const avk_cuda_distance_transform[] = {
    &levels_kernel,
    &general_kernel,
    nullptr,
};
