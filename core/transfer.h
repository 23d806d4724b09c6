/* Moving a tensor's elements between layouts, and between the host and a device. */
#ifndef AVK_CORE_TRANSFER_H
#define AVK_CORE_TRANSFER_H

#include "core/backend.h"

static inline bool avk_on_device(const avk_device *device, const avk_tensor *tensor) {
    return tensor->memory == device->info.memory;
}

/* A dense tensor of `like`'s shape and type, `offset` bytes into device memory. */
avk_tensor avk_dense_like(const avk_device *device, const avk_tensor *like, void *handle,
                          uint64_t offset);

/* The host memory that moving `tensor` to or from the device needs on the way. */
size_t avk_bounce_bytes(const avk_device *device, const avk_tensor *tensor);

/* Copies a non-empty tensor. Between the host and a device, the device's side is dense, and
 * `bounce` holds avk_bounce_bytes of the host's. A null `from` stands for zeros. */
avk_status avk_transfer(const avk_call *call, const avk_tensor *to, const avk_tensor *from,
                        void *bounce);

#endif
