// The Snake and its gradients for any strides. An item slides the windows of arithmetic.cl along a
// RUN of samples. `finish` is the last sum of the parameters' gradients, for the tiles too.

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

__kernel void forward(TENSOR(in), PARAMETERS, TENSOR(out), long runs) {
    const long length = in.shape[2];
    FOR_EACH_ITEM(item, in.shape[0] * in.shape[1] * runs) {
        long n = item;
        const long first = divmod(&n, runs) * RUN, c = divmod(&n, in.shape[1]);
        const snake s = load_snake(PASS_PARAMETERS, c);
        const ends row = ends_from(first, length);
        const float offset = setting(PASS_PARAMETERS, c, BIAS);
        float x[HALF] = {0}, values[TAPS + 2 * SHIFT] = {0};
        FOR_ROLLED(int t = FIRST_STEP; t < min(RUN, row.end); t++) {
            slide(x, HALF, 1);
            slide(values, TAPS + 2 * SHIFT, 2);
            x[HALF - 1] =
                sample_at(PASS(in), n, c, first, t - FIRST_STEP - LEAD, row, offset, ZERO_PADDED);
            activate_pair(&s, x, values + TAPS + 2 * SHIFT - 2);
            if (t < 0) continue;
            clamp_window(values + SHIFT, TAPS, t, row);
            SET(out, n, c, first + t, 0, collect(s.down, values + SHIFT));
        }
    }
}

// A run sums the terms of RUN pairs from -PULL_BACK on, so the runs cover three more than the row.
__kernel void backward(TENSOR(grad), TENSOR(in), PARAMETERS, TENSOR(out), TENSOR(sums), long runs) {
    const long length = in.shape[2];
    FOR_EACH_ITEM(item, in.shape[0] * in.shape[1] * runs) {
        long n = item;
        const long run = divmod(&n, runs), first = run * RUN, c = divmod(&n, in.shape[1]);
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

// A group adds up one channel's sums, [channels, batch, pieces, 2]. Each item's share is a
// compensated sum, since it can be long.
__kernel void finish(TENSOR(sums), PARAMETERS, TENSOR(grad_alpha), TENSOR(grad_beta)) {
    __local float2 shares[GROUP];
    const int item = get_local_id(0), items = get_local_size(0);
    FOR_EACH_GROUP(c, sums.shape[0]) {
        const __global float2 *pieces = (const __global float2 *)AT_AS(float, sums, c, 0, 0, 0);
        float2 sum = 0, lost = 0;
        for (long k = item; k < sums.shape[1] * sums.shape[2]; k += items) {
            const float2 term = pieces[k] - lost, next = sum + term;
            lost = (next - sum) - term;
            sum = next;
        }
        shares[item] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int step = items / 2; step > 0; step /= 2) {
            if (item < step) shares[item] += shares[item + step];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (item == 0) {
            const float a = setting(PASS_PARAMETERS, c, SCALE_A),
                        b = setting(PASS_PARAMETERS, c, SCALE_B), divisor = b + AVK_SNAKE_EPSILON;
            const float by_a = 2 * shares[0].x / divisor * (linear ? 1 : a);
            const float by_b = -shares[0].y / divisor * ((linear ? 1 : b) / divisor);
            SET_ANY(grad_alpha, c, 0, 0, 0, PRESENT(beta) ? by_a : by_a + by_b);
            SET_ANY(grad_beta, c, 0, 0, 0, by_b);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
