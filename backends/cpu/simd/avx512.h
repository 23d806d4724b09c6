/* AVX-512 F, BW, DQ and VL. simd.h describes each primitive. */
#include <immintrin.h>

enum { LANES = 16, REGISTERS = 32, WIDE_PARTS = 2 };

typedef float vec __attribute__((vector_size(64)));
typedef double dvec __attribute__((vector_size(64)));
typedef int32_t ivec __attribute__((vector_size(64)));
typedef uint32_t uvec __attribute__((vector_size(64)));
typedef uint16_t hvec __attribute__((vector_size(32)));
typedef __mmask16 mask;
typedef float quad __attribute__((vector_size(16)));

#define NEAREST (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)

// clang-format off
INLINE vec splat(float value)               { return _mm512_set1_ps(value); }
INLINE vec vfma(vec a, vec b, vec c)        { return _mm512_fmadd_ps(a, b, c); }
INLINE vec vmin(vec a, vec limit)           { return _mm512_min_ps(a, limit); }
INLINE vec vmax(vec a, vec limit)           { return _mm512_max_ps(a, limit); }
INLINE vec vabs(vec a)                      { return _mm512_abs_ps(a); }
INLINE vec vsqrt(vec a)                     { return _mm512_sqrt_ps(a); }
INLINE vec vfloor(vec a)                    { return _mm512_roundscale_ps(a, _MM_FROUND_FLOOR); }
INLINE vec vtrunc(vec a)                    { return _mm512_roundscale_ps(a, _MM_FROUND_TRUNC); }
INLINE vec vround(vec a)                    { return _mm512_roundscale_ps(a, NEAREST); }

INLINE mask at_least(vec a, vec b)          { return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ); }
INLINE mask below(vec a, vec b)             { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
INLINE mask equal(vec a, vec b)             { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
INLINE vec pick(mask m, vec yes, vec no)    { return _mm512_mask_blend_ps(m, no, yes); }
INLINE vec add_where(mask m, vec a, vec b)  { return _mm512_mask_add_ps(a, m, a, b); }
INLINE unsigned lanes_of(mask m)            { return m; }

INLINE ivec to_int(vec a)                   { return (ivec)_mm512_cvttps_epi32(a); }
INLINE vec from_float16(hvec h)             { return _mm512_cvtph_ps((__m256i)h); }
INLINE hvec to_float16(vec a)               { return (hvec)_mm512_maskz_cvtps_ph(0xffff, a, NEAREST); }
INLINE uvec widen_halves(hvec h)            { return (uvec)_mm512_cvtepu16_epi32((__m256i)h); }
INLINE hvec narrow_to_halves(uvec u)        { return (hvec)_mm512_cvtepi32_epi16((__m512i)u); }

INLINE quad qfma(quad a, float b, quad c)   { return _mm_fmadd_ps(a, _mm_set1_ps(b), c); }
INLINE void stream(float *to, vec a)        { _mm512_stream_ps(to, a); }
// clang-format on

INLINE dvec to_double(vec a, int part) {
    return _mm512_cvtps_pd(part ? _mm512_extractf32x8_ps(a, 1) : _mm512_castps512_ps256(a));
}

INLINE void zip(vec *to, vec a, vec b) {
    const ivec low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    to[0] = _mm512_permutex2var_ps(a, (__m512i)low, b);
    to[1] = _mm512_permutex2var_ps(a, (__m512i)(low + 8), b);
}

INLINE void unzip(vec *to, vec a, vec b) {
    const ivec even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    to[0] = _mm512_permutex2var_ps(a, (__m512i)even, b);
    to[1] = _mm512_permutex2var_ps(a, (__m512i)(even + 1), b);
}

#include "backends/cpu/simd/x86_pairs.h"

INLINE void load_pairs(vec *to, const float *from, const int32_t *at) {
    vec halves[2];
    UNROLLED(i, 2)
        halves[i] = _mm512_insertf32x8(_mm512_castps256_ps512(four_pairs(from, at + 8 * i, 2)),
                                       four_pairs(from, at + 8 * i + 4, 2), 1);
    unzip(to, halves[0], halves[1]);
}

#define HAS_PARTIAL_MOVES

INLINE vec load_bytes(const void *from, int bytes) {
    return (vec)_mm512_maskz_loadu_epi8((UINT64_C(1) << bytes) - 1, from);
}

INLINE void store_bytes(void *to, vec a, int bytes) {
    _mm512_mask_storeu_epi8(to, (UINT64_C(1) << bytes) - 1, (__m512i)a);
}
