/* Scattered loads, without the gather instructions: microcode makes those several times slower on
 * many processors. */

INLINE __m256 repeated_pair(const float *from) {
    double pair;
    memcpy(&pair, from, sizeof pair);
    return (__m256)_mm256_set1_pd(pair);
}

/* The pairs of floats at offsets at[0] and at[1], and at two more from at[upper] on. */
INLINE __m256 four_pairs(const float *from, const int32_t *at, int upper) {
    const __m256 low =
        _mm256_blend_ps(repeated_pair(from + at[0]), repeated_pair(from + at[1]), 0x0c);
    const __m256 high =
        _mm256_blend_ps(repeated_pair(from + at[upper]), repeated_pair(from + at[upper + 1]), 0xc0);
    return _mm256_blend_ps(low, high, 0xf0);
}
