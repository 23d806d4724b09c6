/* The device list, and opening contexts on it. */
#include "core/context.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In the order of the automatic choice. */
static const struct {
    const char *name;
    const avk_backend *backend; /* NULL if it was not built */
} backends[] = {
#ifdef AVK_WITH_CUDA
    {"cuda", &avk_cuda_backend},
#else
    {"cuda", NULL},
#endif
#ifdef AVK_WITH_OPENCL
    {"opencl", &avk_opencl_backend},
#else
    {"opencl", NULL},
#endif
    {"cpu", &avk_cpu_backend},
};

enum { BACKENDS = sizeof backends / sizeof *backends, CPU = BACKENDS - 1 };

static bool describe(int backend, int index, avk_device_info *info) {
    *info = (avk_device_info){.size = sizeof *info, .index = index};
    if (backends[backend].backend) return backends[backend].backend->describe(index, info);
    snprintf(info->name, sizeof info->name, "%s", backends[backend].name);
    snprintf(info->reason, sizeof info->reason, "this build of avkern has no %s backend",
             backends[backend].name);
    return index == 0;
}

static avk_status write_info(avk_device_info *to, const avk_device_info *from) {
    return avk_write_sized(to, from, sizeof *from, AVK_SIZE_THROUGH(avk_device_info, index),
                           "info");
}

int avk_device_count(void) {
    int count = 0;
    avk_device_info info;
    for (int backend = 0; backend < BACKENDS; backend++)
        for (int index = 0; describe(backend, index, &info); index++) count++;
    return count;
}

avk_status avk_device_at(int index, avk_device_info *info) {
    int count = 0;
    avk_device_info found;
    for (int backend = 0; backend < BACKENDS; backend++)
        for (int own = 0; describe(backend, own, &found); own++)
            if (count++ == index) return avk_blame(write_info(info, &found), "avk_device_at");
    return avk_fail(AVK_ERROR_ARGUMENT, "avk_device_at: index is %d, but the list has %d entries",
                    index, count);
}

static avk_status open_device(int backend, int index, avk_device **device) {
    avk_device_info info;
    if (!describe(backend, index, &info))
        return avk_fail(AVK_ERROR_NO_DEVICE, "there is no device %s:%d%s%s", backends[backend].name,
                        index, describe(backend, 0, &info) && *info.reason ? ": " : "",
                        info.reason);
    if (!info.available)
        return avk_fail(AVK_ERROR_NO_DEVICE, "%s is not available: %s", info.name, info.reason);
    AVK_TRY(backends[backend].backend->open(index, device));
    (*device)->backend = backends[backend].backend;
    (*device)->info = info;
    return AVK_OK;
}

/* The backend's first available GPU, else its first available device, else its entry 0. */
static int default_index(int backend) {
    int first = -1;
    avk_device_info info;
    for (int index = 0; describe(backend, index, &info); index++) {
        if (info.available && info.is_gpu) return index;
        if (info.available && first < 0) first = index;
    }
    return first < 0 ? 0 : first;
}

static avk_status open_named(const char *name, avk_device **device) {
    enum { MAX_DIGITS = 6 };
    const size_t length = strcspn(name, ":");
    for (int backend = 0; backend < BACKENDS; backend++) {
        const char *known = backends[backend].name;
        if (strlen(known) != length || strncmp(name, known, length) != 0) continue;
        if (!name[length]) return open_device(backend, default_index(backend), device);
        const char *number = name + length + 1;
        const size_t digits = strspn(number, "0123456789");
        if (digits > 0 && digits <= MAX_DIGITS && !number[digits])
            return open_device(backend, (int)strtol(number, NULL, 10), device);
    }
    return avk_fail(
        AVK_ERROR_ARGUMENT,
        "unknown device \"%.64s\"; expected auto, cuda, cuda:N, opencl, opencl:N or cpu", name);
}

static avk_status open_best(avk_context *context) {
    avk_device_info info;
    for (int backend = 0; backend < CPU; backend++)
        for (int index = 0; describe(backend, index, &info); index++) {
            if (!info.available || !info.is_gpu) continue;
            const avk_status status = open_device(backend, index, &context->device);
            if (status == AVK_OK) return open_device(CPU, 0, &context->cpu);
            if (status == AVK_ERROR_MEMORY) return status;
            avk_log("passing over %s: %s", info.name, avk_last_error());
        }
    return open_device(CPU, 0, &context->device);
}

static avk_status check_threads(int64_t threads) {
    if (threads < 0 || threads > AVK_MAX_THREADS)
        return avk_fail(AVK_ERROR_ARGUMENT, "threads is %" PRId64 ", expected 0 to %d", threads,
                        AVK_MAX_THREADS);
    return AVK_OK;
}

static avk_status new_context(avk_context **context) {
    void *memory;
    AVK_TRY(avk_host_alloc(sizeof **context, &memory));
    *context = memory;
    **context = (avk_context){0};
    return AVK_OK;
}

static avk_status open_context(const avk_open_options *given, avk_context **result) {
    if (!result) return avk_fail(AVK_ERROR_ARGUMENT, "the place for the context is null");
    *result = NULL;
    avk_open_options options = {0};
    if (given)
        AVK_TRY(avk_read_sized(&options, sizeof options,
                               AVK_SIZE_THROUGH(avk_open_options, threads), given, "options"));
    AVK_TRY(check_threads(options.threads));
    const bool named = options.device && *options.device;
    const char *name = named ? options.device : avk_env("AVK_DEVICE");

    avk_context *context;
    AVK_TRY(new_context(&context));
    context->threads = (int)options.threads;
    const avk_status status =
        !name || !strcmp(name, "auto") ? open_best(context) : open_named(name, &context->device);
    if (status != AVK_OK) {
        avk_close(context);
        return name && !named ? avk_blame(status, "AVK_DEVICE") : status;
    }
    avk_log("opened %s (%s)", context->device->info.name, context->device->info.description);
    *result = context;
    return AVK_OK;
}

avk_status avk_open_with(const avk_open_options *options, avk_context **context) {
    return avk_blame(open_context(options, context), "avk_open");
}

avk_status avk_open(const char *device, avk_context **context) {
    const avk_open_options options = {.size = sizeof options, .device = device};
    return avk_open_with(&options, context);
}

avk_status avk_adopt_device(avk_device *device, avk_context **context) {
    const avk_status status = new_context(context);
    if (status == AVK_OK)
        (*context)->device = device;
    else
        device->backend->close(device);
    return status;
}

void avk_close(avk_context *context) {
    if (!context) return;
    if (context->device) context->device->backend->close(context->device);
    if (context->cpu) context->cpu->backend->close(context->cpu);
    avk_host_free(context);
}

avk_device *avk_device_of(const avk_context *context) {
    return context->device;
}

avk_status avk_context_device(const avk_context *context, avk_device_info *info) {
    if (!context) return avk_fail(AVK_ERROR_ARGUMENT, "avk_context_device: the context is null");
    return avk_blame(write_info(info, &context->device->info), "avk_context_device");
}

avk_status avk_begin_call(const avk_context *context, const avk_call_options *given,
                          avk_call_options *options) {
    *options = (avk_call_options){0};
    if (!context) return avk_fail(AVK_ERROR_ARGUMENT, "the context is null");
    if (given)
        AVK_TRY(avk_read_sized(options, sizeof *options,
                               AVK_SIZE_THROUGH(avk_call_options, threads), given, "options"));
    AVK_TRY(check_threads(options->threads));
    if (!options->threads) options->threads = context->threads;
    return AVK_OK;
}
