/* What a kernel is, and what it is given. This names no op, so adding one rebuilds no other's. */
#ifndef AVK_CORE_KERNEL_H
#define AVK_CORE_KERNEL_H

#include <avkern/context.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "core/error.h"
#include "core/tensor.h"

/* Workspace, and each tensor that the core stages or packs, starts on a multiple of this. */
#define AVK_ALIGNMENT 256

/* The head of each backend's own device struct. The core fills it in after `open`. */
typedef struct avk_device {
    const struct avk_backend *backend;
    avk_device_info info;
    uint64_t buffer_limit; /* the bytes in one allocation; 0: any. The backend sets it */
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

#ifdef __cplusplus
}
#endif

#endif
