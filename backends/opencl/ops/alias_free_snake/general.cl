// The Snake and its gradients for any strides. An item slides the windows of arithmetic.cl along a
// run of samples. `finish` is the last sum of the parameters' gradients, for the tiles too.

INLINE snake load_snake(PARAMETERS, long c) {
    float settings[SETTINGS];
    FOR_UNROLLED(int k = 0; k < SETTINGS; k++) settings[k] = setting(PASS_PARAMETERS, c, k);
    return snake_of(settings);
}

INLINE void slide(float *window, int count, int step) {
    FOR_UNROLLED(int k = 0; k < count - step; k++) window[k] = window[k + step];
}

// The first steps only fill the windows.
#define FIRST_STEP (-10 - SHIFT)

INLINE float sample_at(TENSOR(from), long n, long c, long first, int t, ends row, float bias,
                       bool zero_padded) {
    const int at = clamp(t, row.start, row.end - 1);
    return zero_padded && at != t ? 0 : GET(from, n, c, first + at, 0) + bias;
}

// Neighbouring items take neighbouring runs, or where the channels are last, neighbouring channels.
// Returns the run, and leaves the batch item in `item`.
INLINE long find_run(long *item, layout in, long runs, long *c) {
    if (in.stride[1] == 1) *c = divmod(item, in.shape[1]);
    const long run = divmod(item, runs);
    if (in.stride[1] != 1) *c = divmod(item, in.shape[1]);
    return run;
}

// The forward's windows, and the samples of its next STEPS, after which they are back in place.
typedef struct {
    float x[HALF], values[TAPS + 2 * SHIFT], coming[STEPS];
} windows;

#define LAG (-FIRST_STEP - LEAD) // step t takes sample t + LAG

INLINE void take_steps(const snake *s, windows *w, const __global T *from, long in_step,
                       __global T *to, long out_step, int start, int end, ends row, float bias,
                       bool near_end) {
    float present[STEPS];
    FOR_UNROLLED(int k = 0, t = start + LAG; k < STEPS; k++, t++) {
        const bool is_zero = ZERO_PADDED && near_end && (t < row.start || t >= row.end);
        present[k] = is_zero ? 0 : w->coming[k] + bias;
    }
    const __global T *ahead = from + (start + STEPS + LAG) * in_step;
    FOR_UNROLLED(int k = 0, t = start + STEPS + LAG; k < STEPS; k++, t++, ahead += in_step)
        w->coming[k] = load(near_end ? from + clamp(t, row.start, row.end - 1) * in_step : ahead);
    to += start * out_step;
    FOR_UNROLLED(int k = 0, t = start; k < STEPS; k++, t++, to += out_step) {
        slide(w->x, HALF, 1);
        slide(w->values, TAPS + 2 * SHIFT, 2);
        w->x[HALF - 1] = present[k];
        activate_pair(s, w->x, w->values + TAPS + 2 * SHIFT - 2);
        if (near_end && !within(t, end)) continue;
        if (near_end) clamp_window(w->values + SHIFT, TAPS, t, row);
        store(to, collect(s->down, w->values + SHIFT));
    }
}

// `run` is a multiple of STEPS.
__kernel void forward(TENSOR(in), PARAMETERS, TENSOR(out), long runs, int run) {
    FOR_EACH_ITEM(item, in.shape[0] * in.shape[1] * runs) {
        long n = item, c;
        const long first = find_run(&n, in, runs, &c) * run;
        const snake s = load_snake(PASS_PARAMETERS, c);
        const ends row = ends_from(first, in.shape[2]);
        const float offset = setting(PASS_PARAMETERS, c, BIAS);
        const int end = min(run, row.end);
        windows w = {{0}};
        FOR_UNROLLED(int k = 0; k < HALF; k++)
            w.x[k] =
                sample_at(PASS(in), n, c, first, LAG - STEPS - HALF + k, row, offset, ZERO_PADDED);
        FOR_UNROLLED(int k = 0; k < STEPS; k++)
            w.coming[k] = sample_at(PASS(in), n, c, first, LAG - STEPS + k, row, 0, false);
        const __global T *from = AT(in, n, c, first, 0);
        __global T *to = AT(out, n, c, first, 0);
        FOR_ROLLED(int start = -STEPS; start < end; start += STEPS)
            if (start < 0 || start < row.start + TAPS || start + 2 * STEPS + HALF > row.end)
                take_steps(&s, &w, from, in.stride[2], to, out.stride[2], start, end, row, offset,
                           true);
            else
                take_steps(&s, &w, from, in.stride[2], to, out.stride[2], start, end, row, offset,
                           false);
    }
}

// A run sums the terms of RUN pairs from -PULL_BACK on, so the runs cover three more than the row.
__kernel void backward(TENSOR(grad), TENSOR(in), PARAMETERS, TENSOR(out), TENSOR(sums), long runs) {
    const long length = in.shape[2];
    FOR_EACH_ITEM(item, in.shape[0] * in.shape[1] * runs) {
        long n = item, c;
        const long run = find_run(&n, in, runs, &c), first = run * RUN;
        const snake s = load_snake(PASS_PARAMETERS, c);
        const ends row = ends_from(first, length);
        const float offset = setting(PASS_PARAMETERS, c, BIAS);
        float x[HALF] = {0}, grads[HALF + SHIFT] = {0}, values[TAPS] = {0};
        float2 sum = 0;
        FOR_ROLLED(int t = FIRST_STEP; t < min(RUN, row.end); t++) {
            slide(x, HALF, 1);
            slide(grads, HALF + SHIFT, 1);
            slide(values, TAPS, 2);
            x[HALF - 1] = sample_at(PASS(in), n, c, first, t + 5, row, offset, ZERO_PADDED);
            grads[HALF + SHIFT - 1] =
                sample_at(PASS(grad), n, c, first, t - FIRST_STEP - GRAD_LEAD, row, 0, true);
            const float2 terms =
                pull_pair(&s, x, grads, t + 5 - PULL_BACK, row, true, values + TAPS - 2);
            if (within(t + 5, RUN)) sum += terms;
            if (t >= 0 && PRESENT(out))
                SET(out, n, c, first + t, 0, pull_sample(&s, values, t, row));
        }
        if (PRESENT(sums)) *(__global float2 *)AT_AS(float, sums, c, n, run, 0) = sum;
    }
}

__kernel void finish(TENSOR(sums), PARAMETERS, TENSOR(grad_alpha), TENSOR(grad_beta)) {
    __local float4 shares[GROUP];
    const int team = team_for(sums);
    FOR_EACH_TEAM(c, sums.shape[0], team) {
        float4 total;
        if (sum_channel(shares, PASS(sums), c, team, &total)) {
            const float a = setting(PASS_PARAMETERS, c, SCALE_A),
                        b = setting(PASS_PARAMETERS, c, SCALE_B), divisor = b + AVK_SNAKE_EPSILON;
            const float by_a = 2 * total.x / divisor * (linear ? 1 : a);
            const float by_b = -total.y / divisor * ((linear ? 1 : b) / divisor);
            SET_ANY(grad_alpha, c, 0, 0, 0, PRESENT(beta) ? by_a : by_a + by_b);
            SET_ANY(grad_beta, c, 0, 0, 0, by_b);
        }
    }
}
