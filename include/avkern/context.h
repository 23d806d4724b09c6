/* Devices, contexts, their memory, and the options that every op takes.
 *
 * A struct that starts with `size` may grow at its end. Zero it, set size to its sizeof, and fill
 * in what you need: zero is the default for every flag, enumeration and optional tensor. */
#ifndef AVKERN_CONTEXT_H
#define AVKERN_CONTEXT_H

#include <avkern/tensor.h>

typedef struct avk_device_info {
    uint64_t size;
    char name[32];         /* for avk_open: "cuda:0", "opencl:1", "cpu" */
    char description[128]; /* the hardware's own name */
    char reason[256];      /* why it is not available; "" if it is */
    int32_t available;
    int32_t is_gpu;
    int32_t memory; /* the avk_memory of its tensors */
    int32_t index;  /* its number within its backend */
} avk_device_info;

/* The length of the device list. A backend without devices has one unavailable entry. */
AVK_API int avk_device_count(void);

/* Describes entry `index` of the list. Errors: ARGUMENT. */
AVK_API avk_status avk_device_at(int index, avk_device_info *info);

/* One device, opened. Threads may share it. */
typedef struct avk_context avk_context;

typedef struct avk_open_options {
    uint64_t size;
    const char *device; /* as for avk_open */
    int64_t threads;    /* for work on the CPU; 0: OpenMP's setting at the time of each call */
} avk_open_options;

/* Opens "cuda", "cuda:N", "opencl", "opencl:N" or "cpu"; one that is missing is an error, never a
 * fallback. "auto" takes CUDA, else an OpenCL GPU, else the CPU. NULL or "" stands for the
 * environment variable AVK_DEVICE, and without that for "auto".
 * Errors: ARGUMENT, NO_DEVICE, MEMORY, DEVICE. */
AVK_API avk_status avk_open(const char *device, avk_context **context);
AVK_API avk_status avk_open_with(const avk_open_options *options, avk_context **context);

/* Frees the context; NULL is ignored. Work already queued still completes. */
AVK_API void avk_close(avk_context *context);

/* Describes the context's device. Errors: ARGUMENT. */
AVK_API avk_status avk_context_device(const avk_context *context, avk_device_info *info);

/* How one call runs. A null pointer in its place means every default.
 *
 * A call on device tensors is queued on the stream and returns at once. A call with any host tensor
 * first waits for the stream, and returns when its results are there. */
typedef struct avk_call_options {
    uint64_t size;
    void *stream;              /* a cudaStream_t or cl_command_queue; NULL: the default one */
    void *workspace;           /* in the device's memory, of any alignment; NULL: the library's */
    uint64_t workspace_offset; /* bytes from `workspace` to its start */
    uint64_t workspace_size;   /* at least what avk_query gave */
    const char *kernel;        /* forces one of avk_kernel_name's; NULL: the best */
    int64_t threads;           /* for work on the CPU; 0: the context's setting */
} avk_call_options;

/* Every op, and avk_run, can fail with any status but NO_DEVICE. Unless that status is
 * AVK_ERROR_DEVICE, no output has been touched. */

/* Allocates a dense, uninitialised tensor on the context's device.
 * Errors: ARGUMENT, SHAPE, TYPE, MEMORY, DEVICE. */
AVK_API avk_status avk_alloc(avk_context *context, avk_dtype dtype, int rank, const int64_t *shape,
                             avk_tensor *tensor);

/* Frees a tensor from avk_alloc on the same context, and zeroes it. An absent one is ignored. */
AVK_API void avk_free(avk_context *context, avk_tensor *tensor);

/* Copies between tensors of one shape and type, with any strides, each on the host or on the
 * context's device. Of the options it reads the stream and the threads.
 * Errors: ARGUMENT, SHAPE, TYPE, LAYOUT, LOCATION, UNSUPPORTED, MEMORY, DEVICE. */
AVK_API avk_status avk_copy(avk_context *context, const avk_tensor *to, const avk_tensor *from,
                            const avk_call_options *options);

/* Waits for the work queued on `stream` (NULL: the default one).
 * Errors: ARGUMENT, UNSUPPORTED (the stream is capturing a graph), DEVICE. */
AVK_API avk_status avk_wait(avk_context *context, void *stream);

#endif
