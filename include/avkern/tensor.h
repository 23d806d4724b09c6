/* A tensor: a plain value that describes memory and does not own it. */
#ifndef AVKERN_TENSOR_H
#define AVKERN_TENSOR_H

#include <avkern/status.h>

#define AVK_MAX_RANK 8

typedef enum avk_dtype {
    AVK_ABSENT = 0, /* an optional operand that is left out */
    AVK_FLOAT32 = 1,
    AVK_FLOAT16 = 2,
    AVK_BFLOAT16 = 3,
    AVK_FLOAT64 = 4
} avk_dtype;

typedef enum avk_memory {
    AVK_MEMORY_HOST = 0,  /* data is a pointer */
    AVK_MEMORY_CUDA = 1,  /* data is a device pointer */
    AVK_MEMORY_OPENCL = 2 /* data is a cl_mem */
} avk_memory;

/* This layout never changes. A zeroed tensor is an absent one.
 *
 * Inputs take any non-negative strides (0 broadcasts), outputs any layout in which no two elements
 * share an address. The first element must be aligned to its own size. */
typedef struct avk_tensor {
    void *data;
    uint64_t offset; /* bytes from data to the first element */
    int32_t memory;  /* an avk_memory */
    int32_t device;  /* the CUDA device's ordinal; otherwise 0 */
    int32_t dtype;   /* an avk_dtype */
    int32_t rank;
    int64_t shape[AVK_MAX_RANK];
    int64_t strides[AVK_MAX_RANK]; /* in elements */
    uint64_t reserved[2];          /* must be zero */
} avk_tensor;

/* A dense row-major tensor over host memory:
 *     avk_host_tensor(pixels, AVK_FLOAT32, 4, (int64_t[]){1, 3, 480, 640})
 * A bad rank or shape is reported by the call that receives the tensor. */
AVK_API avk_tensor avk_host_tensor(const void *data, avk_dtype dtype, int rank,
                                   const int64_t *shape);

/* The same over memory of CUDA device `device`. */
AVK_API avk_tensor avk_cuda_tensor(const void *data, int device, avk_dtype dtype, int rank,
                                   const int64_t *shape);

/* The product of the shape; 0 for an absent or malformed tensor. */
AVK_API int64_t avk_element_count(const avk_tensor *tensor);

/* Bytes in one element; 0 for anything that is not a type. */
AVK_API size_t avk_dtype_size(avk_dtype dtype);

/* "float32", "float16", "bfloat16" or "float64"; "absent" or "unknown" otherwise. */
AVK_API const char *avk_dtype_name(avk_dtype dtype);

#endif
