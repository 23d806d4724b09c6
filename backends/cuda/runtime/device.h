/* A CUDA device, as its kernels' launchers see it. */
#ifndef AVK_CUDA_DEVICE_H
#define AVK_CUDA_DEVICE_H

#include "core/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct avk_cuda_device {
    avk_device head;
    /* The architecture that the running code was compiled for, as 10 major + minor. It is below the
     * card's own where older PTX is running, and it decides which instructions a kernel has. */
    int arch;
    int capability;         /* the card's own */
    bool hopper;            /* compiled as sm_90a, which alone has wgmma */
    bool overlaps_launches; /* a kernel may be set up while the one before it drains */
    int multiprocessors;
    int shared_per_block, shared_per_multiprocessor, l2_bytes;
    int unlimited_shared; /* a multiprocessor's own, where limit.h has lowered it; otherwise 0 */
    int index, card;      /* the N of cuda:N, and the driver's CUdevice */
    void *context;        /* the primary CUcontext */
    void *pool; /* a CUmemoryPool for scratch memory; null where the driver has no pools */
} avk_cuda_device;

typedef struct avk_cuda_grid {
    unsigned blocks[3], threads[3];
    size_t shared_bytes;
    bool awaits_previous;
} avk_cuda_grid;

/* Queues a kernel, given by its address on the host, and loads it first if need be. `parameters`
 * holds the address of each. */
avk_status avk_cuda_launch(const avk_call *call, const void *address, const avk_cuda_grid *grid,
                           void **parameters);

/* The backend's `copy`. */
avk_status avk_cuda_copy(const avk_call *call, const avk_tensor *to, const avk_tensor *from);

/* Queues a copy of bytes within the device. A null `from` stands for zeros. */
avk_status avk_cuda_copy_bytes(const avk_call *call, void *to, const void *from, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
