#include "backends/cuda/device.h"

const avk_kernel *const avk_cuda_distance_transform[] = {nullptr};
