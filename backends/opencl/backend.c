/* The OpenCL backend's slots: its kernels, its memory, and copies. */
#include <inttypes.h>

#include "backends/opencl/program.h"

/* Some drivers take longer to allocate than a kernel takes to run, so scratch memory up to this
 * much is kept between calls. */
#define KEPT_SCRATCH ((size_t)256 << 20)

enum { WIDEST_ACCESS = 16, TURNED_ROWS = 32 };

extern const char avk_copy_cl[];
static const avk_cl_program copier = {
    .name = "copy", .sources = SOURCES(avk_copy_cl), .constants = CONSTANTS(CONSTANT(TURNED_ROWS))};

static const avk_kernel *kernel(const avk_device *device, avk_op_id op, int index) {
    (void)device;
    const avk_kernel *k = avk_cl_ops[op]->kernels;
    while (k->name && index-- > 0) k++;
    return k->name ? k : NULL;
}

static avk_status enter(avk_device *device) {
    (void)device;
    return avk_cl_lost_to_fork() ? avk_fail(AVK_ERROR_DEVICE, "OpenCL does not survive a fork")
                                 : AVK_OK;
}

static avk_status prepare(avk_device *head, avk_op_id op, avk_dtype dtype) {
    if (dtype == AVK_FLOAT64)
        return avk_fail(AVK_ERROR_UNSUPPORTED, "float64 is unsupported on %s", head->info.name);
    for (const avk_cl_program *const *program = avk_cl_ops[op]->programs; *program; program++)
        AVK_TRY(avk_cl_prepare(avk_cl_device_of(head), *program, dtype));
    return avk_cl_prepare(avk_cl_device_of(head), &copier, AVK_FLOAT32);
}

static avk_status ask_buffer(cl_mem buffer, cl_mem_info what, size_t size, void *value) {
    const cl_int error = avk_cl.GetMemObjectInfo(buffer, what, size, value, NULL);
    if (error == CL_INVALID_MEM_OBJECT) return avk_fail(AVK_ERROR_ARGUMENT, "it is not a cl_mem");
    return avk_cl_status(error, "inspecting its buffer");
}

static avk_status check(avk_device *head, void *handle, uint64_t end) {
    void *context, *host;
    cl_mem_object_type type;
    size_t size;
    AVK_TRY(ask_buffer(handle, CL_MEM_CONTEXT, sizeof context, (void *)&context));
    AVK_TRY(ask_buffer(handle, CL_MEM_TYPE, sizeof type, &type));
    AVK_TRY(ask_buffer(handle, CL_MEM_SIZE, sizeof size, &size));
    AVK_TRY(ask_buffer(handle, CL_MEM_HOST_PTR, sizeof host, (void *)&host));
    if (context != avk_cl_device_of(head)->context)
        return avk_fail(AVK_ERROR_LOCATION, "its buffer belongs to another OpenCL context");
    if (type != CL_MEM_OBJECT_BUFFER)
        return avk_fail(AVK_ERROR_ARGUMENT, "its cl_mem is not a buffer");
    if (end > size)
        return avk_fail(AVK_ERROR_LAYOUT, "it ends at byte %" PRIu64 " of a buffer of %zu", end,
                        size);
    if ((uintptr_t)host % WIDEST_ACCESS)
        return avk_fail(AVK_ERROR_LAYOUT, "its buffer uses host memory not aligned to %d bytes",
                        WIDEST_ACCESS);
    return AVK_OK;
}

static avk_status alloc(avk_device *head, size_t bytes, void **handle) {
    const avk_cl_device *device = avk_cl_device_of(head);
    if (bytes > head->buffer_limit)
        return avk_fail(AVK_ERROR_MEMORY,
                        "a buffer of %zu bytes is beyond %s's allocation limit of %" PRIu64, bytes,
                        head->info.name, head->buffer_limit);
    cl_int error;
    *handle = avk_cl.CreateBuffer(device->context, CL_MEM_READ_WRITE, bytes, NULL, &error);
    return avk_cl_status(error, "allocating a buffer");
}

/* OpenCL keeps a buffer until the commands that use it are done. */
static void release(avk_device *device, void *handle) {
    (void)device;
    avk_cl.ReleaseMemObject(handle);
}

/* Only the default queue has the spare buffer, so that queue's order keeps its uses apart. */
static bool has_spare(const avk_cl_device *device, const void *stream) {
    return !stream || stream == device->queue;
}

static avk_status alloc_scratch(avk_device *head, size_t bytes, void *stream, void **handle) {
    avk_cl_device *device = avk_cl_device_of(head);
    *handle = NULL;
    avk_lock(&device->lock);
    if (has_spare(device, stream) && device->spare_bytes >= bytes) {
        *handle = device->spare;
        device->spare = NULL;
        device->spare_bytes = 0;
    }
    avk_unlock(&device->lock);
    return *handle ? AVK_OK : alloc(head, bytes, handle);
}

static void release_scratch(avk_device *head, void *handle, void *stream) {
    avk_cl_device *device = avk_cl_device_of(head);
    size_t bytes = 0;
    avk_cl.GetMemObjectInfo(handle, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    cl_mem surplus = handle;
    avk_lock(&device->lock);
    if (has_spare(device, stream) && bytes > device->spare_bytes && bytes <= KEPT_SCRATCH) {
        surplus = device->spare;
        device->spare = handle;
        device->spare_bytes = bytes;
    }
    avk_unlock(&device->lock);
    if (surplus) release(head, surplus);
}

static avk_status upload(avk_device *head, const avk_tensor *to, const void *from, void *stream) {
    cl_command_queue queue;
    AVK_TRY(avk_cl_queue_of(avk_cl_device_of(head), stream, &queue));
    return avk_cl_status(avk_cl.EnqueueWriteBuffer(queue, to->data, CL_TRUE, to->offset,
                                                   (size_t)avk_dense_bytes(to), from, 0, NULL,
                                                   NULL),
                         "copying to the device");
}

static avk_status download(avk_device *head, void *to, const avk_tensor *from, void *stream) {
    cl_command_queue queue;
    AVK_TRY(avk_cl_queue_of(avk_cl_device_of(head), stream, &queue));
    return avk_cl_command_status(avk_cl.EnqueueReadBuffer(queue, from->data, CL_TRUE, from->offset,
                                                          (size_t)avk_dense_bytes(from), to, 0,
                                                          NULL, NULL),
                                 "copying from the device");
}

static avk_status copy_strided(const avk_call *call, avk_tensor *to, avk_tensor *from) {
    const int last = to->rank - 1;
    int fastest = last;
    for (int d = 0; d < last; d++)
        if (from->strides[d] && from->strides[d] < from->strides[fastest]) fastest = d;
    const bool turns = fastest < last && to->dtype != AVK_FLOAT64;
    if (turns) avk_move_dim(to, fastest, last - 1), avk_move_dim(from, fastest, last - 1);
    struct {
        cl_long rank, shape[AVK_MAX_RANK], to[AVK_MAX_RANK], from[AVK_MAX_RANK];
    } dims = {.rank = to->rank};
    for (int d = 0; d < to->rank; d++) {
        dims.shape[d] = to->shape[d];
        dims.to[d] = to->strides[d];
        dims.from[d] = from->strides[d];
    }
    int64_t count = avk_element_count(to);
    if (turns)
        count = count / to->shape[last - 1] * avk_ceil_div(to->shape[last - 1], TURNED_ROWS) * 4;
    return avk_cl_launch_items(call, &copier, turns ? "turn" : "copy", count, TENSOR(*to),
                               TENSOR(*from), STRUCT(dims), LONG(count));
}

static avk_status copy(const avk_call *call, const avk_tensor *target, const avk_tensor *source) {
    avk_tensor to = *target, from = source ? *source : (avk_tensor){0};
    avk_merge_dims((avk_tensor *[]){&to, &from}, source ? 2 : 1, -1);
    if (!source || !avk_is_dense(&to) || !avk_is_dense(&from))
        return copy_strided(
            &(avk_call){.device = call->device, .stream = call->stream, .dtype = AVK_FLOAT32}, &to,
            &from);
    cl_command_queue queue;
    AVK_TRY(avk_cl_queue_of(avk_cl_device_of(call->device), call->stream, &queue));
    return avk_cl_command_status(avk_cl.EnqueueCopyBuffer(queue, from.data, to.data, from.offset,
                                                          to.offset, (size_t)avk_dense_bytes(&to),
                                                          0, NULL, NULL),
                                 "copying");
}

static avk_status wait_for_queue(avk_device *head, void *stream) {
    cl_command_queue queue;
    AVK_TRY(avk_cl_queue_of(avk_cl_device_of(head), stream, &queue));
    return avk_cl_command_status(avk_cl.Finish(queue), "waiting for the queue");
}

const avk_backend avk_opencl_backend = {
    .describe = avk_cl_describe,
    .open = avk_cl_open,
    .close = avk_cl_close,
    .kernel = kernel,
    .enter = enter,
    .check = check,
    .prepare = prepare,
    .alloc = alloc,
    .release = release,
    .alloc_scratch = alloc_scratch,
    .release_scratch = release_scratch,
    .upload = upload,
    .download = download,
    .copy = copy,
    .wait = wait_for_queue,
};
