/* Listing and opening CUDA devices. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "backends/cuda/runtime/kernels.h"
#include "backends/cuda/runtime/limit.h"
#include "backends/cuda/runtime/lists.h"
#include "backends/cuda/runtime/memory.h"

enum { OLDEST_ARCH = 75 };

/* The first driver whose graphs can hold a programmatic dependent launch. */
enum { GRAPHS_OVERLAP_LAUNCHES = 12030 };

/* Whether a card can run this build shows only once it has a context, which listing must not
 * create. So opening a device notes the error for the list. */
static _Atomic CUresult probe_errors[AVK_CUDA_MAX_DEVICES];

/* Does nothing after an error. */
static int attribute(CUdevice card, CUdevice_attribute which, CUresult *error) {
    int value = 0;
    if (*error == CUDA_SUCCESS) *error = avk_driver.cuDeviceGetAttribute(&value, which, card);
    return value;
}

static void describe_card(int index, avk_device_info *info) {
    CUdevice card = 0;
    CUresult error = avk_driver.cuDeviceGet(&card, index);
    if (error == CUDA_SUCCESS)
        error = avk_driver.cuDeviceGetName(info->description, sizeof info->description - 1, card);
    const int major = attribute(card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &error);
    const int minor = attribute(card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &error);
    if (error != CUDA_SUCCESS)
        snprintf(info->reason, sizeof info->reason, "%s", avk_cuda_error_text(error));
    else if (major * 10 + minor < OLDEST_ARCH)
        snprintf(info->reason, sizeof info->reason,
                 "the card has compute capability %d.%d, and avkern needs 7.5 or later", major,
                 minor);
    else if (probe_errors[index] != CUDA_SUCCESS)
        snprintf(info->reason, sizeof info->reason,
                 "it needs a build for compute capability %d.%d, or one with PTX and a driver for "
                 "CUDA %d.%d or later (%s)",
                 major, minor, CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10,
                 avk_cuda_error_text(probe_errors[index]));
    else
        info->available = 1;
}

static bool describe(int index, avk_device_info *info) {
    info->is_gpu = 1;
    info->memory = AVK_MEMORY_CUDA;
    const int count = avk_cuda_count_cards(info->reason, sizeof info->reason);
    if (count == 0) {
        snprintf(info->name, sizeof info->name, "cuda");
        return index == 0;
    }
    if (index >= count || index >= AVK_CUDA_MAX_DEVICES) return false;
    snprintf(info->name, sizeof info->name, "cuda:%d", index);
    describe_card(index, info);
    avk_cuda_describe_limit(info);
    return true;
}

static avk_status enter(avk_device *device) {
    return avk_cuda_setup_status(avk_driver.cuCtxPushCurrent(((avk_cuda_device *)device)->context),
                                 "entering the device");
}

static void leave(avk_device *device) {
    (void)device;
    CUcontext context;
    avk_driver.cuCtxPopCurrent(&context);
}

static bool blames_the_build(CUresult error) {
    return error == CUDA_ERROR_NO_BINARY_FOR_GPU || error == CUDA_ERROR_NOT_FOUND ||
           error == CUDA_ERROR_INVALID_IMAGE || error == CUDA_ERROR_INVALID_PTX ||
           error == CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
           error == CUDA_ERROR_JIT_COMPILER_NOT_FOUND ||
           error == CUDA_ERROR_JIT_COMPILATION_DISABLED;
}

static avk_status read_limits(avk_cuda_device *device) {
    const CUdevice card = device->card;
    CUresult error = CUDA_SUCCESS;
    device->capability = 10 * attribute(card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &error);
    device->capability += attribute(card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &error);
    device->multiprocessors = attribute(card, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &error);
    device->shared_per_block =
        attribute(card, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &error);
    device->shared_per_multiprocessor =
        attribute(card, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, &error);
    device->l2_bytes = attribute(card, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &error);
    return avk_cuda_status(error, "reading the device's limits");
}

static avk_status set_up(avk_cuda_device *device) {
    AVK_TRY(read_limits(device));
    const CUresult error = avk_cuda_probe(device);
    if (blames_the_build(error)) {
        avk_device_info info = {0};
        probe_errors[device->index] = error;
        describe_card(device->index, &info);
        return avk_fail(AVK_ERROR_NO_DEVICE, "cuda:%d is not available: %s", device->index,
                        info.reason);
    }
    AVK_TRY(avk_cuda_setup_status(error, "loading the kernels"));
    AVK_TRY(avk_cuda_apply_limit(device));
    device->overlaps_launches = device->arch >= 90 && avk_driver.version >= GRAPHS_OVERLAP_LAUNCHES;
    /* CUDA's own switch, for programs that cannot have a first launch wait for its code. */
    const char *loading = avk_env("CUDA_MODULE_LOADING");
    if (loading && !strcmp(loading, "EAGER")) AVK_TRY(avk_cuda_load_all(device));
    return avk_cuda_create_pool(device);
}

/* The primary context stays retained for good, as under the runtime API: releasing it could destroy
 * the work and the memory of others. */
static void close_device(avk_device *head) {
    avk_cuda_device *device = (avk_cuda_device *)head;
    if (device->pool && enter(head) == AVK_OK) {
        avk_driver.cuMemPoolDestroy(device->pool);
        leave(head);
    }
    avk_host_free(device);
}

static avk_status open_device(int index, avk_device **result) {
    CUdevice card;
    CUcontext context;
    void *memory;
    AVK_TRY(avk_cuda_setup_status(avk_driver.cuDeviceGet(&card, index), "finding the device"));
    AVK_TRY(avk_cuda_setup_status(avk_driver.cuDevicePrimaryCtxRetain(&context, card),
                                  "creating the device's context"));
    AVK_TRY(avk_host_alloc(sizeof(avk_cuda_device), &memory));
    avk_cuda_device *device = memory;
    *device = (avk_cuda_device){.index = index, .card = card, .context = context};
    avk_status status = enter(&device->head);
    if (status == AVK_OK) {
        /* The first call may come while the caller is capturing a graph. */
        const CUstreamCaptureMode mode = avk_cuda_relax_capture();
        status = set_up(device);
        avk_cuda_restore_capture(mode);
        leave(&device->head);
    }
    if (status == AVK_OK)
        *result = &device->head;
    else
        close_device(&device->head);
    return status;
}

static const avk_kernel *kernel(const avk_device *device, avk_op_id op, int index) {
#define KERNELS(name) avk_cuda_##name,
    static const avk_kernel *const *const lists[] = {AVK_FOR_EACH_OP(KERNELS)};
    (void)device;
    return lists[op][index];
}

const avk_backend avk_cuda_backend = {
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .kernel = kernel,
    .enter = enter,
    .leave = leave,
    .alloc = avk_cuda_alloc,
    .release = avk_cuda_release,
    .alloc_scratch = avk_cuda_alloc_scratch,
    .release_scratch = avk_cuda_release_scratch,
    .upload = avk_cuda_upload,
    .download = avk_cuda_download,
    .copy = avk_cuda_copy,
    .wait = avk_cuda_wait,
};
