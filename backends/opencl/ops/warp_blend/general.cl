// out = s warp(one, flow[0:2]) + (1 - s) warp(two, flow[2:4]), for s = 1 / (1 + exp(-logit)).
// An item takes a pixel.

#define AT_ONCE 3 // channels

__kernel void general(TENSOR(one), TENSOR(two), TENSOR(flow), TENSOR(logits), TENSOR(out)) {
    FOR_EACH_PIXEL(p, out, 1) {
        const sample first = warped_sample(PASS(flow), p.n, 0, p.y, p.x, /*clamps=*/true);
        const sample second = warped_sample(PASS(flow), p.n, 2, p.y, p.x, /*clamps=*/true);
        const float logit = GET_PARAMETER(logits, p.n, 0, p.y, p.x), ratio = exp(-fabs(logit));
        const float2 shares = (logit < 0 ? (float2)(ratio, 1) : (float2)(1, ratio)) / (1 + ratio);
        const item_offset channels = out.shape[1];
        FOR_ROLLED(item_offset c = 0; c < channels; c += AT_ONCE) {
            float values[AT_ONCE];
            FOR_UNROLLED(int i = 0; i < AT_ONCE; i++)
                values[i] = shares.x * SAMPLE(one, p.n, min(c + i, channels - 1), first) +
                            shares.y * SAMPLE(two, p.n, min(c + i, channels - 1), second);
            FOR_UNROLLED(int i = 0; i < AT_ONCE; i++)
                if (c + i < channels) SET(out, p.n, c + i, p.y, p.x, values[i]);
        }
    }
}
