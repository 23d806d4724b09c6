/* The seam between the core and the backends. Backends include this and never each other. */
#ifndef AVK_CORE_BACKEND_H
#define AVK_CORE_BACKEND_H

#include <avkern/avkern.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "core/error.h"
#include "core/op_list.h"
#include "core/os.h"
#include "core/sized.h"
#include "core/tensor.h"

/* Workspace, and each tensor that the core stages or packs, starts on a multiple of this. */
#define AVK_ALIGNMENT 256

/* The head of each backend's own device struct. The core fills it in after `open`. */
typedef struct avk_device {
    const struct avk_backend *backend;
    avk_device_info info;
} avk_device;

/* A call as a kernel sees it. `desc` is the op's public descriptor, valid, and simplified:
 *   - every tensor is in the device's memory and has elements, and some output is present;
 *   - a pointer's offset has been added to it, so only a cl_mem has an offset;
 *   - a dimension of size 1 has stride 1 if it is the last, and otherwise 0;
 *   - ops that take any rank are folded to the ranks that core/ops/<op>.h gives.
 * During `accepts` and `workspace`, an address tells its alignment and nothing else. */
typedef struct avk_call {
    const void *desc;
    avk_device *device;
    void *stream;
    avk_dtype dtype;           /* the data type */
    int threads;               /* for the CPU; 0: OpenMP's setting */
    void *workspace;           /* uninitialised */
    uint64_t workspace_offset; /* 0 but for a cl_mem */
} avk_call;

/* What a kernel needs of an operand. The core packs the ones that fall short. */
typedef enum avk_layout {
    AVK_ANY_STRIDES,
    AVK_UNIT_ROWS,     /* the last stride is 1 */
    AVK_UNIT_CHANNELS, /* dimension 1 has stride 1 or size 1, or is missing */
    AVK_DENSE          /* row-major without gaps */
} avk_layout;

typedef struct avk_operand_layout {
    const char *operand; /* its name; NULL ends a list */
    avk_layout layout;
} avk_operand_layout;

typedef struct avk_kernel {
    const char *name;
    avk_layout layout;                         /* of the operands that `except` leaves out */
    bool (*accepts)(const avk_call *call);     /* NULL: everything */
    size_t (*workspace)(const avk_call *call); /* bytes; NULL: none */
    avk_status (*run)(const avk_call *call);   /* fails before it writes, or with ERROR_DEVICE */
    const avk_operand_layout *except;          /* may be NULL */
} avk_kernel;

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
