#include "backends/cuda/device.h"

const avk_kernel *const avk_cuda_sepconv[] = {nullptr};
const avk_kernel *const avk_cuda_sepconv_backward[] = {nullptr};
