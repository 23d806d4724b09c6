#include "bench/peak.h"

#include "tests/kit/values.h"

/* Enough chains to hide the latency of two FMA units. */
enum { CHAINS = 12, STEPS = 1 << 25 };

static volatile float factor = 0.5f;

/* The build lets the compiler contract the multiply and the add. */
#define DEFINE_BURST(name, lanes, attributes)                                                      \
    attributes static void name(void *argument, int64_t begin, int64_t end) {                      \
        typedef float vector __attribute__((vector_size(sizeof(float) * (lanes))));                \
        (void)argument;                                                                            \
        const vector times = (vector){0} + factor;                                                 \
        vector chains[CHAINS], total = {0};                                                        \
        for (int i = 0; i < CHAINS; i++) chains[i] = times + (float)i;                             \
        for (int64_t step = begin; step < end; step++)                                             \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) chains[i] =                  \
                chains[i] * times + times;                                                         \
        for (int i = 0; i < CHAINS; i++) total += chains[i];                                       \
        if (total[0] < 0) factor = total[0];                                                       \
    }

DEFINE_BURST(burst_128, 4, )
#ifdef __x86_64__
DEFINE_BURST(burst_256, 8, __attribute__((target("avx2,fma"))))
DEFINE_BURST(burst_512, 16, __attribute__((target("avx512f"))))
#endif

double burst_cpu(void) {
    void (*burst)(void *, int64_t, int64_t) = burst_128;
    int lanes = 4;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        burst = burst_512, lanes = 16;
    else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        burst = burst_256, lanes = 8;
#endif
    for_ranges(STEPS, burst, NULL);
    return (double)STEPS * CHAINS * lanes;
}
