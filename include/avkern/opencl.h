/* Running in a program's own OpenCL context, on its queues and buffers.
 *
 * Handles are void pointers here, so this header needs no OpenCL header. In a build without the
 * OpenCL backend, the first two functions return NO_DEVICE. */
#ifndef AVKERN_OPENCL_H
#define AVKERN_OPENCL_H

#include <avkern/context.h>

typedef struct avk_opencl_handles {
    uint64_t size;
    void *context; /* a cl_context */
    void *device;  /* a cl_device_id */
    void *queue;   /* an in-order cl_command_queue: the one for calls that name no stream */
} avk_opencl_handles;

/* Opens a context on the caller's handles, and retains them until avk_close. A queue is enough,
 * since it implies the other two. Without a queue the library makes its own in `context`, and
 * without a device it takes that context's first.
 * Errors: ARGUMENT, NO_DEVICE, MEMORY, DEVICE. */
AVK_API avk_status avk_open_opencl(const avk_opencl_handles *handles, avk_context **context);

/* The handles behind any OpenCL context of the library's. They last until avk_close.
 * Errors: ARGUMENT. */
AVK_API avk_status avk_context_opencl(const avk_context *context, avk_opencl_handles *handles);

/* A dense row-major tensor that starts `offset` bytes into a cl_mem. */
AVK_API avk_tensor avk_opencl_tensor(void *buffer, uint64_t offset, avk_dtype dtype, int rank,
                                     const int64_t *shape);

#endif
