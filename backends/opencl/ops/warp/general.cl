// out[c, y, x] = bilinear(in[c], y + flow[1, y, x], x + flow[0, y, x]), and its gradients.
//
// An item finds a pixel's sample once, for several channels.

INLINE void warp_channels(TENSOR(in), TENSOR(flow), TENSOR(out), position p, int count,
                          bool clamps) {
    const sample s = warped_sample(PASS(flow), p.n, 0, p.y, p.x, clamps);
    for (long first = p.c * count; first < min((p.c + 1) * count, out.shape[1]); first += QUAD) {
        float values[QUAD];
        FOR_UNROLLED(int i = 0; i < QUAD; i++)
            values[i] = SAMPLE(in, p.n, min(first + i, out.shape[1] - 1), s);
        FOR_UNROLLED(int i = 0; i < QUAD; i++)
            if (first + i < out.shape[1]) SET(out, p.n, first + i, p.y, p.x, values[i]);
    }
}

__kernel void planes(TENSOR(in), TENSOR(flow), TENSOR(out), int clamps) {
    FOR_EACH_PIXEL(p, out, CEIL_DIV(out.shape[1], PLANES))
        warp_channels(PASS(in), PASS(flow), PASS(out), p, PLANES, clamps);
}

// Neighbouring items take neighbouring channels.
__kernel void channels_last(TENSOR(in), TENSOR(flow), TENSOR(out), int clamps) {
    const long quads = CEIL_DIV(out.shape[1], QUAD);
    FOR_EACH_ITEM(item, out.shape[0] * quads * out.shape[2] * out.shape[3]) {
        long pixel = item;
        const long quad = divmod(&pixel, quads);
        position p = position_of(pixel, 1, out.shape[2], out.shape[3]);
        p.c = quad;
        warp_channels(PASS(in), PASS(flow), PASS(out), p, QUAD, clamps);
    }
}

// The flow's gradient follows from dots[k], the sum over channels of grad times corner k.
__kernel void backward(TENSOR(grad), TENSOR(in), TENSOR(flow), TENSOR(by_flow), SUMS, int clamps) {
    FOR_EACH_PIXEL(p, in, 1) {
        const sample s = warped_sample(PASS(flow), p.n, 0, p.y, p.x, clamps);
        float dots[4] = {0, 0, 0, 0};
        for (long c = 0; s.is_visible && c < in.shape[1]; c++) {
            const float g = GET(grad, p.n, c, p.y, p.x);
            if (PRESENT(by_flow))
                FOR_UNROLLED(int k = 0; k < 4; k++)
                    dots[k] += g * GET(in, p.n, c, CORNER_Y(s, k), CORNER_X(s, k));
            if (PRESENT(sums))
                FOR_ROLLED(int k = 0; k < 4; k++)
                    add_to_sum(PASS_SUMS, p.n, c, CORNER_Y(s, k), CORNER_X(s, k), g * SHARE(s, k));
        }
        float right = s.otherwise, down = s.otherwise;
        FOR_UNROLLED(int k = 0; k < 4; k++) {
            if (k % 2 ? s.across.moves.y : s.across.moves.x)
                right += (k % 2 ? dots[k] : -dots[k]) * SHARE_Y(s, k);
            if (k / 2 ? s.down.moves.y : s.down.moves.x)
                down += (k / 2 ? dots[k] : -dots[k]) * SHARE_X(s, k);
        }
        SET_ANY(by_flow, p.n, 0, p.y, p.x, right);
        SET_ANY(by_flow, p.n, 1, p.y, p.x, down);
    }
}
