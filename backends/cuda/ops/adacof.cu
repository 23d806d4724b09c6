#include "backends/cuda/device.h"

const avk_kernel *const avk_cuda_adacof[] = {nullptr};
const avk_kernel *const avk_cuda_adacof_backward[] = {nullptr};
