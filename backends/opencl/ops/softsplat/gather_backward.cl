// Each source gathers its gradients from the pixels it landed on. `outputs` and `divisors` come
// from `gather`, and are absent where they would be 0 and 1 or are not needed.
//
// weight / divisor may overflow at a corner whose share is 0, so the share always comes first.

__kernel void backward(TENSOR(grad), TENSOR(in), TENSOR(flow), TENSOR(metric), int mode,
                       TENSOR(outputs), TENSOR(divisors), TENSOR(heavy), TENSOR(grad_in),
                       TENSOR(grad_flow), TENSOR(grad_metric)) {
    const int height = in.shape[2], width = in.shape[3];
    const bool wants_pulls = PRESENT(grad_flow) || PRESENT(grad_metric);
    FOR_EACH_ITEM(item, in.shape[0] * height * width) {
        const position p = position_of(item, 1, height, width);
        const float2 motion = flow_at(PASS(flow), p);
        int2 cell = 0;
        const bool landed = land(motion, p.y, p.x, height, width, &cell);
        const float value = metric_at(PASS(metric), p), weight = weight_of(value, mode);
        bool inside[4];
        float reach[4], pulls[4];
        float3 slopes[4]; // of share weight / divisor: along x, along y and by the metric
        FOR_UNROLLED(int k = 0; k < 4; k++) {
            const int y = cell.y - 1 + k / 2, x = cell.x - 1 + k % 2;
            inside[k] = landed && within(y, height) && within(x, width);
            const float tall = share_of(motion.y, k / 2), wide = share_of(motion.x, k % 2);
            const float divisor =
                inside[k] && PRESENT(divisors) ? *AT_AS(float, divisors, p.n, 0, y, x) : 1;
            const float2 gain = PRESENT(divisors) ? reciprocal_of(divisor) : (float2)1;
            // A lifted total is far below 1, so that divisor stands for a total of 0.
            const bool lifted = inside[k] && IS_LIFTED(p.n, y, x) && divisor != 1;
            const float here = lifted ? lifted_weight_of(value, mode, lifted) : weight;
            reach[k] = inside[k] ? divided(tall * wide * here, gain) : 0;
            slopes[k] =
                (float3)(divided((k % 2 ? tall : -tall) * here, gain),
                         divided((k / 2 ? wide : -wide) * here, gain),
                         mode == AVK_SPLAT_SOFT ? reach[k]
                                                : divided(tall * wide * (lifted ? LIFT : 1), gain));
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
        float3 by = 0;
        FOR_UNROLLED(int k = 0; k < 4; k++)
            if (inside[k]) by += pulls[k] * slopes[k];
        SET_ANY(grad_flow, p.n, 0, p.y, p.x, by.x);
        SET_ANY(grad_flow, p.n, 1, p.y, p.x, by.y);
        SET_ANY(grad_metric, p.n, 0, p.y, p.x, by.z);
    }
}
