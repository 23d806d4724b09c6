/* The stand-in's libraries, kernels and launches. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/fatbin.h"
#include "tests/cuda/stand_in.h"

enum { PLAIN_SHARED = 48 * 1024, MAX_PARAMETER_BYTES = 4096 };

struct CUlib_st {
    const void *fatbin;
    image on[MAX_CARDS];
};

struct CUfunc_st {
    const char *name; /* null until it is loaded */
    int card, arch;
    signature signature;
    _Atomic int dynamic_shared; /* the most that a launch may ask for */
};

struct CUkern_st {
    CUlibrary library;
    const char *name;
    struct CUfunc_st on[MAX_CARDS];
};

static atomic_flag busy = ATOMIC_FLAG_INIT;

static void lock(void) {
    while (atomic_flag_test_and_set(&busy)) {
    }
}

static void unlock(void) {
    atomic_flag_clear(&busy);
}

// NOLINTBEGIN(readability-non-const-parameter): the signature is cuda.h's
CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jitOptions,
                           void **jitOptionsValues, unsigned numJitOptions,
                           CUlibraryOption *libraryOptions, void **libraryOptionValues,
                           unsigned numLibraryOptions) {
    // NOLINTEND(readability-non-const-parameter)
    (void)jitOptions, (void)jitOptionsValues, (void)libraryOptions, (void)libraryOptionValues;
    NEEDS(NO_CAPTURE);
    if (numJitOptions || numLibraryOptions) return CUDA_ERROR_NOT_SUPPORTED;
    if (!is_fatbin(code)) return CUDA_ERROR_INVALID_IMAGE;
    *library = calloc(1, sizeof **library);
    if (!*library) return CUDA_ERROR_OUT_OF_MEMORY;
    (*library)->fatbin = code;
    note("library\n");
    return CUDA_SUCCESS;
}

static CUresult load_locked(CUkernel kernel, int index) {
    struct CUfunc_st *f = &kernel->on[index];
    if (f->name) return CUDA_SUCCESS;
    const int arch = card_at(index)->arch;
    const bool native = getenv("AVK_STAND_IN_NATIVE") != NULL;
    image *code = &kernel->library->on[index];
    if (!code->bytes) {
        const CUresult error =
            pick_image(kernel->library->fatbin, arch, driver_version(), native, code);
        if (error != CUDA_SUCCESS) return error;
    }
    if (!find_kernel(code, kernel->name, &f->signature)) {
        fprintf(stderr, "the device code has no kernel %s\n", kernel->name);
        return CUDA_ERROR_NOT_FOUND;
    }
    /* The marks of backends/cuda/runtime/probe.cu. */
    if (native && strstr(kernel->name, "7probing5probe"))
        f->signature.max_threads = arch == 90 ? 64 : 32;
    f->name = kernel->name;
    f->card = index;
    f->arch = native ? arch : code->arch;
    f->dynamic_shared = PLAIN_SHARED - f->signature.static_shared;
    note("kernel %s\n", f->name);
    return CUDA_SUCCESS;
}

static CUresult load(CUkernel kernel, int index) {
    lock();
    const CUresult error = load_locked(kernel, index);
    unlock();
    return error;
}

CUresult cuLibraryGetKernel(CUkernel *pKernel, CUlibrary library, const char *name) {
    NEEDS(NO_CAPTURE);
    *pKernel = calloc(1, sizeof **pKernel);
    if (!*pKernel) return CUDA_ERROR_OUT_OF_MEMORY;
    (*pKernel)->library = library;
    (*pKernel)->name = name;
    return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *pFunc, CUkernel kernel) {
    NEEDS(CONTEXT);
    *pFunc = &kernel->on[current_card()];
    return load(kernel, current_card());
}

CUresult cuKernelSetAttribute(CUfunction_attribute attrib, int val, CUkernel kernel, CUdevice dev) {
    NEEDS(DRIVER);
    const CUresult error = load(kernel, dev);
    if (error != CUDA_SUCCESS) return error;
    if (attrib != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        val + kernel->on[dev].signature.static_shared > card_at(dev)->shared_per_block)
        return CUDA_ERROR_INVALID_VALUE;
    kernel->on[dev].dynamic_shared = val;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc) {
    NEEDS(CONTEXT);
    if (attrib == CU_FUNC_ATTRIBUTE_PTX_VERSION)
        *pi = hfunc->arch;
    else if (attrib == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        *pi = hfunc->signature.max_threads;
    else if (attrib == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
        *pi = hfunc->signature.static_shared;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

static void write_parameter(const unsigned char *bytes, unsigned size) {
    static const char digits[] = "0123456789abcdef";
    char text[2 * MAX_PARAMETER_BYTES + 1] = " ", *at = text + 1;
    for (unsigned i = 0; i < size; i++, at += 2)
        at[0] = digits[bytes[i] >> 4], at[1] = digits[bytes[i] & 15];
    fwrite(text, 1, (size_t)(at - text), log_file());
}

static bool is_within_limits(const CUlaunchConfig *c, CUfunction f) {
    const uint64_t threads = (uint64_t)c->blockDimX * c->blockDimY * c->blockDimZ;
    unsigned bytes = 0;
    for (int i = 0; i < f->signature.parameter_count; i++) bytes += f->signature.parameter_sizes[i];
    return c->gridDimX && c->gridDimX <= INT32_MAX && c->gridDimY && c->gridDimY <= 65535 &&
           c->gridDimZ && c->gridDimZ <= 65535 && threads && c->blockDimZ <= 64 &&
           threads <= (uint64_t)f->signature.max_threads &&
           c->sharedMemBytes <= (unsigned)f->dynamic_shared && bytes <= MAX_PARAMETER_BYTES;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra) {
    NEEDS(CONTEXT);
    if (f->card != current_card()) return CUDA_ERROR_INVALID_HANDLE;
    if (extra || !is_within_limits(config, f)) return CUDA_ERROR_INVALID_VALUE;
    /* The library ends the list with a null, so its length can be held to the device code's. */
    int count = 0;
    while (kernelParams[count]) count++;
    if (count != f->signature.parameter_count) return CUDA_ERROR_INVALID_VALUE;
    if (!log_file()) return CUDA_SUCCESS;
    lock();
    fprintf(log_file(), "launch %s %ux%ux%u,%ux%ux%u,%u,%s", f->name, config->gridDimX,
            config->gridDimY, config->gridDimZ, config->blockDimX, config->blockDimY,
            config->blockDimZ, config->sharedMemBytes, config->numAttrs ? "early" : "in-turn");
    for (int i = 0; i < count; i++)
        write_parameter(kernelParams[i], f->signature.parameter_sizes[i]);
    note("\n");
    unlock();
    return CUDA_SUCCESS;
}
