#include "core/transfer.h"

avk_tensor avk_dense_like(const avk_device *device, const avk_tensor *like, void *handle,
                          uint64_t offset) {
    avk_tensor dense = avk_host_tensor(handle, like->dtype, like->rank, like->shape);
    dense.offset = offset;
    dense.memory = device->info.memory;
    dense.device = dense.memory == AVK_MEMORY_CUDA ? device->info.index : 0;
    avk_simplify(&dense);
    return dense;
}

size_t avk_bounce_bytes(const avk_device *device, const avk_tensor *tensor) {
    if (avk_on_device(device, tensor) || avk_is_dense(tensor)) return 0;
    return (size_t)avk_dense_bytes(tensor);
}

avk_status avk_transfer(const avk_call *call, const avk_tensor *to, const avk_tensor *from,
                        void *bounce) {
    avk_device *device = call->device;
    const avk_backend *backend = device->backend;
    const bool to_device = avk_on_device(device, to);
    if (!from || to_device == avk_on_device(device, from)) {
        if (to_device) return backend->copy(call, to, from);
        avk_host_copy(to, from);
        return AVK_OK;
    }
    const avk_tensor *host = to_device ? from : to;
    const bool bounces = !avk_is_dense(host);
    const avk_tensor dense =
        avk_host_tensor(bounces ? bounce : host->data, host->dtype, host->rank, host->shape);
    if (to_device) {
        if (bounces) avk_host_copy(&dense, from);
        return backend->upload(device, to, dense.data, call->stream);
    }
    AVK_TRY(backend->download(device, dense.data, from, call->stream));
    if (bounces) avk_host_copy(to, &dense);
    return AVK_OK;
}
