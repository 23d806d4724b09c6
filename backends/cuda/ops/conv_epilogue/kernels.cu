// The kernels of conv_epilogue, best first.
#include "backends/cuda/ops/conv_epilogue/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::conv_epilogue;

const avk_kernel *const avk_cuda_conv_epilogue[] = {
    &packs_kernel,
    &general_kernel,
    nullptr,
};
