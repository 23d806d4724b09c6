/* Vectors for the instruction set that the build names in AVK_ISA. Each set's header defines:
 *
 *   vec, ivec, uvec, hvec   LANES of float, int32_t, uint32_t and uint16_t, with C's operators
 *   dvec, to_double         doubles; a vec converts to WIDE_PARTS of them
 *   REGISTERS               how many vectors the processor holds
 *   vfma(a, b, c)           a b + c, fused on every set but scalar
 *   vmin, vmax              the second argument where the first is NaN
 *   vround                  to nearest, ties to even
 *   mask                    from at_least, below or equal, which are false for NaN; & joins masks
 *   add_where(m, a, b)      a + b where m is set, else a
 *   lanes_of(m)             the mask as bits, lane 0 lowest
 *   to_int                  of whole numbers; anything out of range gives garbage
 *   zip, unzip              interleave two vectors into two more, and the reverse
 *   load_pairs              for each lane, the float at its offset and the next one
 *   quad, qfma              four floats on every set, and vfma for them
 *   stream                  an aligned store that need not pass through the caches
 *
 * This file adds what can be written once in terms of those. */
#ifndef AVK_CPU_SIMD_H
#define AVK_CPU_SIMD_H

#include <stdint.h>
#include <string.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define INSTRUMENTED
#endif
#endif

/* Kernels are specialised by inlining them with constant arguments. A build for debugging does
 * without, and so compiles many times sooner. */
#if !defined(__OPTIMIZE__) || defined(__SANITIZE_ADDRESS__) || defined(INSTRUMENTED)
#define INLINE static inline
#define UNROLL
#elif defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#endif

/* A loop of a small constant length, over arrays that should live in registers. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is declared here
#define UNROLLED(i, count) UNROLL for (int i = 0; i < (count); i++)

#include AVK_ISA_HEADER

/* Loads and stores take any address that a float may have. */
INLINE vec load(const float *from) {
    vec a;
    memcpy(&a, from, sizeof a);
    return a;
}

INLINE void store(float *to, vec a) {
    memcpy(to, &a, sizeof a);
}

/* A load whose value is used several times. Without the barrier, compilers for x86 fold it into
 * each use, which doubles the loads. */
INLINE vec load_once(const float *from) {
    vec a = load(from);
#ifdef __AVX__
    __asm__("" : "+v"(a));
#endif
    return a;
}

#ifndef HAS_PARTIAL_MOVES
/* Fewer bytes than a vector has, touching no others. A load fills the rest with zeros. */
INLINE vec load_bytes(const void *from, int bytes) {
    vec a = splat(0);
    memcpy(&a, from, (size_t)bytes % sizeof a);
    return a;
}

INLINE void store_bytes(void *to, vec a, int bytes) {
    memcpy(to, &a, (size_t)bytes % sizeof a);
}
#endif

/* One register, seen in each way. */
typedef union lanes {
    vec all;
    ivec ints;
    uvec bits;
    hvec halves;
    float at[LANES];
    int32_t int_at[LANES];
} lanes;

INLINE uvec bits_of(vec a) {
    return (lanes){.all = a}.bits;
}

INLINE vec from_bits(uvec bits) {
    return (lanes){.bits = bits}.all;
}

INLINE vec from_bfloat16(hvec h) {
    return from_bits(widen_halves(h) << 16);
}

/* Rounds to nearest, ties to even. A NaN is made quiet instead, lest it round to infinity. */
INLINE hvec to_bfloat16(vec a) {
    const uvec bits = bits_of(a), rounded = bits + 0x7fff + (bits >> 16 & 1);
    const vec result = pick(equal(a, a), from_bits(rounded), from_bits(bits | 0x400000));
    return narrow_to_halves(bits_of(result) >> 16);
}

/* 0, 1, 2, ... */
INLINE vec lane_numbers(void) {
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(numbers);
}

/* The sum of the lanes of WIDE_PARTS vectors, in a fixed order. */
INLINE double total_of_parts(const dvec *parts) {
    enum { COUNT = LANES / WIDE_PARTS };
    const dvec both = WIDE_PARTS == 2 ? parts[0] + parts[WIDE_PARTS - 1] : parts[0];
    double terms[COUNT];
    memcpy(terms, &both, sizeof terms);
    for (int half = COUNT / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++) terms[i] += terms[i + half];
    return terms[0];
}

INLINE double total_of(vec a) {
    return total_of_parts((dvec[]){to_double(a, 0), to_double(a, 1)});
}

#endif
