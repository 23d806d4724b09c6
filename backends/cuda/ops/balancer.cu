#include "backends/cuda/device.h"

const avk_kernel *const avk_cuda_balancer_backward[] = {nullptr};
