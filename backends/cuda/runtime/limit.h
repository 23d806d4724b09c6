/* AVK_CUDA_LIMIT, under which a large card runs the kernels that a smaller one would get. */
#ifndef AVK_CUDA_LIMIT_H
#define AVK_CUDA_LIMIT_H

#include "backends/cuda/runtime/device.h"

/* Takes from the device what the named architecture lacks. */
avk_status avk_cuda_apply_limit(avk_cuda_device *device);

/* Adds the limit, if there is one, to a device's description. */
void avk_cuda_describe_limit(avk_device_info *info);

/* The dynamic shared memory with which a multiprocessor holds no more blocks than the limit's
 * would, of a kernel that has `fixed` bytes and asks for `dynamic`. */
size_t avk_cuda_limited_shared(const avk_cuda_device *device, size_t fixed, size_t dynamic);

#endif
