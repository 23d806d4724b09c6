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

INLINE float metric_at(TENSOR(metric), position p) {
    return PRESENT(metric) ? GET_ANY(metric, p.n, 0, p.y, p.x) : 1;
}

INLINE float weight_of(float metric, int mode) {
    return mode == AVK_SPLAT_SOFT ? exp(metric) : metric;
}

// A device that flushes subnormals would lose the terms of faint weights, which the rule `zero`
// divides by a total that is as faint. There `heavy` marks the pixels that get a term of HEAVY or
// more, and the weights that land on any other are lifted by a common factor, which cancels.
#define HEAVY 0x1p-80f
#define LIFT 0x1p46f
#define LOG_LIFT 32
#define LIFTS(heavy) (FLUSHES && PRESENT(heavy))
#define IS_LIFTED(n, y, x) (LIFTS(heavy) && !*AT_AS(uint, heavy, n, y, x, 0))

// Only a share of 0 brings a large weight to a lifted pixel. The bounds keep their product 0.
INLINE float lifted_weight_of(float metric, int mode, bool lifted) {
    if (!lifted) return weight_of(metric, mode);
    return mode == AVK_SPLAT_SOFT ? exp(fmin(metric + LOG_LIFT, 88))
                                  : clamp(metric * LIFT, -FLT_MAX, FLT_MAX);
}

// What a pixel's sums are divided by. `moves` tells whether that follows the total weight.
INLINE float divisor_of(float total, int mode, int eps, bool *moves) {
    *moves = false;
    if (mode == AVK_SPLAT_SUM || (eps == AVK_SPLAT_EPS_ZERO && total == 0)) return 1;
    if (eps == AVK_SPLAT_EPS_CLIP && total < AVK_SPLAT_EPSILON) return AVK_SPLAT_EPSILON;
    *moves = true;
    return eps == AVK_SPLAT_EPS_ADD ? total + AVK_SPLAT_EPSILON : total;
}

// 1 / divisor as two factors, since near either end of the range it is no normal float.
INLINE float2 reciprocal_of(float divisor) {
    const float boost = fabs(divisor) < 0x1p-100f  ? 0x1p60f
                        : fabs(divisor) > 0x1p100f ? 0x1p-60f
                                                   : 1;
    return (float2)(boost, 1 / (divisor * boost));
}

INLINE float divided(float value, float2 reciprocal) {
    return value * reciprocal.x * reciprocal.y;
}

INLINE void divide(float *sums, int count, float divisor) {
    const float2 reciprocal = reciprocal_of(divisor);
    FOR_UNROLLED(int c = 0; c < count; c++) sums[c] = divided(sums[c], reciprocal);
}
