// Each source gathers its gradients from the pixels it landed on. `outputs` and `divisors` come
// from `gather`, and are absent where they would be 0 and 1 or are not needed.

#define MOTION TENSOR(flow), TENSOR(metric), int mode, TENSOR(divisors), TENSOR(heavy)
#define PASS_MOTION PASS(flow), PASS(metric), mode, PASS(divisors), PASS(heavy)
#define VALUES TENSOR(grad), TENSOR(in), TENSOR(outputs)
#define GRADIENTS TENSOR(grad_in), TENSOR(grad_flow), TENSOR(grad_metric)

// One of the four pixels that a source lands on.
typedef struct {
    int y, x;
    bool inside;
    float reach;   // share weight / divisor
    float3 slopes; // of that: along x, along y and by the metric
} target;

// weight / divisor may overflow at a corner whose share is 0, so the share always comes first.
INLINE void find_targets(target *targets, MOTION, position p) {
    const int height = flow.shape[2], width = flow.shape[3];
    const float2 motion = flow_at(PASS(flow), p);
    int2 cell = 0;
    const bool landed = land(motion, p.y, p.x, height, width, &cell);
    const float value = metric_at(PASS(metric), p), weight = weight_of(value, mode);
    FOR_UNROLLED(int k = 0; k < 4; k++) {
        const int y = cell.y - 1 + k / 2, x = cell.x - 1 + k % 2;
        const bool inside = landed && within(y, height) && within(x, width);
        const float tall = share_of(motion.y, k / 2), wide = share_of(motion.x, k % 2);
        const float divisor =
            inside && PRESENT(divisors) ? *AT_AS(float, divisors, p.n, 0, y, x) : 1;
        const float2 gain = PRESENT(divisors) ? reciprocal_of(divisor) : (float2)1;
        // A lifted total is far below 1, so that divisor stands for a total of 0.
        const bool lifted = inside && IS_LIFTED(p.n, y, x) && divisor != 1;
        const float here = lifted ? lifted_weight_of(value, mode, lifted) : weight;
        const float reach = inside ? divided(tall * wide * here, gain) : 0;
        targets[k].y = y, targets[k].x = x, targets[k].inside = inside, targets[k].reach = reach;
        targets[k].slopes =
            (float3)(divided((k % 2 ? tall : -tall) * here, gain),
                     divided((k / 2 ? wide : -wide) * here, gain),
                     mode == AVK_SPLAT_SOFT ? reach
                                            : divided(tall * wide * (lifted ? LIFT : 1), gain));
    }
}

// `pulls` are each target's sum of grad (input - output).
INLINE void store_slopes(TENSOR(grad_flow), TENSOR(grad_metric), position p, const target *targets,
                         const float *pulls) {
    float3 by = 0;
    FOR_UNROLLED(int k = 0; k < 4; k++)
        if (targets[k].inside) by += pulls[k] * targets[k].slopes;
    SET_ANY(grad_flow, p.n, 0, p.y, p.x, by.x);
    SET_ANY(grad_flow, p.n, 1, p.y, p.x, by.y);
    SET_ANY(grad_metric, p.n, 0, p.y, p.x, by.z);
}

// An item takes a source.
__kernel void backward(VALUES, MOTION, GRADIENTS) {
    const int height = in.shape[2], width = in.shape[3];
    const bool wants_pulls = PRESENT(grad_flow) || PRESENT(grad_metric);
    FOR_EACH_ITEM(item, in.shape[0] * height * width) {
        const position p = position_of(item, 1, height, width);
        target targets[4];
        find_targets(targets, PASS_MOTION, p);
        float pulls[4] = {0};
        for (long c = 0; c < in.shape[1]; c++) {
            const float own = wants_pulls ? GET(in, p.n, c, p.y, p.x) : 0;
            float grads[4], results[4], by_input = 0;
            FOR_UNROLLED(int k = 0; k < 4; k++) {
                const int y = targets[k].y, x = targets[k].x;
                grads[k] = targets[k].inside ? GET(grad, p.n, c, y, x) : 0;
                results[k] = targets[k].inside && PRESENT(outputs)
                                 ? *AT_AS(float, outputs, p.n, c, y, x)
                                 : 0;
            }
            FOR_UNROLLED(int k = 0; k < 4; k++) {
                by_input += grads[k] * targets[k].reach;
                pulls[k] += grads[k] * (own - results[k]);
            }
            if (PRESENT(grad_in)) SET(grad_in, p.n, c, p.y, p.x, by_input);
        }
        store_slopes(PASS(grad_flow), PASS(grad_metric), p, targets, pulls);
    }
}

// For channels last. A team takes a source, and each of its members every few quads.
__kernel void backward_pixels(VALUES, MOTION, GRADIENTS) {
    __local float4 parts[GROUP];
    const bool wants_pulls = PRESENT(grad_flow) || PRESENT(grad_metric);
    const long count = block_items(in.shape[0], in.shape[2], in.shape[3]);
    FOR_EACH_TEAM(index, count, TEAM) {
        position p;
        const bool exists = find_pixel(index, 1, in.shape[2], in.shape[3], &p) && index < count;
        target targets[4];
        if (exists) find_targets(targets, PASS_MOTION, p);
        float pulls[4] = {0};
        for (long c = 4 * team_member(TEAM); exists && c < in.shape[1]; c += 4 * team_size(TEAM)) {
            const float4 own = wants_pulls ? load_quad(AT(in, p.n, c, p.y, p.x)) : 0;
            float4 grads[4], results[4], by_input = 0;
            FOR_UNROLLED(int k = 0; k < 4; k++) {
                const int y = targets[k].y, x = targets[k].x;
                grads[k] = targets[k].inside ? load_quad(AT(grad, p.n, c, y, x)) : 0;
                results[k] = targets[k].inside && PRESENT(outputs)
                                 ? *(const __global float4 *)AT_AS(float, outputs, p.n, c, y, x)
                                 : 0;
            }
            FOR_UNROLLED(int k = 0; k < 4; k++) {
                by_input += grads[k] * targets[k].reach;
                pulls[k] += sum_of(grads[k] * (own - results[k]));
            }
            if (PRESENT(grad_in)) store_quad(AT(grad_in, p.n, c, p.y, p.x), by_input);
        }
        unpack(pulls, team_sum(parts, pack(pulls), TEAM));
        if (exists && team_member(TEAM) == 0)
            store_slopes(PASS(grad_flow), PASS(grad_metric), p, targets, pulls);
    }
}
