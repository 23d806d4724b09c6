/* Elementary functions. Each polynomial is a minimax fit with float32 coefficients. */
#ifndef AVK_CPU_SIMD_FUNCTIONS_H
#define AVK_CPU_SIMD_FUNCTIONS_H

#include "backends/cpu/simd/simd.h"

/* The coefficients go from the constant term up. */
INLINE vec polynomial(vec x, const float *coefficients, int count) {
    vec sum = splat(coefficients[count - 1]);
    UNROLLED(i, count - 1) sum = vfma(sum, x, splat(coefficients[count - 2 - i]));
    return sum;
}

/* Angles are counted in half turns, so that reducing one to [-1/2, 1/2] is exact at any size. That
 * changes the signs of its sine and cosine together or not at all. An infinity becomes NaN. */
INLINE vec reduce_half_turns(vec angle) {
    return angle - vround(angle);
}

/* sin(pi r) of a reduced angle, with a relative error of at most 2.5e-7. */
INLINE vec sin_half_turns(vec r) {
    static const float c[] = {3.14159274f, -5.16772032f, 2.55025911f, -0.599366963f, 0.0796943679f};
    return r * polynomial(r * r, c, 5);
}

/* cos(pi r) of a reduced angle, with an absolute error of at most 2.5e-7. */
INLINE vec cos_half_turns(vec r) {
    static const float c[] = {1, -4.93479538f, 4.05844736f, -1.33206213f, 0.220005676f};
    return polynomial(r * r, c, 5);
}

/* 2^n, for whole n from -126 to 127. */
INLINE vec power_of_two(vec n) {
    const vec biased = n + (0x1p23f + 127); /* leaves n + 127 in the low bits */
    return from_bits(bits_of(biased) << 23);
}

/* e^x, with a relative error of at most 2e-7: x = n ln 2 + r, where ln 2 is split so that n times
 * its head is exact. 2^n is applied in two halves, since n may be 128. */
INLINE vec vexp(vec x) {
    static const float c[] = {1,           1,           0.49999993f, 0.16666521f,
                              0.04166839f, 0.00836872f, 0.00138146f};
    const float log2_e = 1.44269504f, ln2_head = 0x1.62e4p-1f, ln2_tail = 1.42860682e-6f;
    const vec bounded = vmin(splat(128), vmax(splat(-128), x)); /* in this order a NaN stays */
    const vec n = vround(bounded * log2_e), half = vround(n * 0.5f);
    const vec r = vfma(n, splat(-ln2_tail), vfma(n, splat(-ln2_head), bounded));
    /* A mask of -infinity gives 0 without an underflow, which some processors are slow at. */
    const vec mantissa = pick(below(x, splat(-104)), splat(0), polynomial(r, c, 7));
    return mantissa * power_of_two(half) * power_of_two(n - half);
}

#endif
