// Each source gathers its gradients from the pixels it landed on. `outputs` and `divisors` come
// from `gather`, and are absent where they would be 0 and 1 or are not needed.

__kernel void backward(TENSOR(grad), TENSOR(in), TENSOR(flow), TENSOR(metric), int mode,
                       TENSOR(outputs), TENSOR(divisors), TENSOR(grad_in), TENSOR(grad_flow),
                       TENSOR(grad_metric)) {
    const int height = in.shape[2], width = in.shape[3];
    const bool wants_pulls = PRESENT(grad_flow) || PRESENT(grad_metric);
    FOR_EACH_ITEM(item, in.shape[0] * height * width) {
        const position p = position_of(item, 1, height, width);
        const float2 motion = flow_at(PASS(flow), p);
        int2 cell = 0;
        const bool landed = land(motion, p.y, p.x, height, width, &cell);
        const float weight = landed ? weight_at(PASS(metric), mode, p) : 0;
        bool inside[4];
        float tall[4], wide[4], divisor[4], reach[4], pulls[4];
        FOR_UNROLLED(int k = 0; k < 4; k++) {
            const int y = cell.y - 1 + k / 2, x = cell.x - 1 + k % 2;
            inside[k] = landed && within(y, height) && within(x, width);
            tall[k] = share_of(motion.y, k / 2), wide[k] = share_of(motion.x, k % 2);
            divisor[k] = inside[k] && PRESENT(divisors) ? *AT_AS(float, divisors, p.n, 0, y, x) : 1;
            reach[k] = inside[k] ? tall[k] * wide[k] * weight / divisor[k] : 0;
            pulls[k] = 0;
        }
        for (long c = 0; c < in.shape[1]; c++) {
            const float own = wants_pulls ? GET(in, p.n, c, p.y, p.x) : 0;
            float grads[4], results[4], by_input = 0;
            FOR_UNROLLED(int k = 0; k < 4; k++) {
                const int y = cell.y - 1 + k / 2, x = cell.x - 1 + k % 2;
                grads[k] = inside[k] ? GET(grad, p.n, c, y, x) : 0;
                results[k] =
                    inside[k] && PRESENT(outputs) ? *AT_AS(float, outputs, p.n, c, y, x) : 0;
            }
            FOR_UNROLLED(int k = 0; k < 4; k++) {
                by_input += grads[k] * reach[k];
                pulls[k] += grads[k] * (own - results[k]);
            }
            if (PRESENT(grad_in)) SET(grad_in, p.n, c, p.y, p.x, by_input);
        }
        float by_x = 0, by_y = 0, by_metric = 0;
        FOR_UNROLLED(int k = 0; k < 4; k++) {
            if (!inside[k] || !wants_pulls) continue;
            const float pull = pulls[k] * (weight / divisor[k]);
            by_x += pull * (k % 2 ? tall[k] : -tall[k]);
            by_y += pull * (k / 2 ? wide[k] : -wide[k]);
            by_metric +=
                tall[k] * wide[k] * (mode == AVK_SPLAT_SOFT ? pull : pulls[k] / divisor[k]);
        }
        SET_ANY(grad_flow, p.n, 0, p.y, p.x, by_x);
        SET_ANY(grad_flow, p.n, 1, p.y, p.x, by_y);
        SET_ANY(grad_metric, p.n, 0, p.y, p.x, by_metric);
    }
}
