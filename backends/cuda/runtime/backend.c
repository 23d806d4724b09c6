/* CUDA devices, their memory and their streams. */
#include <stdatomic.h>
#include <stdio.h>

#include "backends/cuda/runtime/device.h"

enum { OLDEST_ARCH = 75, MAX_DEVICES = 64 };

/* The first driver whose graphs can hold a programmatic dependent launch. */
enum { GRAPHS_OVERLAP_LAUNCHES = 12030 };

/* Scratch memory up to this much stays in the pool between calls. */
#define KEPT_SCRATCH (UINT64_C(256) << 20)

/* cudaSetDevice would create a context on the device that it switches back to, so the backend
 * pushes and pops the primary context itself. The driver is loaded here, not linked. */
static struct {
    void *library;
    int (*get_device)(int *device, int ordinal);
    int (*retain)(void **context, int device);
    int (*push)(void *context);
    int (*pop)(void **context);
    bool complete;
} driver;

static void load_driver(void) {
    void *library = driver.library = avk_load_library("libcuda.so.1");
    driver.complete = library && avk_load_symbol(library, "cuDeviceGet", &driver.get_device) &&
                      avk_load_symbol(library, "cuDevicePrimaryCtxRetain", &driver.retain) &&
                      avk_load_symbol(library, "cuCtxPushCurrent_v2", &driver.push) &&
                      avk_load_symbol(library, "cuCtxPopCurrent_v2", &driver.pop);
}

static bool have_driver(void) {
    static avk_once_flag once = AVK_ONCE_INIT;
    avk_once(&once, load_driver);
    return driver.complete;
}

bool avk_cuda_driver_function(const char *name, void *slot) {
    return have_driver() && avk_load_symbol(driver.library, name, slot);
}

avk_status avk_cuda_status(cudaError_t error, const char *action) {
    if (error == cudaSuccess) return AVK_OK;
    cudaGetLastError(); /* this copy of the runtime is the library's own */
    return avk_fail(AVK_ERROR_DEVICE, "%s failed: %s (%s)", action, cudaGetErrorString(error),
                    cudaGetErrorName(error));
}

/* For a step that comes before anything is written, so that a lack of memory can say so. */
static avk_status setup_status(cudaError_t error, const char *action) {
    const avk_status status = avk_cuda_status(error, action);
    return error == cudaErrorMemoryAllocation ? AVK_ERROR_MEMORY : status;
}

/* The runtime numbers its errors as the driver does. */
static avk_status driver_status(int error, const char *action) {
    return setup_status((cudaError_t)error, action);
}

/* While any thread captures a graph, CUDA refuses to allocate unless this thread's mode is relaxed.
 */
static enum cudaStreamCaptureMode swap_capture_mode(enum cudaStreamCaptureMode mode) {
    cudaThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

static void explain_absence(cudaError_t error, avk_device_info *info) {
    int version = 0;
    snprintf(info->name, sizeof info->name, "cuda");
    if (!have_driver())
        snprintf(info->reason, sizeof info->reason, "no NVIDIA driver (libcuda.so.1) was found");
    else if (error == cudaErrorInsufficientDriver && cudaDriverGetVersion(&version) == cudaSuccess)
        snprintf(info->reason, sizeof info->reason,
                 "this build needs an NVIDIA driver for CUDA %d or later, and the one installed is "
                 "for CUDA %d.%d",
                 CUDART_VERSION / 1000, version / 1000, version % 1000 / 10);
    else
        snprintf(info->reason, sizeof info->reason, "%s%s", cudaGetErrorString(error),
                 avk_fork_depth() ? " (CUDA does not survive a fork)" : "");
}

/* Whether a card can run this build shows only once it has a context, which listing must not
 * create. So opening a device notes the error for the list. */
static _Atomic cudaError_t probe_errors[MAX_DEVICES];

static void explain_unfit(const struct cudaDeviceProp *card, cudaError_t error,
                          avk_device_info *info) {
    if (card->major * 10 + card->minor < OLDEST_ARCH)
        snprintf(info->reason, sizeof info->reason,
                 "the card has compute capability %d.%d, and avkern needs 7.5 or later",
                 card->major, card->minor);
    else if (error != cudaSuccess)
        snprintf(info->reason, sizeof info->reason,
                 "it needs a build for compute capability %d.%d, or one with PTX and a driver for "
                 "CUDA %d.%d or later (%s)",
                 card->major, card->minor, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10,
                 cudaGetErrorString(error));
}

static bool describe(int index, avk_device_info *info) {
    info->is_gpu = 1;
    info->memory = AVK_MEMORY_CUDA;
    int count = 0;
    cudaError_t error = have_driver() ? cudaGetDeviceCount(&count) : cudaErrorInsufficientDriver;
    if (error != cudaSuccess || count == 0) {
        explain_absence(error == cudaSuccess ? cudaErrorNoDevice : error, info);
        return index == 0;
    }
    if (index >= count || index >= MAX_DEVICES) return false;
    snprintf(info->name, sizeof info->name, "cuda:%d", index);
    struct cudaDeviceProp card;
    error = cudaGetDeviceProperties(&card, index);
    if (error != cudaSuccess) {
        snprintf(info->reason, sizeof info->reason, "%s", cudaGetErrorString(error));
        return true;
    }
    snprintf(info->description, sizeof info->description, "%.127s", card.name);
    explain_unfit(&card, probe_errors[index], info);
    info->available = !*info->reason;
    return true;
}

static avk_status enter(avk_device *device) {
    return driver_status(driver.push(((avk_cuda_device *)device)->context), "entering the device");
}

static void leave(avk_device *device) {
    (void)device;
    void *context;
    driver.pop(&context);
}

static avk_status create_pool(int index, avk_cuda_device *device) {
    int supported = 0;
    cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, index);
    if (!supported) return AVK_OK;
    const struct cudaMemPoolProps properties = {
        .allocType = cudaMemAllocationTypePinned,
        .location = {.type = cudaMemLocationTypeDevice, .id = index},
    };
    AVK_TRY(setup_status(cudaMemPoolCreate(&device->pool, &properties), "creating a memory pool"));
    uint64_t kept = KEPT_SCRATCH;
    cudaMemPoolSetAttribute(device->pool, cudaMemPoolAttrReleaseThreshold, &kept);
    return AVK_OK;
}

static bool blames_the_build(cudaError_t error) {
    return error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction ||
           error == cudaErrorInvalidKernelImage || error == cudaErrorInvalidPtx ||
           error == cudaErrorUnsupportedPtxVersion || error == cudaErrorJitCompilerNotFound ||
           error == cudaErrorJitCompilationDisabled;
}

static avk_status inspect(int index, avk_cuda_device *device) {
    struct cudaDeviceProp card;
    AVK_TRY(avk_cuda_status(cudaGetDeviceProperties(&card, index), "reading the device's limits"));
    device->multiprocessors = card.multiProcessorCount;
    device->shared_per_block = (int)card.sharedMemPerBlockOptin;
    device->shared_per_multiprocessor = (int)card.sharedMemPerMultiprocessor;
    device->l2_bytes = card.l2CacheSize;
    const cudaError_t error = avk_cuda_probe(device);
    int version = 0;
    cudaDriverGetVersion(&version);
    device->overlaps_launches = device->arch >= 90 && version >= GRAPHS_OVERLAP_LAUNCHES;
    if (error == cudaSuccess) return create_pool(index, device);
    if (!blames_the_build(error)) return setup_status(error, "loading the kernels");
    cudaGetLastError();
    avk_device_info info;
    explain_unfit(&card, probe_errors[index] = error, &info);
    return avk_fail(AVK_ERROR_NO_DEVICE, "cuda:%d is not available: %s", index, info.reason);
}

/* The primary context stays retained for good, as under the runtime API: releasing it could destroy
 * the work and the memory of others. */
static void close_device(avk_device *head) {
    avk_cuda_device *device = (avk_cuda_device *)head;
    if (device->pool && enter(head) == AVK_OK) {
        cudaMemPoolDestroy(device->pool);
        leave(head);
    }
    avk_host_free(device);
}

static avk_status open_device(int index, avk_device **result) {
    int handle;
    void *context, *memory;
    AVK_TRY(driver_status(driver.get_device(&handle, index), "finding the device"));
    AVK_TRY(driver_status(driver.retain(&context, handle), "creating the device's context"));
    AVK_TRY(avk_host_alloc(sizeof(avk_cuda_device), &memory));
    avk_cuda_device *device = memory;
    *device = (avk_cuda_device){.context = context};
    avk_status status = enter(&device->head);
    if (status == AVK_OK) {
        /* The first call may come while the caller is capturing a graph. */
        const enum cudaStreamCaptureMode mode = swap_capture_mode(cudaStreamCaptureModeRelaxed);
        status = inspect(index, device);
        swap_capture_mode(mode);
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

static avk_status allocation_status(cudaError_t error, size_t bytes) {
    if (error == cudaSuccess) return AVK_OK;
    char action[64];
    snprintf(action, sizeof action, "allocating %zu bytes on the GPU", bytes);
    return setup_status(error, action);
}

static avk_status alloc(avk_device *device, size_t bytes, void **handle) {
    (void)device;
    return allocation_status(cudaMalloc(handle, bytes), bytes);
}

static void release(avk_device *device, void *handle) {
    (void)device;
    cudaFree(handle);
}

static avk_status alloc_scratch(avk_device *device, size_t bytes, void *stream, void **handle) {
    cudaMemPool_t pool = ((avk_cuda_device *)device)->pool;
    if (!pool) return alloc(device, bytes, handle);
    const enum cudaStreamCaptureMode mode = swap_capture_mode(cudaStreamCaptureModeRelaxed);
    const cudaError_t error = cudaMallocFromPoolAsync(handle, bytes, pool, stream);
    swap_capture_mode(mode);
    return allocation_status(error, bytes);
}

static void release_scratch(avk_device *device, void *handle, void *stream) {
    if (!((avk_cuda_device *)device)->pool) {
        release(device, handle); /* cudaFree waits for the device */
        return;
    }
    const enum cudaStreamCaptureMode mode = swap_capture_mode(cudaStreamCaptureModeRelaxed);
    cudaFreeAsync(handle, stream);
    swap_capture_mode(mode);
}

static avk_status wait_for_stream(avk_device *device, void *stream) {
    (void)device;
    enum cudaStreamCaptureStatus capture;
    AVK_TRY(avk_cuda_status(cudaStreamIsCapturing(stream, &capture), "querying the stream"));
    if (capture != cudaStreamCaptureStatusNone)
        return avk_fail(AVK_ERROR_UNSUPPORTED,
                        "a host tensor or a wait cannot be captured in a CUDA graph");
    return avk_cuda_status(cudaStreamSynchronize(stream), "waiting for the stream");
}

static avk_status cross(avk_device *device, void *to, const void *from, int64_t bytes,
                        enum cudaMemcpyKind kind, void *stream) {
    AVK_TRY(avk_cuda_status(cudaMemcpyAsync(to, from, (size_t)bytes, kind, stream), "copying"));
    return wait_for_stream(device, stream);
}

static avk_status upload(avk_device *device, const avk_tensor *to, const void *from, void *stream) {
    return cross(device, to->data, from, avk_dense_bytes(to), cudaMemcpyHostToDevice, stream);
}

static avk_status download(avk_device *device, void *to, const avk_tensor *from, void *stream) {
    return cross(device, to, from->data, avk_dense_bytes(from), cudaMemcpyDeviceToHost, stream);
}

const avk_backend avk_cuda_backend = {
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .kernel = kernel,
    .enter = enter,
    .leave = leave,
    .alloc = alloc,
    .release = release,
    .alloc_scratch = alloc_scratch,
    .release_scratch = release_scratch,
    .upload = upload,
    .download = download,
    .copy = avk_cuda_copy,
    .wait = wait_for_stream,
};
