/* A device's memory and streams: the backend's slots of the same names. */
#ifndef AVK_CUDA_MEMORY_H
#define AVK_CUDA_MEMORY_H

#include "backends/cuda/runtime/device.h"

/* Sets `pool`, where the device has memory pools. */
avk_status avk_cuda_create_pool(avk_cuda_device *device);

avk_status avk_cuda_alloc(avk_device *device, size_t bytes, void **handle);
void avk_cuda_release(avk_device *device, void *handle);
avk_status avk_cuda_alloc_scratch(avk_device *device, size_t bytes, void *stream, void **handle);
void avk_cuda_release_scratch(avk_device *device, void *handle, void *stream);
avk_status avk_cuda_upload(avk_device *device, const avk_tensor *to, const void *from,
                           void *stream);
avk_status avk_cuda_download(avk_device *device, void *to, const avk_tensor *from, void *stream);
avk_status avk_cuda_wait(avk_device *device, void *stream);

#endif
