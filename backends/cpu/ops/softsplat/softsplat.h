/* What softsplat's forward and backward share. */
#ifndef AVK_CPU_OPS_SOFTSPLAT_H
#define AVK_CPU_OPS_SOFTSPLAT_H

#include "backends/cpu/simd/functions.h"
#include "backends/cpu/vector/scatter.h"

/* A splat into `output`. Without one it fills `gain`, and `drag` if there is a `grad`. */
typedef struct splatting {
    const avk_tensor *input, *flow, *metric;
    int64_t mode, eps;
    const avk_tensor *output, *grad;
    avk_tensor gain, drag; /* float32 [N, 1, H, W] */
} splatting;

#define splat_workspace FOR_ISA(splat_workspace)
#define splat_all FOR_ISA(splat_all)
size_t splat_workspace(const avk_call *call, const avk_tensor *input);
void splat_all(const avk_call *call, const splatting *s, void *workspace);

/* Along one axis, the first of the two places that a pixel lands on, and their shares. */
typedef struct axis {
    vec first, shares[2];
} axis;

/* The shares come from the flow alone, since adding the origin would round them. */
INLINE axis land(vec flow, vec origin) {
    const vec whole = vfloor(flow);
    return (axis){origin + whole, {whole + 1 - flow, flow - whole}};
}

INLINE vec weight_of(const splatting *s, int64_t n, int64_t y, int64_t x) {
    if (!avk_present(s->metric)) return splat(1);
    const vec metric = get_until(row_of(s->metric, n, 0, y), x, s->metric->shape[3]);
    return s->mode == AVK_SPLAT_SOFT ? vexp(metric) : metric;
}

#endif
