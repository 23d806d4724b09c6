/* Single elements of any type, in portable C. Stores round once, to nearest, ties to even. */
#ifndef AVK_CORE_HALF_H
#define AVK_CORE_HALF_H

#include <avkern/tensor.h>
#include <math.h>
#include <string.h>

static inline float avk_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t avk_bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float avk_from_bfloat16(uint16_t bits) {
    return avk_float_from_bits((uint32_t)bits << 16);
}

static inline uint16_t avk_to_bfloat16(float value) {
    const uint32_t bits = avk_bits_of_float(value);
    if (isnan(value)) return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float avk_from_float16(uint16_t bits) {
    const uint32_t sign = (uint32_t)(bits & 0x8000) << 16, rest = bits & 0x7fff;
    if (rest < 0x400) return avk_float_from_bits(sign | avk_bits_of_float((float)rest * 0x1p-24f));
    const uint32_t rebias = rest >= 0x7c00 ? 255 - 31 : 127 - 15;
    return avk_float_from_bits(sign | ((rest << 13) + (rebias << 23)));
}

static inline uint16_t avk_to_float16(float value) {
    const uint32_t bits = avk_bits_of_float(value), sign = bits >> 16 & 0x8000;
    const float size = fabsf(value);
    if (isnan(value)) return (uint16_t)(sign | 0x7e00);
    if (size >= 65520.0f) return (uint16_t)(sign | 0x7c00);
    /* Adding 0.5 leaves a subnormal half, rounded, in the low bits. */
    if (size < 0x1p-14f) return (uint16_t)(sign | (avk_bits_of_float(size + 0.5f) & 0x7ff));
    const uint32_t rebiased = (bits & 0x7fffffff) - ((127 - 15) << 23);
    return (uint16_t)(sign | (rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13);
}

/* Narrows to an odd last bit where inexact, which keeps a second rounding from adding error. */
static inline float avk_narrow_to_odd(double value) {
    const float nearest = (float)value;
    uint32_t bits = avk_bits_of_float(nearest);
    if (isnan(value) || (double)nearest == value || bits & 1) return nearest;
    bits += fabs(value) > fabs((double)nearest) ? 1 : (uint32_t)-1;
    return avk_float_from_bits(bits);
}

/* The element `index` elements from `data`. */
static inline double avk_load(const void *data, int dtype, int64_t index) {
    if (dtype == AVK_FLOAT64) return ((const double *)data)[index];
    if (dtype == AVK_FLOAT32) return ((const float *)data)[index];
    const uint16_t bits = ((const uint16_t *)data)[index];
    return dtype == AVK_FLOAT16 ? avk_from_float16(bits) : avk_from_bfloat16(bits);
}

static inline void avk_store(void *data, int dtype, int64_t index, double value) {
    if (dtype == AVK_FLOAT64)
        ((double *)data)[index] = value;
    else if (dtype == AVK_FLOAT32)
        ((float *)data)[index] = (float)value;
    else if (dtype == AVK_FLOAT16)
        ((uint16_t *)data)[index] = avk_to_float16(avk_narrow_to_odd(value));
    else
        ((uint16_t *)data)[index] = avk_to_bfloat16(avk_narrow_to_odd(value));
}

#endif
