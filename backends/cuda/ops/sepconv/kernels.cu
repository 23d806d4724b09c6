// sepconv's kernels, best first.
#include "backends/cuda/ops/sepconv/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::sepconv;

const avk_kernel *const avk_cuda_sepconv[] = {
    &wgmma_kernel,      &mma_kernel,          &tiled_kernel,   &wgmma_pixels_kernel,
    &mma_pixels_kernel, &tiled_pixels_kernel, &general_kernel, nullptr,
};

const avk_kernel *const avk_cuda_sepconv_backward[] = {
    &wgmma_backward_kernel,      &mma_backward_kernel,
    &tiled_backward_kernel,      &wgmma_pixels_backward_kernel,
    &mma_pixels_backward_kernel, &tiled_pixels_backward_kernel,
    &general_backward_kernel,    nullptr,
};
