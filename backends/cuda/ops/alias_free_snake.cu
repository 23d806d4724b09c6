#include "backends/cuda/device.h"

const avk_kernel *const avk_cuda_alias_free_snake[] = {nullptr};
const avk_kernel *const avk_cuda_alias_free_snake_backward[] = {nullptr};
