/* The public helpers for device memory. */
#include "core/context.h"
#include "core/overlap.h"
#include "core/transfer.h"
#include "core/validate.h"

static avk_status alloc(avk_context *context, const avk_tensor *like, avk_tensor *tensor) {
    if (!context) return avk_fail(AVK_ERROR_ARGUMENT, "the context is null");
    if (!tensor) return avk_fail(AVK_ERROR_ARGUMENT, "the place for the tensor is null");
    AVK_TRY(avk_check_shape("the tensor", like));
    avk_device *device = context->device;
    void *handle = NULL;
    AVK_TRY(avk_enter(device));
    const avk_status status =
        device->backend->alloc(device, (size_t)avk_max(avk_dense_bytes(like), 1), &handle);
    avk_leave(device);
    if (status != AVK_OK) return status;
    *tensor = avk_dense_like(device, like, handle, 0);
    avk_make_dense(tensor);
    return AVK_OK;
}

avk_status avk_alloc(avk_context *context, avk_dtype dtype, int rank, const int64_t *shape,
                     avk_tensor *tensor) {
    const avk_tensor like = avk_host_tensor(NULL, dtype, rank, shape);
    return avk_blame(alloc(context, &like, tensor), "avk_alloc");
}

void avk_free(avk_context *context, avk_tensor *tensor) {
    if (!context || !tensor || !tensor->data) return;
    avk_device *device = context->device;
    if (!avk_on_device(device, tensor) || avk_enter(device) != AVK_OK) return;
    device->backend->release(device, tensor->data);
    avk_leave(device);
    *tensor = (avk_tensor){0};
}

/* Crosses between the host and a strided device tensor by way of a dense one. */
static avk_status cross_through_scratch(const avk_call *call, const avk_tensor *to,
                                        const avk_tensor *from, void *bounce) {
    avk_device *device = call->device;
    void *scratch;
    AVK_TRY(device->backend->alloc_scratch(device, (size_t)avk_dense_bytes(to), call->stream,
                                           &scratch));
    const avk_tensor dense = avk_dense_like(device, to, scratch, 0);
    avk_status status = avk_transfer(call, &dense, from, bounce);
    if (status == AVK_OK) status = avk_transfer(call, to, &dense, bounce);
    device->backend->release_scratch(device, scratch, call->stream);
    return status;
}

static avk_status copy_entered(const avk_call *call, avk_tensor to, avk_tensor from) {
    avk_device *device = call->device;
    AVK_TRY(avk_check_tensor(device, "the source", &from, false));
    AVK_TRY(avk_check_tensor(device, "the target", &to, true));
    if (!avk_same_shape(&to, &from))
        return avk_fail(AVK_ERROR_SHAPE, "the target has shape %s, expected %s",
                        avk_format_shape(&to).text, avk_format_shape(&from).text);
    if (to.dtype != from.dtype)
        return avk_fail(AVK_ERROR_TYPE, "the target is %s, expected %s", avk_dtype_name(to.dtype),
                        avk_dtype_name(from.dtype));
    if (avk_element_count(&to) == 0 || avk_same_view(&to, &from)) return AVK_OK;
    if (avk_overlap(&to, &from))
        return avk_fail(AVK_ERROR_LAYOUT, "the target overlaps the source");
    if (!avk_on_device(device, &to) || !avk_on_device(device, &from))
        AVK_TRY(avk_wait_for(device, call->stream));
    if (to.memory == from.memory) return avk_transfer(call, &to, &from, NULL);

    const bool uploads = avk_on_device(device, &to);
    void *bounce;
    AVK_TRY(avk_host_alloc(avk_bounce_bytes(device, uploads ? &from : &to), &bounce));
    const avk_status status = avk_is_dense(uploads ? &to : &from)
                                  ? avk_transfer(call, &to, &from, bounce)
                                  : cross_through_scratch(call, &to, &from, bounce);
    avk_host_free(bounce);
    return status == AVK_OK ? avk_wait_for(device, call->stream) : status;
}

static avk_status copy(avk_context *context, const avk_tensor *to, const avk_tensor *from,
                       const avk_call_options *given) {
    avk_call_options options;
    AVK_TRY(avk_begin_call(context, given, &options));
    if (!to || !from)
        return avk_fail(AVK_ERROR_ARGUMENT, "the %s is null", to ? "source" : "target");
    AVK_TRY(avk_enter(context->device));
    const avk_call call = {
        .device = context->device, .stream = options.stream, .threads = (int)options.threads};
    const avk_status status = copy_entered(&call, *to, *from);
    avk_leave(context->device);
    return status;
}

avk_status avk_copy(avk_context *context, const avk_tensor *to, const avk_tensor *from,
                    const avk_call_options *options) {
    return avk_blame(copy(context, to, from, options), "avk_copy");
}

avk_status avk_wait(avk_context *context, void *stream) {
    if (!context) return avk_fail(AVK_ERROR_ARGUMENT, "avk_wait: the context is null");
    AVK_TRY(avk_blame(avk_enter(context->device), "avk_wait"));
    const avk_status status = avk_wait_for(context->device, stream);
    avk_leave(context->device);
    return avk_blame(status, "avk_wait");
}
