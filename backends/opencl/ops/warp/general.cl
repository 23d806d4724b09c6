// out[c, y, x] = bilinear(in[c], y + flow[1, y, x], x + flow[0, y, x]), and its gradients.
//
// An item finds a pixel's sample once, for several channels.

// Of the channels before `end`: those from `first` on, `step` apart, `at_once` at a time.
INLINE void warp_channels(TENSOR(in), TENSOR(out), position p, sample s, item_offset first,
                          item_offset end, int step, int at_once) {
    FOR_ROLLED(item_offset c = first; c < end; c += at_once * step) {
        float values[QUAD];
        FOR_UNROLLED(int i = 0; i < at_once; i++)
            values[i] = SAMPLE(in, p.n, min(c + i * step, end - 1), s);
        FOR_UNROLLED(int i = 0; i < at_once; i++)
            if (c + i * step < end) SET(out, p.n, c + i * step, p.y, p.x, values[i]);
    }
}

__kernel void frames(TENSOR(in), TENSOR(flow), TENSOR(out), int clamps) {
    FOR_EACH_PIXEL(p, out, 1)
        warp_channels(PASS(in), PASS(out), p, warped_sample(PASS(flow), p.n, 0, p.y, p.x, clamps),
                      0, 3, 1, 3);
}

__kernel void planes(TENSOR(in), TENSOR(flow), TENSOR(out), int clamps) {
    FOR_EACH_PIXEL(p, out, CEIL_DIV(out.shape[1], PLANES))
        warp_channels(PASS(in), PASS(out), p, warped_sample(PASS(flow), p.n, 0, p.y, p.x, clamps),
                      p.c * PLANES, min((p.c + 1) * PLANES, out.shape[1]), 1, QUAD);
}

INLINE void warp_packs(TENSOR(in), TENSOR(out), position p, sample s, item_offset first, int step) {
    const item_offset end = out.shape[1];
    FOR_ROLLED(item_offset c = first; c < end; c += 2 * step) {
        uint4 corners[2][4];
        FOR_UNROLLED(int i = 0; i < 8; i++)
            corners[i / 4][i % 4] = *(const __global uint4 *)AT(
                in, p.n, min(c + i / 4 * step, end - PACK), CORNER_Y(s, i % 4), CORNER_X(s, i % 4));
        FOR_UNROLLED(int i = 0; i < 2; i++) {
            float sums[PACK], values[PACK];
            FOR_UNROLLED(int k = 0; k < 4; k++) {
                unpack_words(values, corners[i][k]);
                FOR_UNROLLED(int j = 0; j < PACK; j++)
                    sums[j] = (k ? sums[j] : 0) + SHARE(s, k) * values[j];
            }
            FOR_UNROLLED(int j = 0; j < PACK; j++) sums[j] = s.is_visible ? sums[j] : s.otherwise;
            if (c + i * step < end) store_pack(AT(out, p.n, c + i * step, p.y, p.x), sums);
        }
    }
}

// 2^lane_bits neighbouring items take one pixel's neighbouring channels, or packs of them.
__kernel void channels_last(TENSOR(in), TENSOR(flow), TENSOR(out), int clamps, int lane_bits,
                            int has_packs) {
    FOR_EACH_ITEM(item, block_items(out.shape[0], out.shape[2], out.shape[3]) << lane_bits) {
        position p;
        if (!find_pixel(item >> lane_bits, 1, out.shape[2], out.shape[3], &p)) continue;
        const sample s = warped_sample(PASS(flow), p.n, 0, p.y, p.x, clamps);
        const int lanes = 1 << lane_bits, lane = item & (lanes - 1);
        if (has_packs)
            warp_packs(PASS(in), PASS(out), p, s, lane * PACK, lanes * PACK);
        else
            warp_channels(PASS(in), PASS(out), p, s, lane, out.shape[1], lanes, QUAD);
    }
}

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
        store_slopes(PASS(by_flow), p, s, dots);
    }
}
