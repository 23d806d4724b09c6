/* The stand-in's cards, contexts and errors. */
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/cuda/stand_in.h"

enum { KB = 1024, MB = 1024 * KB, MAX_DEPTH = 8 };

static const card known[] = {
    {"gtx1080", "NVIDIA GeForce GTX 1080", 61, 20, 48 * KB, 96 * KB, 2 * MB},
    {"t4", "Tesla T4", 75, 40, 64 * KB, 64 * KB, 4 * MB},
    {"a100", "NVIDIA A100-SXM4-80GB", 80, 108, 163 * KB, 164 * KB, 40 * MB},
    {"rtx3060", "NVIDIA GeForce RTX 3060", 86, 28, 99 * KB, 100 * KB, 2304 * KB},
    {"rtx4090", "NVIDIA GeForce RTX 4090", 89, 128, 99 * KB, 100 * KB, 72 * MB},
    {"h100", "NVIDIA H100 80GB HBM3", 90, 132, 227 * KB, 228 * KB, 50 * MB},
    {"b200", "NVIDIA B200", 100, 148, 227 * KB, 228 * KB, 126 * MB},
    {"rtx5090", "NVIDIA GeForce RTX 5090", 120, 170, 99 * KB, 100 * KB, 96 * MB},
};

struct CUctx_st {
    atomic_bool retained;
};

static struct CUctx_st contexts[MAX_CARDS];
static _Atomic pid_t started_in;
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode;

const card *card_at(int index) {
    const char *list = getenv("AVK_STAND_IN_CARDS");
    if (!list) list = "h100";
    for (int i = 0; i < index && list; i++) list = strchr(list, ','), list += list != NULL;
    if (!list || index < 0 || index >= MAX_CARDS) return NULL;
    const size_t length = strcspn(list, ",");
    for (const card *c = known; c < known + sizeof known / sizeof *known; c++)
        if (strlen(c->key) == length && !strncmp(c->key, list, length)) return c;
    return NULL;
}

int driver_version(void) {
    const char *version = getenv("AVK_STAND_IN_DRIVER");
    return version ? (int)strtol(version, NULL, 10) : CUDA_VERSION;
}

int current_card(void) {
    return depth ? (int)(stack[depth - 1] - contexts) : -1;
}

static FILE *log_stream;

__attribute__((constructor)) static void open_log(void) {
    const char *path = getenv("AVK_STAND_IN_LOG");
    if (path) log_stream = fopen(path, "wb");
}

FILE *log_file(void) {
    return log_stream;
}

void note(const char *format, ...) {
    if (!log_stream) return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(log_stream, format, arguments);
    va_end(arguments);
    fflush(log_stream);
}

CUresult refusal(const char *function, need needs) {
    const char *fail = getenv("AVK_STAND_IN_FAIL");
    const size_t length = strlen(function);
    if (fail && !strncmp(fail, function, length) && fail[length] == '=')
        return (CUresult)strtol(fail + length + 1, NULL, 10);
    if (needs >= DRIVER && started_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
    if (needs >= CONTEXT && !depth) return CUDA_ERROR_INVALID_CONTEXT;
    if (needs >= NO_CAPTURE && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        getenv("AVK_STAND_IN_CAPTURE"))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    *driverVersion = driver_version();
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned Flags) {
    NEEDS(NOTHING);
    if (Flags) return CUDA_ERROR_INVALID_VALUE;
    if (!card_at(0)) return CUDA_ERROR_NO_DEVICE;
    if (!started_in) started_in = getpid();
    return refusal(__func__, DRIVER);
}

CUresult cuGetErrorName(CUresult error, const char **pStr) {
    static _Thread_local char name[32];
    snprintf(name, sizeof name, "error %d", (int)error);
    *pStr = name;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    return cuGetErrorName(error, pStr);
}

CUresult cuDeviceGetCount(int *count) {
    NEEDS(DRIVER);
    for (*count = 0; card_at(*count);) ++*count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    NEEDS(DRIVER);
    *device = ordinal;
    return card_at(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    NEEDS(DRIVER);
    snprintf(name, (size_t)len, "%s", card_at(dev)->name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    NEEDS(DRIVER);
    const card *c = card_at(dev);
    const int values[][2] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, c->arch / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, c->arch % 10},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, c->multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, c->shared_per_block},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, c->shared_per_multiprocessor},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, c->l2_bytes},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
    };
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        if (values[i][0] == (int)attrib) {
            *pi = values[i][1];
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    NEEDS(DRIVER);
    if (!atomic_exchange(&contexts[dev].retained, true)) note("context %d\n", dev);
    *pctx = &contexts[dev];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    NEEDS(DRIVER);
    if (!ctx || depth == MAX_DEPTH) return CUDA_ERROR_INVALID_CONTEXT;
    stack[depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    NEEDS(CONTEXT);
    *pctx = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    const CUstreamCaptureMode old = capture_mode;
    capture_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}
