// The kernels of costvol and correlation, best first.
#include "backends/cuda/ops/volume/problem.cuh"
#include "backends/cuda/runtime/lists.h"

using namespace avk::volume;

const avk_kernel *const avk_cuda_costvol[] = {
    &costvol_short_columns, &costvol_bulk,    &costvol_tiles, &costvol_columns,
    &costvol_pixels,        &costvol_general, nullptr,
};

const avk_kernel *const avk_cuda_costvol_backward[] = {
    &costvol_backward_few_tiles, &costvol_backward_tiles,   &costvol_backward_columns,
    &costvol_backward_pixels,    &costvol_backward_general, nullptr,
};

const avk_kernel *const avk_cuda_correlation[] = {
    &correlation_short_columns, &correlation_bulk,   &correlation_tiles,   &correlation_bands,
    &correlation_columns,       &correlation_pixels, &correlation_general, nullptr,
};

const avk_kernel *const avk_cuda_correlation_backward[] = {
    &correlation_backward_few_tiles, &correlation_backward_tiles,   &correlation_backward_columns,
    &correlation_backward_pixels,    &correlation_backward_general, nullptr,
};
