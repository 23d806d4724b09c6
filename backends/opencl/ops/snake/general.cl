// The Snake, out = u + sin^2(a u) / b for u = in + bias, and its gradients.
//
// An item takes EACH quads of a row, `apart` quads from each other. Neighbouring items take
// neighbouring quads, or where the channels are last, neighbouring rows. In the backward it leaves
// its part of a channel's sums: of g u sin cos, of g sin^2, and of the input's gradient.

#define EACH (ITEM_BYTES / 4 / (int)sizeof(T))
#define PARAMETERS TENSOR(alpha), TENSOR(beta), TENSOR(bias), int linear
#define PASS_PARAMETERS PASS(alpha), PASS(beta), PASS(bias), linear
#define CUTTING long per_row, int apart, int has_quads

// a, b without its epsilon, and the bias.
INLINE float3 channel_of(PARAMETERS, long c) {
    const float a = GET_PARAMETER(alpha, c, 0, 0, 0);
    const float2 both = (float2)(a, PRESENT(beta) ? GET_PARAMETER(beta, c, 0, 0, 0) : a);
    return (float3)(linear ? both : exp(both), PRESENT(bias) ? GET_PARAMETER(bias, c, 0, 0, 0) : 0);
}

typedef struct {
    long n, c, index, first; // the item's number within its row, and its first sample
} stretch;

INLINE stretch stretch_of(long item, layout in, long per_row, int apart) {
    stretch s;
    if (apart == 1) s.c = divmod(&item, in.shape[1]);
    s.index = divmod(&item, per_row);
    if (apart != 1) s.c = divmod(&item, in.shape[1]);
    s.n = item, s.first = first_of_quads(s.index, apart, EACH);
    return s;
}

// Samples past the row's end read as 0.
INLINE float4 get_quad(TENSOR(from), stretch s, long t, bool has_quads) {
    if (has_quads) {
        const float4 quad = load_quad(AT(from, s.n, s.c, 0, 0) + min(t, from.shape[2] - 4));
        return t < from.shape[2] ? quad : 0;
    }
    float values[4];
    FOR_UNROLLED(int i = 0; i < 4; i++)
        values[i] = t + i < from.shape[2] ? GET(from, s.n, s.c, t + i, 0) : 0;
    return pack(values);
}

INLINE void set_quad(TENSOR(to), stretch s, long t, bool has_quads, const float *values) {
    if (has_quads && t < to.shape[2]) store_quad(AT(to, s.n, s.c, 0, 0) + t, pack(values));
    FOR_UNROLLED(int i = 0; i < 4; i++)
        if (!has_quads && t + i < to.shape[2]) SET(to, s.n, s.c, t + i, 0, values[i]);
}

INLINE void activate(TENSOR(in), PARAMETERS, TENSOR(out), stretch s, int apart, bool has_quads) {
    float x[EACH][4];
    FOR_UNROLLED(int q = 0; q < EACH; q++)
        unpack(x[q], get_quad(PASS(in), s, s.first + 4 * q * apart, has_quads));
    const float3 by = channel_of(PASS_PARAMETERS, s.c);
    const float rate = by.x * PHASE_UNIT, gain = 1 / (by.y + AVK_SNAKE_EPSILON);
    FOR_UNROLLED(int q = 0; q < EACH; q++) {
        FOR_UNROLLED(int i = 0; i < 4; i++) {
            const float u = x[q][i] + by.z, sine = sine_cosine(rate * u).x;
            x[q][i] = u + gain * sine * sine;
        }
        set_quad(PASS(out), s, s.first + 4 * q * apart, has_quads, x[q]);
    }
}

__kernel void forward(TENSOR(in), PARAMETERS, TENSOR(out), CUTTING) {
    FOR_EACH_ITEM(item, in.shape[0] * in.shape[1] * per_row) {
        const stretch s = stretch_of(item, in, per_row, apart);
        if (has_quads)
            activate(PASS(in), PASS_PARAMETERS, PASS(out), s, apart, true);
        else
            activate(PASS(in), PASS_PARAMETERS, PASS(out), s, apart, false);
    }
}

// `sums` is [channel, batch item, index, 4].
__kernel void backward(TENSOR(grad), TENSOR(in), PARAMETERS, TENSOR(out), TENSOR(sums), CUTTING,
                       int rounds) {
    FOR_EACH_ITEM(item, in.shape[0] * in.shape[1] * per_row) {
        stretch s = stretch_of(item, in, per_row, apart);
        s.first += 4 * (s.index & -apart) * EACH * (rounds - 1);
        const float3 by = channel_of(PASS_PARAMETERS, s.c);
        const float rate = by.x * PHASE_UNIT, steepness = 2 * by.x / (by.y + AVK_SNAKE_EPSILON);
        float4 sum = 0;
        for (long t = s.first; t < min(s.first + 4 * EACH * rounds * apart, in.shape[2]);
             t += 4 * EACH * apart) {
            float x[EACH][4], g[EACH][4];
            FOR_UNROLLED(int q = 0; q < EACH; q++) {
                unpack(x[q], get_quad(PASS(in), s, t + 4 * q * apart, has_quads));
                unpack(g[q], get_quad(PASS(grad), s, t + 4 * q * apart, has_quads));
            }
            FOR_UNROLLED(int q = 0; q < EACH; q++) {
                FOR_UNROLLED(int i = 0; i < 4; i++) {
                    const float u = x[q][i] + by.z;
                    const float2 wave = sine_cosine(rate * u);
                    const float by_sine = g[q][i] * wave.x, by_both = by_sine * wave.y;
                    g[q][i] += steepness * by_both;
                    sum += (float4)(by_both * u, by_sine * wave.x, g[q][i], 0);
                }
                if (PRESENT(out)) set_quad(PASS(out), s, t + 4 * q * apart, has_quads, g[q]);
            }
        }
        if (PRESENT(sums)) *(__global float4 *)AT_AS(float, sums, s.c, s.n, s.index, 0) = sum;
    }
}

__kernel void finish(TENSOR(sums), PARAMETERS, TENSOR(grad_alpha), TENSOR(grad_beta),
                     TENSOR(grad_bias)) {
    __local float4 shares[GROUP];
    const int team = team_for(sums);
    FOR_EACH_TEAM(c, sums.shape[0], team) {
        float4 total;
        if (sum_channel(shares, PASS(sums), c, team, &total)) {
            const float3 by = channel_of(PASS_PARAMETERS, c);
            const float b = by.y + AVK_SNAKE_EPSILON, by_a = 2 * total.x / b * (linear ? 1 : by.x);
            const float by_b = -total.y / b * ((linear ? 1 : by.y) / b);
            SET_ANY(grad_alpha, c, 0, 0, 0, PRESENT(beta) ? by_a : by_a + by_b);
            SET_ANY(grad_beta, c, 0, 0, 0, by_b);
            SET_ANY(grad_bias, c, 0, 0, 0, total.z);
        }
    }
}
