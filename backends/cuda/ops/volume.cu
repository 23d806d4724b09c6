#include "backends/cuda/device.h"

const avk_kernel *const avk_cuda_costvol[] = {nullptr};
const avk_kernel *const avk_cuda_costvol_backward[] = {nullptr};
const avk_kernel *const avk_cuda_correlation[] = {nullptr};
const avk_kernel *const avk_cuda_correlation_backward[] = {nullptr};
