/* output = s warp(one, flow[0:2]) + (1 - s) warp(two, flow[2:4]), for s = 1 / (1 + exp(-logit)) */
#include "backends/cpu/simd/functions.h"
#include "backends/cpu/vector/bilinear.h"

static void do_pixels(const void *desc, pixels p) {
    const avk_warp_blend_desc *op = desc;
    const sample first = flow_sample(&op->flow, 0, p, /*clamps=*/true);
    const sample second = flow_sample(&op->flow, 2, p, /*clamps=*/true);
    corners in_one, in_two;
    find_corners(&in_one, &first, op->one.strides);
    find_corners(&in_two, &second, op->two.strides);

    const vec logit = get_pixels(&op->logit, 0, p), ratio = vexp(-vabs(logit));
    const vec larger = 1 / (1 + ratio), smaller = ratio * larger;
    const mask is_negative = below(logit, splat(0));
    for (int64_t c = 0; c < op->output.shape[1]; c += QUAD) {
        vec ones[QUAD], twos[QUAD];
        sample_quads(ones, &op->one, p.n, c, &first, &in_one);
        sample_quads(twos, &op->two, p.n, c, &second, &in_two);
        UNROLLED(i, QUAD)
            ones[i] = vfma(ones[i], pick(is_negative, smaller, larger),
                           twos[i] * pick(is_negative, larger, smaller));
        put_quads(&op->output, c, quad_size(&op->output, c), p, ones);
    }
}

static void forward(const avk_call *call) {
    enum { ELEMENT_COST = 10 };
    for_each_vector(call, &((const avk_warp_blend_desc *)call->desc)->output, ELEMENT_COST,
                    do_pixels);
}

static bool accepts(const avk_call *call) {
    const avk_warp_blend_desc *op = call->desc;
    return fits_image(&op->one) && fits_image(&op->two);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, warp_blend, forward, AVK_KEEP_SUBNORMALS, .accepts = accepts);
