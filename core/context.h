/* A context's insides. */
#ifndef AVK_CORE_CONTEXT_H
#define AVK_CORE_CONTEXT_H

#include "core/backend.h"

struct avk_context {
    avk_device *device;
    avk_device
        *cpu; /* set where a GPU was chosen automatically: host tensors may run here instead */
    int threads;
};

enum { AVK_MAX_THREADS = 4096 };

static inline avk_status avk_enter(avk_device *device) {
    return device->backend->enter ? device->backend->enter(device) : AVK_OK;
}

static inline void avk_leave(avk_device *device) {
    if (device->backend->leave) device->backend->leave(device);
}

static inline avk_status avk_wait_for(avk_device *device, void *stream) {
    return device->backend->wait ? device->backend->wait(device, stream) : AVK_OK;
}

/* Checks the context, and reads a caller's options, which may be null. */
avk_status avk_begin_call(const avk_context *context, const avk_call_options *given,
                          avk_call_options *options);

#endif
