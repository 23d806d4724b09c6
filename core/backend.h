/* The seam between the core and the backends. Backends include this and never each other. */
#ifndef AVK_CORE_BACKEND_H
#define AVK_CORE_BACKEND_H

#include <avkern/avkern.h>

#include "core/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "core/op_list.h"
#include "core/os.h"
#include "core/sized.h"

/* A slot that can fail reports through avk_fail. Those from `check` on run between `enter` and
 * `leave`, and take tensors whose pointers include their offsets. */
typedef struct avk_backend {
    /* Fills in a zeroed entry for device `index`; false past the last. Entry 0 always exists: in a
     * backend without devices it is unavailable, bears the backend's name and gives the reason. */
    bool (*describe)(int index, avk_device_info *info);
    /* Opens an available device. */
    avk_status (*open)(int index, avk_device **device);
    void (*close)(avk_device *device);
    /* The op's kernels, best first and a general one last; NULL past the end. Of the tuned ones
     * that accept a call, the first that needs the least packing gets it. */
    const avk_kernel *(*kernel)(const avk_device *device, avk_op_id op, int index);
    /* Makes the device current for this thread, and puts back what was. Both may be NULL. */
    avk_status (*enter)(avk_device *device);
    void (*leave)(avk_device *device);
    /* Confirms that a caller's handle is this device's and holds `end` bytes. May be NULL. */
    avk_status (*check)(avk_device *device, void *handle, uint64_t end);
    /* Builds ahead what `op` needs for `dtype`. May be NULL. */
    avk_status (*prepare)(avk_device *device, avk_op_id op, avk_dtype dtype);
    /* Memory that lasts until released, aligned to AVK_ALIGNMENT. */
    avk_status (*alloc)(avk_device *device, size_t bytes, void **handle);
    void (*release)(avk_device *device, void *handle);
    /* The same for one call: released at once, but kept until the stream's work is done. */
    avk_status (*alloc_scratch)(avk_device *device, size_t bytes, void *stream, void **handle);
    void (*release_scratch)(avk_device *device, void *handle, void *stream);
    /* Moves a dense tensor from or to dense host memory, after `wait`. On return the host memory
     * has been read or written. NULL where the device's memory is the host's. */
    avk_status (*upload)(avk_device *device, const avk_tensor *to, const void *from, void *stream);
    avk_status (*download)(avk_device *device, void *to, const avk_tensor *from, void *stream);
    /* Queues a copy between non-empty device tensors of one shape and type, with any strides.
     * A null `from` stands for zeros. Of `call` it takes the device, stream and threads. */
    avk_status (*copy)(const avk_call *call, const avk_tensor *to, const avk_tensor *from);
    /* Waits for the stream's work. May be NULL. */
    avk_status (*wait)(avk_device *device, void *stream);
} avk_backend;

extern const avk_backend avk_cuda_backend, avk_opencl_backend, avk_cpu_backend;

/* Wraps a device that a backend opened from the caller's own handles, and whose head it filled in.
 * On failure it closes the device. */
avk_status avk_adopt_device(avk_device *device, avk_context **context);

/* The device behind a context. */
avk_device *avk_device_of(const avk_context *context);

#ifdef __cplusplus
}
#endif

#endif
