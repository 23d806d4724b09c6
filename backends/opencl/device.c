/* Opening a device, by its number or from a caller's handles. */
#include "backends/opencl/device.h"

#include <avkern/opencl.h>
#include <stdlib.h>

#include "backends/opencl/program.h"

enum { MAX_DIMENSIONS = 16, MAX_CONTEXT_DEVICES = 256 };

/* Lowers a limit to what the environment variable `name` says. */
static avk_status cap(const char *name, int64_t least, int64_t *limit) {
    const char *text = avk_env(name);
    if (!text) return AVK_OK;
    char *end;
    const int64_t value = strtoll(text, &end, 10);
    if (*end || value < least)
        return avk_fail(AVK_ERROR_ARGUMENT, "%s is \"%.32s\", expected a number from %d up", name,
                        text, (int)least);
    *limit = avk_min(*limit, value);
    return AVK_OK;
}

static avk_status ask(const avk_cl_device *device, cl_device_info what, size_t size, void *value) {
    return avk_cl_status(avk_cl.GetDeviceInfo(device->id, what, size, value, NULL),
                         "reading the device's limits");
}

static avk_status read_limits(avk_cl_device *device) {
    size_t group, sides[MAX_DIMENSIONS];
    cl_ulong local, buffer;
    cl_uint units;
    cl_device_fp_config floats;
    AVK_TRY(ask(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof group, &group));
    AVK_TRY(ask(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sides, sides));
    AVK_TRY(ask(device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof local, &local));
    AVK_TRY(ask(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof buffer, &buffer));
    AVK_TRY(ask(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units));
    AVK_TRY(ask(device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats));
    device->compute_units = (int)units;
    device->group_limit = avk_min((int64_t)group, (int64_t)sides[0]);
    device->local_limit = (int64_t)local;
    int64_t buffer_limit = (int64_t)(buffer < INT64_MAX ? buffer : INT64_MAX);
    AVK_TRY(cap("AVK_OPENCL_MAX_BUFFER", AVK_ALIGNMENT, &buffer_limit));
    device->head.buffer_limit = (uint64_t)buffer_limit;
    device->rounds_division = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    int64_t subnormals = (floats & CL_FP_DENORM) != 0;
    AVK_TRY(cap("AVK_OPENCL_SUBNORMALS", 0, &subnormals));
    device->flushes = !subnormals;
    AVK_TRY(cap("AVK_OPENCL_MAX_GROUP", 1, &device->group_limit));
    return cap("AVK_OPENCL_MAX_LOCAL", AVK_CL_LOCAL_PER_ITEM, &device->local_limit);
}

/* Retains the handles that are given and creates the others. */
static avk_status acquire(avk_cl_device *device, cl_context context, cl_command_queue queue) {
    cl_int error = CL_SUCCESS;
    if (context) {
        AVK_TRY(avk_cl_status(avk_cl.RetainContext(context), "retaining the context"));
    } else {
        cl_platform_id platform;
        AVK_TRY(ask(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), (void *)&platform));
        const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                    (cl_context_properties)platform, 0};
        context = avk_cl.CreateContext(properties, 1, &device->id, NULL, NULL, &error);
        AVK_TRY(avk_cl_status(error, "creating a context"));
    }
    device->context = context;
    if (queue)
        error = avk_cl.RetainCommandQueue(queue);
    else
        queue = avk_cl.CreateCommandQueue(context, device->id, 0, &error);
    AVK_TRY(avk_cl_status(error, "getting a queue"));
    device->queue = queue;
    return AVK_OK;
}

static avk_status open_on(const avk_opencl_handles *handles, avk_device **result) {
    void *memory;
    AVK_TRY(avk_host_alloc(sizeof(avk_cl_device), &memory));
    avk_cl_device *device = memory;
    *device = (avk_cl_device){.id = handles->device, .lock = AVK_MUTEX_INIT};
    avk_status status = read_limits(device);
    if (status == AVK_OK) status = avk_cl_create_builds(device);
    if (status == AVK_OK) status = acquire(device, handles->context, handles->queue);
    if (status == AVK_OK)
        *result = &device->head;
    else
        avk_cl_close(&device->head);
    return status;
}

avk_status avk_cl_open(int index, avk_device **result) {
    return open_on(&(avk_opencl_handles){.device = avk_cl_device_at(index)}, result);
}

void avk_cl_close(avk_device *head) {
    if (avk_cl_lost_to_fork()) return; /* the driver could wait for a thread that is gone */
    avk_cl_device *device = avk_cl_device_of(head);
    avk_cl_release_builds(device);
    if (device->spare) avk_cl.ReleaseMemObject(device->spare);
    if (device->queue) avk_cl.ReleaseCommandQueue(device->queue);
    if (device->context) avk_cl.ReleaseContext(device->context);
    avk_host_free(device);
}

static avk_status ask_queue(void *queue, cl_command_queue_info what, size_t size, void *value) {
    return avk_cl_status(avk_cl.GetCommandQueueInfo(queue, what, size, value, NULL),
                         "inspecting the queue");
}

/* Fills in the context and the device from the queue; those that are set must agree with it. */
static avk_status follow_queue(avk_opencl_handles *handles) {
    void *context, *id;
    cl_command_queue_properties properties;
    AVK_TRY(ask_queue(handles->queue, CL_QUEUE_CONTEXT, sizeof context, (void *)&context));
    AVK_TRY(ask_queue(handles->queue, CL_QUEUE_DEVICE, sizeof id, (void *)&id));
    AVK_TRY(ask_queue(handles->queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties));
    if ((handles->context && handles->context != context) ||
        (handles->device && handles->device != id))
        return avk_fail(AVK_ERROR_ARGUMENT, "the queue belongs to another context or device");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return avk_fail(AVK_ERROR_ARGUMENT, "the queue is out of order, expected an in-order one");
    handles->context = context;
    handles->device = id;
    return AVK_OK;
}

/* Fills in the device from the context; one that is set must be the context's. */
static avk_status follow_context(avk_opencl_handles *handles) {
    cl_device_id ids[MAX_CONTEXT_DEVICES];
    size_t bytes;
    AVK_TRY(avk_cl_status(avk_cl.GetContextInfo(handles->context, CL_CONTEXT_DEVICES, sizeof ids,
                                                (void *)ids, &bytes),
                          "inspecting the context"));
    if (!handles->device) handles->device = ids[0];
    for (size_t i = 0; i < bytes / sizeof(cl_device_id); i++)
        if (ids[i] == handles->device) return AVK_OK;
    return avk_fail(AVK_ERROR_ARGUMENT, "the device is not one of the context's");
}

avk_status avk_cl_queue_of(const avk_cl_device *device, void *stream, cl_command_queue *queue) {
    *queue = stream ? stream : device->queue;
    if (*queue == device->queue) return AVK_OK;
    return follow_queue(
        &(avk_opencl_handles){.context = device->context, .device = device->id, .queue = stream});
}

#define OLDEST_HANDLES AVK_SIZE_THROUGH(avk_opencl_handles, queue)

static avk_status adopt(const avk_opencl_handles *given, avk_context **context) {
    if (!context) return avk_fail(AVK_ERROR_ARGUMENT, "the place for the context is null");
    *context = NULL;
    avk_opencl_handles handles;
    AVK_TRY(avk_read_sized(&handles, sizeof handles, OLDEST_HANDLES, given, "handles"));
    if (!handles.queue && !handles.context)
        return avk_fail(AVK_ERROR_ARGUMENT, "handles has neither a queue nor a context");
    AVK_TRY(avk_cl_load());
    AVK_TRY(handles.queue ? follow_queue(&handles) : follow_context(&handles));
    avk_device_info info;
    avk_cl_describe_device(handles.device, &info);
    if (!info.available)
        return avk_fail(AVK_ERROR_NO_DEVICE, "the device is not available: %s", info.reason);
    avk_device *device;
    AVK_TRY(open_on(&handles, &device));
    device->backend = &avk_opencl_backend;
    device->info = info;
    return avk_adopt_device(device, context);
}

avk_status avk_open_opencl(const avk_opencl_handles *handles, avk_context **context) {
    return avk_blame(adopt(handles, context), "avk_open_opencl");
}

static avk_status reveal(const avk_context *context, avk_opencl_handles *handles) {
    if (!context) return avk_fail(AVK_ERROR_ARGUMENT, "the context is null");
    avk_device *head = avk_device_of(context);
    if (head->backend != &avk_opencl_backend)
        return avk_fail(AVK_ERROR_ARGUMENT, "the context is on %s", head->info.name);
    const avk_cl_device *device = avk_cl_device_of(head);
    const avk_opencl_handles own = {sizeof own, device->context, device->id, device->queue};
    return avk_write_sized(handles, &own, sizeof own, OLDEST_HANDLES, "handles");
}

avk_status avk_context_opencl(const avk_context *context, avk_opencl_handles *handles) {
    return avk_blame(reveal(context, handles), "avk_context_opencl");
}
