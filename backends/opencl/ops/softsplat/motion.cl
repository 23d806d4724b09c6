// What softsplat's programs share: where a source lands, its shares, and a pixel's divisor.

// Finds the cell, whose lower right pixel has the same coordinates. False if the source is lost.
INLINE bool land(float2 flow, int y, int x, int height, int width, int2 *cell) {
    const float2 whole = floor(flow);
    if (!(fabs(whole.x) <= 0x1p30f && fabs(whole.y) <= 0x1p30f)) return false;
    *cell = as_int2(convert_uint2((int2)(x, y) + 1) + as_uint2(convert_int2(whole)));
    return within(cell->x, width + 1) && within(cell->y, height + 1);
}

// The share of the pixel before or after, from the flow alone, which keeps a small one accurate.
INLINE float share_of(float flow, bool after) {
    return after ? flow - floor(flow) : floor(flow) + 1 - flow;
}

INLINE float2 flow_at(TENSOR(flow), position p) {
    return (float2)(GET_ANY(flow, p.n, 0, p.y, p.x), GET_ANY(flow, p.n, 1, p.y, p.x));
}

INLINE float weight_at(TENSOR(metric), int mode, position p) {
    if (!PRESENT(metric)) return 1;
    const float value = GET_ANY(metric, p.n, 0, p.y, p.x);
    return mode == AVK_SPLAT_SOFT ? exp(value) : value;
}

// What a pixel's sums are divided by. `moves` tells whether that follows the total weight.
INLINE float divisor_of(float total, int mode, int eps, bool *moves) {
    *moves = false;
    if (mode == AVK_SPLAT_SUM || (eps == AVK_SPLAT_EPS_ZERO && total == 0)) return 1;
    if (eps == AVK_SPLAT_EPS_CLIP && total < AVK_SPLAT_EPSILON) return AVK_SPLAT_EPSILON;
    *moves = true;
    return eps == AVK_SPLAT_EPS_ADD ? total + AVK_SPLAT_EPSILON : total;
}

INLINE void divide(float *sums, int count, float divisor) {
    // The reciprocal of a divisor near either end of the range is out of it.
    const float boost = fabs(divisor) < 0x1p-100f  ? 0x1p60f
                        : fabs(divisor) > 0x1p100f ? 0x1p-60f
                                                   : 1;
    const float inverse = 1 / (divisor * boost);
    FOR_UNROLLED(int c = 0; c < count; c++) sums[c] = sums[c] * boost * inverse;
}
