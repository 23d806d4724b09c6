/* NVIDIA's driver, which is loaded at first use and never linked. */
#ifndef AVK_CUDA_DRIVER_H
#define AVK_CUDA_DRIVER_H

#include <cuda.h>

#include "backends/cuda/runtime/device.h"

#ifdef __cplusplus
extern "C" {
#define AVK_DRIVER_SLOT(name) decltype(::name) *(name);
#else
#define AVK_DRIVER_SLOT(name) __typeof__(name) *(name);
#endif

/* All that the backend calls. Each must be in the driver for CUDA 12.0, under the name that cuda.h
 * turns it into (cuMemAlloc_v2 for cuMemAlloc). */
#define AVK_FOR_EACH_DRIVER_FUNCTION(X)                                                            \
    X(cuDriverGetVersion)                                                                          \
    X(cuInit)                                                                                      \
    X(cuGetErrorName)                                                                              \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuLibraryLoadData)                                                                           \
    X(cuLibraryGetKernel)                                                                          \
    X(cuKernelGetFunction)                                                                         \
    X(cuKernelSetAttribute)                                                                        \
    X(cuFuncGetAttribute)                                                                          \
    X(cuLaunchKernelEx)                                                                            \
    X(cuTensorMapEncodeTiled)                                                                      \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemPoolCreate)                                                                             \
    X(cuMemPoolSetAttribute)                                                                       \
    X(cuMemPoolDestroy)                                                                            \
    X(cuMemAllocFromPoolAsync)                                                                     \
    X(cuMemFreeAsync)                                                                              \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuMemsetD8Async)                                                                             \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamSynchronize)

/* Complete once avk_cuda_count_cards has found a card. */
extern struct avk_cuda_driver {
    int version; /* 1000 major + 10 minor, of the newest CUDA that it supports */
    AVK_FOR_EACH_DRIVER_FUNCTION(AVK_DRIVER_SLOT)
} avk_driver;

/* Loads and starts the driver, without creating a context. With no card to use, it says why. */
int avk_cuda_count_cards(char *reason, size_t size);

const char *avk_cuda_error_text(CUresult error);

/* AVK_OK, or AVK_ERROR_DEVICE with the failure as the last error. */
avk_status avk_cuda_status(CUresult error, const char *action);

/* For a step that comes before anything is written, so that a lack of memory can say so. */
avk_status avk_cuda_setup_status(CUresult error, const char *action);

/* While any thread captures a graph, CUDA refuses to allocate unless this thread's mode is relaxed.
 * The first returns the mode that the second puts back. */
CUstreamCaptureMode avk_cuda_relax_capture(void);
void avk_cuda_restore_capture(CUstreamCaptureMode mode);

#ifdef __cplusplus
}
#endif

#endif
