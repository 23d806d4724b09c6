/* The CPU as a device. */
#include <stdio.h>
#include <string.h>

#include "backends/cpu/cpu.h"
#include "backends/cpu/processor.h"

#define REFERENCE(op) &avk_reference_##op,
#define SCALAR(op) &avk_scalar_##op,
#define AVX2(op) &avk_avx2_##op,
#define AVX512(op) &avk_avx512_##op,
#define NEON(op) &avk_neon_##op,

static const char *const isa_names[AVK_ISA_COUNT] = {
    [AVK_AVX512] = "avx512", [AVK_AVX2] = "avx2", [AVK_NEON] = "neon", [AVK_SCALAR] = "scalar"};

/* The rows of other architectures' sets are null. The reference comes after every set. */
static const avk_kernel *const kernels[AVK_ISA_COUNT + 1][AVK_OP_COUNT] = {
#if defined(__x86_64__)
    [AVK_AVX512] = {AVK_FOR_EACH_OP(AVX512)},
    [AVK_AVX2] = {AVK_FOR_EACH_OP(AVX2)},
#elif defined(__aarch64__)
    [AVK_NEON] = {AVK_FOR_EACH_OP(NEON)},
#endif
    [AVK_SCALAR] = {AVK_FOR_EACH_OP(SCALAR)},
    [AVK_ISA_COUNT] = {AVK_FOR_EACH_OP(REFERENCE)},
};

typedef struct cpu_device {
    avk_device head;
    avk_isa isa;
} cpu_device;

/* The best set that the processor has and `cap` allows; AVK_ISA_COUNT if `cap` names no set. */
static avk_isa isa_under(const char *cap) {
    int isa = 0;
    while (cap && isa < AVK_ISA_COUNT && strcmp(cap, isa_names[isa]) != 0) isa++;
    isa = (int)avk_max(isa, avk_best_isa());
    while (!kernels[isa][0]) isa++;
    return (avk_isa)isa;
}

static bool describe(int index, avk_device_info *info) {
    const char *cap = avk_env("AVK_CPU_ISA");
    const avk_isa isa = isa_under(cap);
    char processor[64];
    avk_processor_name(processor, sizeof processor);
    snprintf(info->name, sizeof info->name, "cpu");
    info->available = isa != AVK_ISA_COUNT;
    if (info->available)
        snprintf(info->description, sizeof info->description, "%s, %d cores, %s", processor,
                 avk_processor_count(), isa_names[isa]);
    else
        snprintf(info->reason, sizeof info->reason,
                 "AVK_CPU_ISA is \"%.64s\"; expected avx512, avx2, neon or scalar", cap);
    return index == 0;
}

static avk_status open_device(int index, avk_device **device) {
    (void)index;
    void *memory;
    AVK_TRY(avk_host_alloc(sizeof(cpu_device), &memory));
    cpu_device *cpu = memory;
    *cpu = (cpu_device){.isa = isa_under(avk_env("AVK_CPU_ISA"))};
    *device = &cpu->head;
    return AVK_OK;
}

static void close_device(avk_device *device) {
    avk_host_free(device);
}

static const avk_kernel *kernel(const avk_device *device, avk_op_id op, int index) {
    for (int isa = (int)((const cpu_device *)device)->isa; isa <= AVK_ISA_COUNT; isa++)
        if (kernels[isa][op] && index-- == 0) return kernels[isa][op];
    return NULL;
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

const avk_backend avk_cpu_backend = {
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .kernel = kernel,
    .alloc = alloc,
    .release = release,
    .alloc_scratch = alloc_scratch,
    .release_scratch = release_scratch,
    .copy = avk_parallel_copy,
};
