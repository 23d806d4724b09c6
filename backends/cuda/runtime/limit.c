#include "backends/cuda/runtime/limit.h"

#include <stdio.h>
#include <string.h>

#include "core/os.h"

enum { KB = 1024 };

/* From the CUDA programming guide's table of compute capabilities. */
static const struct limit {
    const char *name;
    int capability, shared_per_block, shared_per_multiprocessor;
} limits[] = {
    {"sm_75", 75, 64 * KB, 64 * KB},
    {"sm_86", 86, 99 * KB, 100 * KB},
    {"sm_89", 89, 99 * KB, 100 * KB},
    {"sm_120", 120, 99 * KB, 100 * KB},
};

static const char *chosen(void) {
    const char *name = avk_env("AVK_CUDA_LIMIT");
    return name && *name ? name : NULL;
}

avk_status avk_cuda_apply_limit(avk_cuda_device *device) {
    const char *name = chosen();
    if (!name) return AVK_OK;
    for (const struct limit *to = limits; to < limits + sizeof limits / sizeof *limits; to++) {
        if (strcmp(name, to->name) != 0) continue;
        device->capability = to->capability;
        device->arch = (int)avk_min(device->arch, to->capability);
        device->hopper = false;
        if (to->shared_per_multiprocessor >= device->shared_per_multiprocessor) return AVK_OK;
        device->unlimited_shared = device->shared_per_multiprocessor;
        device->shared_per_block = to->shared_per_block;
        device->shared_per_multiprocessor = to->shared_per_multiprocessor;
        return AVK_OK;
    }
    return avk_fail(AVK_ERROR_ARGUMENT,
                    "AVK_CUDA_LIMIT is \"%.64s\", expected sm_75, sm_86, sm_89 or sm_120", name);
}

void avk_cuda_describe_limit(avk_device_info *info) {
    const size_t length = strlen(info->description);
    if (chosen())
        snprintf(info->description + length, sizeof info->description - length,
                 ", limited to %.16s", chosen());
}

size_t avk_cuda_limited_shared(const avk_cuda_device *device, size_t fixed, size_t dynamic) {
    enum { MOST_BLOCKS = 16 };
    const int64_t reserved = device->shared_per_multiprocessor - device->shared_per_block;
    const int64_t each = (int64_t)(fixed + dynamic) + reserved;
    if (each * MOST_BLOCKS <= device->shared_per_multiprocessor) return dynamic;
    const int64_t too_many = device->shared_per_multiprocessor / each + 1;
    return (size_t)avk_max((int64_t)dynamic, device->unlimited_shared / too_many - (int64_t)fixed);
}
