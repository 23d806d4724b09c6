/* AArch64's Advanced SIMD. simd.h describes each primitive. */
#include <arm_neon.h>

enum { LANES = 4, REGISTERS = 32, WIDE_PARTS = 2 };

typedef float32x4_t vec;
typedef float64x2_t dvec;
typedef int32x4_t ivec;
typedef uint32x4_t uvec;
typedef uint16x4_t hvec;
typedef uint32x4_t mask;
typedef float32x4_t quad;

// clang-format off
INLINE vec splat(float value)               { return vdupq_n_f32(value); }
INLINE vec vfma(vec a, vec b, vec c)        { return vfmaq_f32(c, a, b); }
INLINE vec vmin(vec a, vec limit)           { return vbslq_f32(vcltq_f32(a, limit), a, limit); }
INLINE vec vmax(vec a, vec limit)           { return vbslq_f32(vcgtq_f32(a, limit), a, limit); }
INLINE vec vabs(vec a)                      { return vabsq_f32(a); }
INLINE vec vsqrt(vec a)                     { return vsqrtq_f32(a); }
INLINE vec vfloor(vec a)                    { return vrndmq_f32(a); }
INLINE vec vtrunc(vec a)                    { return vrndq_f32(a); }
INLINE vec vround(vec a)                    { return vrndnq_f32(a); }

INLINE mask at_least(vec a, vec b)          { return vcgeq_f32(a, b); }
INLINE mask below(vec a, vec b)             { return vcltq_f32(a, b); }
INLINE mask equal(vec a, vec b)             { return vceqq_f32(a, b); }
INLINE vec pick(mask m, vec yes, vec no)    { return vbslq_f32(m, yes, no); }
INLINE vec add_where(mask m, vec a, vec b)  { return a + (vec)(m & (uvec)b); }
INLINE unsigned lanes_of(mask m)            { return vaddvq_u32(m & (uvec){1, 2, 4, 8}); }

INLINE ivec to_int(vec a)                   { return vcvtq_s32_f32(a); }
INLINE vec from_float16(hvec h)             { return vcvt_f32_f16(vreinterpret_f16_u16(h)); }
INLINE hvec to_float16(vec a)               { return vreinterpret_u16_f16(vcvt_f16_f32(a)); }
INLINE uvec widen_halves(hvec h)            { return vmovl_u16(h); }
INLINE hvec narrow_to_halves(uvec u)        { return vmovn_u32(u); }

INLINE quad qfma(quad a, float b, quad c)   { return vfmaq_n_f32(c, a, b); }
INLINE void stream(float *to, vec a)        { vst1q_f32(to, a); } /* the core detects streams */
// clang-format on

INLINE dvec to_double(vec a, int part) {
    return part ? vcvt_high_f64_f32(a) : vcvt_f64_f32(vget_low_f32(a));
}

INLINE void zip(vec *to, vec a, vec b) {
    to[0] = vzip1q_f32(a, b);
    to[1] = vzip2q_f32(a, b);
}

INLINE void unzip(vec *to, vec a, vec b) {
    to[0] = vuzp1q_f32(a, b);
    to[1] = vuzp2q_f32(a, b);
}

INLINE void load_pairs(vec *to, const float *from, const int32_t *at) {
    unzip(to, vcombine_f32(vld1_f32(from + at[0]), vld1_f32(from + at[1])),
          vcombine_f32(vld1_f32(from + at[2]), vld1_f32(from + at[3])));
}
