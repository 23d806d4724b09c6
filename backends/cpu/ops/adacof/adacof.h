/* What AdaCoF's forward and gradients share. */
#ifndef AVK_CPU_OPS_ADACOF_H
#define AVK_CPU_OPS_ADACOF_H

#include "backends/cpu/vector/scatter.h"

/* Along one axis, the first of a tap's two places and the second one's share. */
typedef struct span {
    vec first, fraction;
} span;

/* With the input's edges repeated one cell outwards, clamping the first place to [-1, size - 1]
 * clamps both. A NaN goes to -1, and any non-finite offset has a NaN fraction. */
INLINE span span_of(vec offset, vec origin, int64_t size) {
    const vec whole = vtrunc(offset);
    return (span){vmin(vmax(origin + whole, splat(-1)), splat((float)(size - 1))), offset - whole};
}

INLINE void weigh_corners(footprints *f, span down, span across, vec weight) {
    set_shares(f, (1 - down.fraction) * weight, down.fraction * weight, 1 - across.fraction,
               across.fraction);
}

/* grad_input.c */
#define adacof_input_workspace FOR_ISA(adacof_input_workspace)
#define adacof_input_gradient FOR_ISA(adacof_input_gradient)
size_t adacof_input_workspace(const avk_call *call);
void adacof_input_gradient(const avk_call *call);

#endif
