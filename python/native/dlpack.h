/* What the extension uses of the DLPack specification, version 1. */
#ifndef AVK_PYTHON_DLPACK_H
#define AVK_PYTHON_DLPACK_H

#include <avkern/tensor.h>

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_FLOAT = 2, DL_BFLOAT = 4 };

typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_id, rank;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* null strides: dense */
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_managed {
    dl_tensor tensor;
    void *manager;
    void (*deleter)(struct dl_managed *self);
} dl_managed;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

/* The functions behind a type's __dlpack_c_exchange_api__. */
typedef struct dl_exchange {
    uint32_t major, minor;
    const void *previous;
    void (*unused[3])(void);
    /* Describes an array without allocating, until Python next runs; 0 on success. May be NULL. */
    int (*describe)(void *array, dl_tensor *tensor);
} dl_exchange;

static inline uint8_t dl_code_of(avk_dtype type) {
    return type == AVK_BFLOAT16 ? DL_BFLOAT : DL_FLOAT;
}

/* AVK_ABSENT for a type that the library lacks. */
static inline avk_dtype dl_type_of(const dl_tensor *tensor) {
    for (avk_dtype type = AVK_FLOAT32; avk_dtype_size(type); type++)
        if (tensor->type_code == dl_code_of(type) && tensor->bits == 8 * avk_dtype_size(type) &&
            tensor->lanes == 1)
            return type;
    return AVK_ABSENT;
}

#endif
