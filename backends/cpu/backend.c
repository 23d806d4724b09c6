/* The CPU as a device. */
#include <stdio.h>

#include "backends/cpu/cpu.h"

static bool describe(int index, avk_device_info *info) {
    snprintf(info->name, sizeof info->name, "cpu");
    snprintf(info->description, sizeof info->description, "%d cores", avk_processor_count());
    info->available = 1;
    return index == 0;
}

static avk_status open_device(int index, avk_device **device) {
    (void)index;
    void *memory;
    AVK_TRY(avk_host_alloc(sizeof **device, &memory));
    *device = memory;
    return AVK_OK;
}

static void close_device(avk_device *device) {
    avk_host_free(device);
}

static const avk_kernel *kernel(const avk_device *device, avk_op_id op, int index) {
#define REFERENCE(name) &avk_reference_##name,
    static const avk_kernel *const references[] = {AVK_FOR_EACH_OP(REFERENCE)};
    (void)device;
    return index == 0 ? references[op] : NULL;
}

static avk_status alloc(avk_device *device, size_t bytes, void **handle) {
    (void)device;
    return avk_host_alloc(bytes, handle);
}

static void release(avk_device *device, void *handle) {
    (void)device;
    avk_host_free(handle);
}

static avk_status alloc_scratch(avk_device *device, size_t bytes, void *stream, void **handle) {
    (void)stream;
    return alloc(device, bytes, handle);
}

static void release_scratch(avk_device *device, void *handle, void *stream) {
    (void)stream;
    release(device, handle);
}

static avk_status copy(avk_device *device, const avk_tensor *to, const avk_tensor *from,
                       void *stream) {
    (void)device, (void)stream;
    avk_host_copy(to, from);
    return AVK_OK;
}

const avk_backend avk_cpu_backend = {
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .kernel = kernel,
    .alloc = alloc,
    .release = release,
    .alloc_scratch = alloc_scratch,
    .release_scratch = release_scratch,
    .copy = copy,
};
