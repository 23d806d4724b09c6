/* One lane, in portable C. simd.h describes each primitive. */
#include <math.h>

#include "core/half.h"

enum { LANES = 1, REGISTERS = 16, WIDE_PARTS = 1 };

typedef float vec;
typedef double dvec;
typedef int32_t ivec;
typedef uint32_t uvec;
typedef uint16_t hvec;
typedef unsigned mask;
typedef float quad __attribute__((vector_size(16)));

// clang-format off
INLINE vec splat(float value)               { return value; }
INLINE vec vfma(vec a, vec b, vec c)        { return a * b + c; } /* fmaf may be emulated */
INLINE vec vmin(vec a, vec limit)           { return a < limit ? a : limit; }
INLINE vec vmax(vec a, vec limit)           { return a > limit ? a : limit; }
INLINE vec vabs(vec a)                      { return fabsf(a); }
INLINE vec vsqrt(vec a)                     { return sqrtf(a); }
INLINE vec vfloor(vec a)                    { return floorf(a); }
INLINE vec vtrunc(vec a)                    { return truncf(a); }
INLINE vec vround(vec a)                    { return rintf(a); }

INLINE mask at_least(vec a, vec b)          { return a >= b; }
INLINE mask below(vec a, vec b)             { return a < b; }
INLINE mask equal(vec a, vec b)             { return a == b; }
INLINE vec pick(mask m, vec yes, vec no)    { return m ? yes : no; }
INLINE vec add_where(mask m, vec a, vec b)  { return a + avk_float_from_bits(-m & avk_bits_of_float(b)); }
INLINE unsigned lanes_of(mask m)            { return m; }

INLINE ivec to_int(vec a)                   { return fabsf(a) < 0x1p31f ? (ivec)a : 0; }
INLINE dvec to_double(vec a, int part)      { return (void)part, a; }
INLINE vec from_float16(hvec h)             { return avk_from_float16(h); }
INLINE hvec to_float16(vec a)               { return avk_to_float16(a); }
INLINE uvec widen_halves(hvec h)            { return h; }
INLINE hvec narrow_to_halves(uvec u)        { return (hvec)u; }

INLINE quad qfma(quad a, float b, quad c)   { return a * b + c; }
INLINE void stream(float *to, vec a)        { *to = a; }
// clang-format on

INLINE void zip(vec *to, vec a, vec b) {
    to[0] = a;
    to[1] = b;
}

INLINE void unzip(vec *to, vec a, vec b) {
    to[0] = a;
    to[1] = b;
}

INLINE void load_pairs(vec *to, const float *from, const int32_t *at) {
    to[0] = from[*at];
    to[1] = from[*at + 1];
}
