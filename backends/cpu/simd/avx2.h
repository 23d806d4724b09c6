/* AVX2, with FMA and F16C. simd.h describes each primitive. */
#include <immintrin.h>

enum { LANES = 8, REGISTERS = 16, WIDE_PARTS = 2 };

typedef float vec __attribute__((vector_size(32)));
typedef double dvec __attribute__((vector_size(32)));
typedef int32_t ivec __attribute__((vector_size(32)));
typedef uint32_t uvec __attribute__((vector_size(32)));
typedef uint16_t hvec __attribute__((vector_size(16)));
typedef ivec mask;
typedef float quad __attribute__((vector_size(16)));

#define NEAREST (_MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)

// clang-format off
INLINE vec splat(float value)               { return _mm256_set1_ps(value); }
INLINE vec vfma(vec a, vec b, vec c)        { return _mm256_fmadd_ps(a, b, c); }
INLINE vec vmin(vec a, vec limit)           { return _mm256_min_ps(a, limit); }
INLINE vec vmax(vec a, vec limit)           { return _mm256_max_ps(a, limit); }
INLINE vec vabs(vec a)                      { return (vec)((ivec)a & INT32_MAX); }
INLINE vec vsqrt(vec a)                     { return _mm256_sqrt_ps(a); }
INLINE vec vfloor(vec a)                    { return _mm256_floor_ps(a); }
INLINE vec vtrunc(vec a)                    { return _mm256_round_ps(a, _MM_FROUND_TRUNC); }
INLINE vec vround(vec a)                    { return _mm256_round_ps(a, NEAREST); }

INLINE mask at_least(vec a, vec b)          { return a >= b; }
INLINE mask below(vec a, vec b)             { return a < b; }
INLINE mask equal(vec a, vec b)             { return a == b; }
INLINE vec pick(mask m, vec yes, vec no)    { return _mm256_blendv_ps(no, yes, (vec)m); }
INLINE vec add_where(mask m, vec a, vec b)  { return a + _mm256_and_ps((vec)m, b); }
INLINE unsigned lanes_of(mask m)            { return (unsigned)_mm256_movemask_ps((vec)m); }

INLINE ivec to_int(vec a)                   { return (ivec)_mm256_cvttps_epi32(a); }
INLINE vec from_float16(hvec h)             { return _mm256_cvtph_ps((__m128i)h); }
INLINE hvec to_float16(vec a)               { return (hvec)_mm256_cvtps_ph(a, _MM_FROUND_NINT); }
INLINE uvec widen_halves(hvec h)            { return (uvec)_mm256_cvtepu16_epi32((__m128i)h); }

INLINE quad qfma(quad a, float b, quad c)   { return _mm_fmadd_ps(a, _mm_set1_ps(b), c); }
INLINE void stream(float *to, vec a)        { _mm256_stream_ps(to, a); }
// clang-format on

INLINE dvec to_double(vec a, int part) {
    return _mm256_cvtps_pd(part ? _mm256_extractf128_ps(a, 1) : _mm256_castps256_ps128(a));
}

INLINE hvec narrow_to_halves(uvec u) {
    return (hvec)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)u),
                                  _mm256_extracti128_si256((__m256i)u, 1));
}

INLINE void zip(vec *to, vec a, vec b) {
    const vec low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    to[0] = _mm256_permute2f128_ps(low, high, 0x20);
    to[1] = _mm256_permute2f128_ps(low, high, 0x31);
}

INLINE void unzip(vec *to, vec a, vec b) {
    const vec low = _mm256_permute2f128_ps(a, b, 0x20), high = _mm256_permute2f128_ps(a, b, 0x31);
    to[0] = _mm256_shuffle_ps(low, high, _MM_SHUFFLE(2, 0, 2, 0));
    to[1] = _mm256_shuffle_ps(low, high, _MM_SHUFFLE(3, 1, 3, 1));
}

#include "backends/cpu/simd/x86_pairs.h"

INLINE void load_pairs(vec *to, const float *from, const int32_t *at) {
    const vec a = four_pairs(from, at, 4), b = four_pairs(from, at + 2, 4);
    to[0] = _mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0));
    to[1] = _mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1));
}
