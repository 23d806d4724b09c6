// out = s warp(one, flow[0:2]) + (1 - s) warp(two, flow[2:4]), for s = 1 / (1 + exp(-logit)).
// An item takes a pixel.

__kernel void general(TENSOR(one), TENSOR(two), TENSOR(flow), TENSOR(logits), TENSOR(out)) {
    FOR_EACH_PIXEL(p, out, 1) {
        const sample first = warped_sample(PASS(flow), p.n, 0, p.y, p.x, /*clamps=*/true);
        const sample second = warped_sample(PASS(flow), p.n, 2, p.y, p.x, /*clamps=*/true);
        const float logit = GET_ANY(logits, p.n, 0, p.y, p.x), ratio = exp(-fabs(logit));
        const float2 shares = (logit < 0 ? (float2)(ratio, 1) : (float2)(1, ratio)) / (1 + ratio);
        for (long c = 0; c < out.shape[1]; c++)
            SET(out, p.n, c, p.y, p.x,
                shares.x * SAMPLE(one, p.n, c, first) + shares.y * SAMPLE(two, p.n, c, second));
    }
}
