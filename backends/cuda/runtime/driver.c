#include "backends/cuda/runtime/driver.h"

#include <stdio.h>

#include "core/os.h"

#define QUOTED(name) #name

struct avk_cuda_driver avk_driver;

static void *library;
static const char *missing; /* a function that the driver lacks */

static void find(const char *name, void *slot) {
    if (!avk_load_symbol(library, name, slot)) missing = name;
}

static void load(void) {
    library = avk_load_library(AVK_CUDA_DRIVER);
    if (!library) return;
#define FIND(name) find(QUOTED(name), (void *)&avk_driver.name);
    AVK_FOR_EACH_DRIVER_FUNCTION(FIND)
    if (avk_driver.cuDriverGetVersion) avk_driver.cuDriverGetVersion(&avk_driver.version);
}

/* Machine code runs under any driver of its toolkit's major version, or a later one. */
static bool is_usable(char *reason, size_t size) {
    const int version = avk_driver.version, needed = CUDA_VERSION / 1000;
    if (!library)
        snprintf(reason, size, "no NVIDIA driver (%s) was found", AVK_CUDA_DRIVER);
    else if (version > 0 && version / 1000 < needed)
        snprintf(reason, size,
                 "this build needs an NVIDIA driver for CUDA %d or later, and the one installed is "
                 "for CUDA %d.%d",
                 needed, version / 1000, version % 1000 / 10);
    else if (missing)
        snprintf(reason, size, "the NVIDIA driver (%s) lacks %s", AVK_CUDA_DRIVER, missing);
    else
        return true;
    return false;
}

int avk_cuda_count_cards(char *reason, size_t size) {
    static avk_once_flag once = AVK_ONCE_INIT;
    avk_once(&once, load);
    if (!is_usable(reason, size)) return 0;
    int count = 0;
    CUresult error = avk_driver.cuInit(0); /* each time, since it is what notices a fork */
    if (error == CUDA_SUCCESS) error = avk_driver.cuDeviceGetCount(&count);
    if (error == CUDA_SUCCESS && count > 0) return count;
    snprintf(reason, size, "%s%s",
             avk_cuda_error_text(error == CUDA_SUCCESS ? CUDA_ERROR_NO_DEVICE : error),
             error == CUDA_ERROR_NOT_INITIALIZED && avk_fork_depth()
                 ? " (CUDA does not survive a fork)"
                 : "");
    return 0;
}

const char *avk_cuda_error_text(CUresult error) {
    /* The toolkit's stub fails every call, this one too. */
    if (error == CUDA_ERROR_STUB_LIBRARY)
        return AVK_CUDA_DRIVER " is the toolkit's stub for linking, and no driver";
    const char *text = NULL;
    avk_driver.cuGetErrorString(error, &text);
    return text ? text : "unknown error";
}

avk_status avk_cuda_status(CUresult error, const char *action) {
    if (error == CUDA_SUCCESS) return AVK_OK;
    const char *name = NULL;
    avk_driver.cuGetErrorName(error, &name);
    return avk_fail(AVK_ERROR_DEVICE, "%s failed: %s (%s)", action, avk_cuda_error_text(error),
                    name ? name : "unnamed");
}

avk_status avk_cuda_setup_status(CUresult error, const char *action) {
    const avk_status status = avk_cuda_status(error, action);
    return error == CUDA_ERROR_OUT_OF_MEMORY ? AVK_ERROR_MEMORY : status;
}

CUstreamCaptureMode avk_cuda_relax_capture(void) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    avk_driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void avk_cuda_restore_capture(CUstreamCaptureMode mode) {
    avk_driver.cuThreadExchangeStreamCaptureMode(&mode);
}
