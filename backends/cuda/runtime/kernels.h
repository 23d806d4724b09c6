/* The build's kernels, and loading them into the driver. A kernel is given by its host address. */
#ifndef AVK_CUDA_KERNELS_H
#define AVK_CUDA_KERNELS_H

#include "backends/cuda/runtime/driver.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { AVK_CUDA_MAX_DEVICES = 64 };

/* Loads a kernel on the device, which is current. */
CUresult avk_cuda_load(const avk_cuda_device *device, const void *address, CUfunction *function);

/* Loads every kernel. A failure names the one that failed. */
avk_status avk_cuda_load_all(const avk_cuda_device *device);

/* Finds `arch` and `hopper` for the current device; fails where the build has no code for it. */
CUresult avk_cuda_probe(avk_cuda_device *device);

#ifdef __cplusplus
}
#endif

#endif
