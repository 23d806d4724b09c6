#include "backends/cuda/device.h"

const avk_kernel *const avk_cuda_softsplat[] = {nullptr};
const avk_kernel *const avk_cuda_softsplat_backward[] = {nullptr};
