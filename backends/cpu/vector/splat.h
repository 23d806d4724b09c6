/* Splatting along a flow, for softsplat and for the gradient of a warp's input. */
#ifndef AVK_CPU_VECTOR_SPLAT_H
#define AVK_CPU_VECTOR_SPLAT_H

#include "backends/cpu/simd/functions.h"
#include "backends/cpu/vector/scatter.h"

/* A splat into `output`. Without one it fills `divisors`, and `drag` if there is a `grad`. */
typedef struct splatting {
    const avk_tensor *input, *flow, *metric;
    int64_t mode, eps;
    bool clamps; /* whether a pixel that leaves the image lands on its edge */
    const avk_tensor *output, *grad;
    avk_tensor divisors, drag; /* float32 [N, 1, H, W] */
} splatting;

#define splat_workspace FOR_ISA(splat_workspace)
#define splat_all FOR_ISA(splat_all)
size_t splat_workspace(const avk_call *call, const avk_tensor *input);
void splat_all(const avk_call *call, const splatting *s, void *workspace);

/* Along one axis, the first of the two places that a pixel lands on, and their shares. */
typedef struct straddle {
    vec first, shares[2];
} straddle;

/* The shares come from the flow alone, since adding the origin would round them. */
INLINE straddle land(vec flow, vec origin) {
    const vec whole = vfloor(flow);
    return (straddle){origin + whole, {whole + 1 - flow, flow - whole}};
}

INLINE vec weight_of(const splatting *s, int64_t n, int64_t y, int64_t x) {
    if (!avk_present(s->metric)) return splat(1);
    const vec metric = get_pixels(s->metric, 0, (pixels){n, y, x});
    return s->mode == AVK_SPLAT_SOFT ? vexp(metric) : metric;
}

/* The division brings a subnormal weight's terms back into the normal range, so they count. */
static inline avk_subnormals subnormals_with(const avk_tensor *metric) {
    return avk_present(metric) ? AVK_KEEP_SUBNORMALS : AVK_FLUSH_SUBNORMALS;
}

/* 1 / divisor as two factors, since near either end of the range it is no normal float. */
typedef struct reciprocal {
    vec scale, rest;
} reciprocal;

INLINE reciprocal reciprocal_of(vec divisor) {
    const vec size = vabs(divisor);
    const vec scale = pick(below(size, splat(0x1p-100f)), splat(0x1p60f),
                           pick(at_least(size, splat(0x1p100f)), splat(0x1p-60f), splat(1)));
    return (reciprocal){.scale = scale, .rest = 1 / (divisor * scale)};
}

INLINE vec divided(vec a, reciprocal r) {
    return a * r.scale * r.rest;
}

#endif
