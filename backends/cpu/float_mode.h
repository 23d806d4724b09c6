/* A thread's floating-point mode: rounding, traps, the handling of subnormals, and status flags. */
#ifndef AVK_CPU_FLOAT_MODE_H
#define AVK_CPU_FLOAT_MODE_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

#include <xmmintrin.h>

typedef unsigned float_mode;

static inline float_mode get_float_mode(void) {
    return _mm_getcsr();
}

static inline void set_float_mode(float_mode mode) {
    _mm_setcsr(mode);
}

/* Rounding to nearest and no traps. With `flush`, subnormal operands and results count as zero. */
static inline float_mode standard_float_mode(bool flush) {
    enum { MASK_ALL_TRAPS = 0x1f80, FLUSH_RESULTS = 0x8000, FLUSH_OPERANDS = 0x40 };
    return MASK_ALL_TRAPS | (flush ? FLUSH_RESULTS | FLUSH_OPERANDS : 0);
}

/* Orders this thread's streaming stores before whatever it does next. */
static inline void finish_streams(void) {
    _mm_sfence();
}

#elif defined(__aarch64__)

typedef struct float_mode {
    uint64_t control, status;
} float_mode;

static inline float_mode get_float_mode(void) {
    float_mode mode;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(mode.control), "=r"(mode.status));
    return mode;
}

static inline void set_float_mode(float_mode mode) {
    __asm__ volatile("msr fpcr, %0\n\tmsr fpsr, %1" : : "r"(mode.control), "r"(mode.status));
}

static inline float_mode standard_float_mode(bool flush) {
    enum { FLUSH_TO_ZERO = 1 << 24 };
    return (float_mode){.control = flush ? FLUSH_TO_ZERO : 0};
}

static inline void finish_streams(void) {}

#else /* C has no way to flush subnormals. */

#include <fenv.h>

typedef struct float_mode {
    bool is_standard;
    fenv_t environment;
} float_mode;

static inline float_mode get_float_mode(void) {
    float_mode mode = {0};
    fegetenv(&mode.environment);
    return mode;
}

static inline void set_float_mode(float_mode mode) {
    fesetenv(mode.is_standard ? FE_DFL_ENV : &mode.environment);
}

static inline float_mode standard_float_mode(bool flush) {
    (void)flush;
    return (float_mode){.is_standard = true};
}

static inline void finish_streams(void) {}

#endif

#endif
