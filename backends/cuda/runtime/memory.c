#include "backends/cuda/runtime/memory.h"

#include <stdio.h>
#include <string.h>

#include "backends/cuda/runtime/driver.h"

/* Scratch memory up to this much stays in the pool between calls. */
#define KEPT_SCRATCH (UINT64_C(256) << 20)

avk_status avk_cuda_create_pool(avk_cuda_device *device) {
    int supported = 0;
    avk_driver.cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
                                    device->card);
    if (!supported) return AVK_OK;
    const CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->index},
    };
    CUmemoryPool pool;
    AVK_TRY(avk_cuda_setup_status(avk_driver.cuMemPoolCreate(&pool, &properties),
                                  "creating a memory pool"));
    cuuint64_t kept = KEPT_SCRATCH;
    avk_driver.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
    device->pool = pool;
    return AVK_OK;
}

static avk_status hand_over(CUresult error, CUdeviceptr address, size_t bytes, void **handle) {
    if (error == CUDA_SUCCESS) {
        memcpy((void *)handle, &address, sizeof *handle);
        return AVK_OK;
    }
    char action[64];
    snprintf(action, sizeof action, "allocating %zu bytes on the GPU", bytes);
    return avk_cuda_setup_status(error, action);
}

avk_status avk_cuda_alloc(avk_device *device, size_t bytes, void **handle) {
    (void)device;
    CUdeviceptr address = 0;
    const CUresult error = bytes ? avk_driver.cuMemAlloc(&address, bytes) : CUDA_SUCCESS;
    return hand_over(error, address, bytes, handle);
}

void avk_cuda_release(avk_device *device, void *handle) {
    (void)device;
    if (handle) avk_driver.cuMemFree((CUdeviceptr)handle);
}

avk_status avk_cuda_alloc_scratch(avk_device *device, size_t bytes, void *stream, void **handle) {
    CUmemoryPool pool = ((avk_cuda_device *)device)->pool;
    if (!pool || !bytes) return avk_cuda_alloc(device, bytes, handle);
    CUdeviceptr address = 0;
    const CUstreamCaptureMode mode = avk_cuda_relax_capture();
    const CUresult error = avk_driver.cuMemAllocFromPoolAsync(&address, bytes, pool, stream);
    avk_cuda_restore_capture(mode);
    return hand_over(error, address, bytes, handle);
}

void avk_cuda_release_scratch(avk_device *device, void *handle, void *stream) {
    if (!((avk_cuda_device *)device)->pool || !handle) {
        avk_cuda_release(device, handle); /* cuMemFree waits for the device */
        return;
    }
    const CUstreamCaptureMode mode = avk_cuda_relax_capture();
    avk_driver.cuMemFreeAsync((CUdeviceptr)handle, stream);
    avk_cuda_restore_capture(mode);
}

avk_status avk_cuda_wait(avk_device *device, void *stream) {
    (void)device;
    CUstreamCaptureStatus capture;
    AVK_TRY(
        avk_cuda_status(avk_driver.cuStreamIsCapturing(stream, &capture), "querying the stream"));
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return avk_fail(AVK_ERROR_UNSUPPORTED,
                        "a host tensor or a wait cannot be captured in a CUDA graph");
    return avk_cuda_status(avk_driver.cuStreamSynchronize(stream), "waiting for the stream");
}

avk_status avk_cuda_upload(avk_device *device, const avk_tensor *to, const void *from,
                           void *stream) {
    const size_t bytes = (size_t)avk_dense_bytes(to);
    AVK_TRY(avk_cuda_status(
        avk_driver.cuMemcpyHtoDAsync((CUdeviceptr)to->data, from, bytes, stream), "copying"));
    return avk_cuda_wait(device, stream);
}

avk_status avk_cuda_download(avk_device *device, void *to, const avk_tensor *from, void *stream) {
    const size_t bytes = (size_t)avk_dense_bytes(from);
    AVK_TRY(avk_cuda_status(
        avk_driver.cuMemcpyDtoHAsync(to, (CUdeviceptr)from->data, bytes, stream), "copying"));
    return avk_cuda_wait(device, stream);
}

avk_status avk_cuda_copy_bytes(const avk_call *call, void *to, const void *from, size_t bytes) {
    const CUdeviceptr target = (CUdeviceptr)to, source = (CUdeviceptr)from;
    return avk_cuda_status(from ? avk_driver.cuMemcpyDtoDAsync(target, source, bytes, call->stream)
                                : avk_driver.cuMemsetD8Async(target, 0, bytes, call->stream),
                           "copying");
}
