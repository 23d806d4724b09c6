/* A CUDA device, as its kernels' launchers see it. */
#ifndef AVK_CUDA_DEVICE_H
#define AVK_CUDA_DEVICE_H

#include <cuda_runtime_api.h>

#include "core/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct avk_cuda_device {
    avk_device head;
    /* The architecture that the running code was compiled for, as 10 major + minor. It is below the
     * card's own where older PTX is running, and it decides which instructions a kernel has. */
    int arch;
    bool hopper;            /* compiled as sm_90a, which alone has wgmma */
    bool overlaps_launches; /* a kernel may be set up while the one before it drains */
    int multiprocessors;
    int shared_per_block, shared_per_multiprocessor, l2_bytes;
    void *context;      /* the device's primary CUcontext */
    cudaMemPool_t pool; /* for scratch memory; null where the driver has no pools */
} avk_cuda_device;

/* AVK_OK, or AVK_ERROR_DEVICE with the failure as the last error. */
avk_status avk_cuda_status(cudaError_t error, const char *action);

/* Stores a function of the driver API in the pointer at `slot`; false if the driver lacks it. */
bool avk_cuda_driver_function(const char *name, void *slot);

/* Finds `arch` and `hopper` for the current device; fails where the build has no code for it. */
cudaError_t avk_cuda_probe(avk_cuda_device *device);

/* The backend's `copy`. */
avk_status avk_cuda_copy(const avk_call *call, const avk_tensor *to, const avk_tensor *from);

/* Each op's kernels, best first, ending at a null pointer. */
#define AVK_DECLARE_CUDA_KERNELS(op) extern const avk_kernel *const avk_cuda_##op[];
AVK_FOR_EACH_OP(AVK_DECLARE_CUDA_KERNELS)

#ifdef __cplusplus
}
#endif

#endif
