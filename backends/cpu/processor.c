#include "backends/cpu/processor.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>

/* __builtin_cpu_supports also asks whether the operating system saves the wide registers. */
avk_isa avk_best_isa(void) {
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C;
    if (!f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return AVK_SCALAR;
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return avx512 ? AVK_AVX512 : AVK_AVX2;
}

void avk_processor_name(char *name, size_t size) {
    const unsigned first_brand_leaf = 0x80000002;
    unsigned words[4][4] = {{0}}; /* three leaves of text, padded with spaces, and a terminator */
    for (unsigned i = 0; i < 3; i++)
        __get_cpuid(first_brand_leaf + i, &words[i][0], &words[i][1], &words[i][2], &words[i][3]);
    const char *brand = (const char *)words + strspn((const char *)words, " ");
    int length = (int)strlen(brand);
    while (length && brand[length - 1] == ' ') length--;
    if (length)
        snprintf(name, size, "%.*s", length, brand);
    else
        snprintf(name, size, "x86-64 processor");
}

#elif defined(__aarch64__)

avk_isa avk_best_isa(void) {
    return AVK_NEON;
}

/* An Arm core has a part number, but no name to read. */
void avk_processor_name(char *name, size_t size) {
    snprintf(name, size, "AArch64 processor");
}

#else

avk_isa avk_best_isa(void) {
    return AVK_SCALAR;
}

void avk_processor_name(char *name, size_t size) {
    snprintf(name, size, "processor");
}

#endif
