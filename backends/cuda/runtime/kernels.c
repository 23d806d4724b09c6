/* Each .cu file's fatbin goes to the driver when one of its kernels is first wanted. It goes as a
 * library, whose handles belong to no context: they serve every device, and outlive a reset. */
#include "backends/cuda/runtime/kernels.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "backends/cuda/runtime/limit.h"
#include "core/os.h"

typedef struct fatbin {
    const void *bytes;
    CUlibrary library; /* under `loading` */
} fatbin;

typedef struct kernel {
    const void *address;
    struct kernel *next; /* in its bucket */
    CUkernel handle;     /* written once, under `loading`, before any bit below */
    /* A bit for each device: it is loaded there; it may also take all the shared memory there. */
    _Atomic uint64_t loaded, widened;
    fatbin *file;
    const char *name;
} kernel;

enum { BUCKET_BITS = 11, BUCKETS = 1 << BUCKET_BITS };

/* Filled as the library is loaded, and only read afterwards. */
static kernel *buckets[BUCKETS];
static bool ran_out_of_memory;

static avk_mutex loading = AVK_MUTEX_INIT;

static kernel **bucket_of(const void *address) {
    return &buckets[(uintptr_t)address * UINT64_C(0x9E3779B97F4A7C15) >> (64 - BUCKET_BITS)];
}

static kernel *find(const void *address) {
    kernel *k = *bucket_of(address);
    while (k && k->address != address) k = k->next;
    return k;
}

/* These two are for registration.cuh. */
void *avk_cuda_add_fatbin(const void *bytes) {
    fatbin *file = malloc(sizeof *file);
    if (file) *file = (fatbin){.bytes = bytes};
    return file;
}

void avk_cuda_add_kernel(void *file, const void *address, const char *name) {
    kernel *k = file ? malloc(sizeof *k) : NULL;
    if (!k) {
        ran_out_of_memory = true;
        return;
    }
    *k = (kernel){.address = address, .next = *bucket_of(address), .file = file, .name = name};
    *bucket_of(address) = k;
}

static CUresult find_handle(kernel *k) {
    CUresult error = CUDA_SUCCESS;
    avk_lock(&loading);
    if (!k->file->library) {
        CUlibrary library;
        error =
            avk_driver.cuLibraryLoadData(&library, k->file->bytes, NULL, NULL, 0, NULL, NULL, 0);
        if (error == CUDA_SUCCESS) k->file->library = library;
    }
    if (error == CUDA_SUCCESS && !k->handle) {
        CUkernel handle;
        error = avk_driver.cuLibraryGetKernel(&handle, k->file->library, k->name);
        if (error == CUDA_SUCCESS) k->handle = handle;
    }
    avk_unlock(&loading);
    return error;
}

/* It asks for the most, since another thread may be about to launch the kernel with more than this
 * call needs. */
static CUresult widen(const avk_cuda_device *device, const kernel *k, CUfunction function) {
    int fixed;
    const CUresult error =
        avk_driver.cuFuncGetAttribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
    if (error != CUDA_SUCCESS) return error;
    int most;
    const CUresult asked = avk_driver.cuDeviceGetAttribute(
        &most, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device->card);
    if (asked != CUDA_SUCCESS) return asked;
    return avk_driver.cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                           most - fixed, k->handle, device->card);
}

/* Under a limit, a launch fails or is thinned out as on the smaller card. */
static CUresult limit_shared(const avk_cuda_device *device, CUfunction function, size_t *dynamic) {
    int fixed;
    const CUresult error =
        avk_driver.cuFuncGetAttribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
    if (error != CUDA_SUCCESS) return error;
    if ((size_t)fixed + *dynamic > (size_t)device->shared_per_block)
        return CUDA_ERROR_INVALID_VALUE;
    *dynamic = avk_cuda_limited_shared(device, (size_t)fixed, *dynamic);
    return CUDA_SUCCESS;
}

static CUresult load(const avk_cuda_device *device, kernel *k, bool wide, CUfunction *function) {
    if (!k) return ran_out_of_memory ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_NOT_FOUND;
    _Atomic uint64_t *done = wide ? &k->widened : &k->loaded;
    const uint64_t bit = UINT64_C(1) << device->index;
    if (*done & bit) return avk_driver.cuKernelGetFunction(function, k->handle);

    const CUstreamCaptureMode mode = avk_cuda_relax_capture();
    CUresult error = find_handle(k);
    if (error == CUDA_SUCCESS) error = avk_driver.cuKernelGetFunction(function, k->handle);
    if (error == CUDA_SUCCESS && wide) error = widen(device, k, *function);
    avk_cuda_restore_capture(mode);
    if (error == CUDA_SUCCESS) *done |= bit;
    return error;
}

static avk_status load_status(CUresult error, const kernel *k) {
    const avk_status status = avk_cuda_status(error, "loading a kernel");
    return k && error == CUDA_ERROR_NOT_FOUND ? avk_blame(status, k->name) : status;
}

CUresult avk_cuda_load(const avk_cuda_device *device, const void *address, CUfunction *function) {
    return load(device, find(address), false, function);
}

avk_status avk_cuda_load_all(const avk_cuda_device *device) {
    CUfunction function;
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        for (kernel *k = buckets[bucket]; k; k = k->next)
            AVK_TRY(load_status(load(device, k, false, &function), k));
    return AVK_OK;
}

avk_status avk_cuda_launch(const avk_call *call, const void *address, const avk_cuda_grid *grid,
                           void **parameters) {
    const avk_cuda_device *device = (const avk_cuda_device *)call->device;
    kernel *k = find(address);
    /* Above 48 KB, static and dynamic together, a kernel must opt in. */
    size_t shared_bytes = grid->shared_bytes;
    const bool wide = shared_bytes > (size_t)32 * 1024 || device->unlimited_shared;
    CUfunction function;
    CUresult error = load(device, k, wide, &function);
    if (error == CUDA_SUCCESS && device->unlimited_shared)
        error = limit_shared(device, function, &shared_bytes);
    if (error != CUDA_SUCCESS) return load_status(error, k);

    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {
        .gridDimX = grid->blocks[0],
        .gridDimY = grid->blocks[1],
        .gridDimZ = grid->blocks[2],
        .blockDimX = grid->threads[0],
        .blockDimY = grid->threads[1],
        .blockDimZ = grid->threads[2],
        .sharedMemBytes = (unsigned)shared_bytes,
        .hStream = call->stream,
        .attrs = &early,
        .numAttrs = grid->awaits_previous && device->overlaps_launches,
    };
    return avk_cuda_status(avk_driver.cuLaunchKernelEx(&config, function, parameters, NULL),
                           "launching a kernel");
}
