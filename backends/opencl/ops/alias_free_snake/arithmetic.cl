// The anti-aliased Snake, on rows of T samples:
//     u[m] = 2 sum over k of up[k] (x + bias)[clamp((m + UP_CENTRE - k) / 2)]
//     s[m] = u[m] + sin^2(a u[m]) / b
//     y[t] = sum over k of down[k] s[clamp(2t + k - DOWN_CENTRE)]
// With both filters causal, the first clamp gives 0. Pair p of the upsampled row starts at
// m = 2p - PARITY, and both of its values read the same six samples. y[t] reads the pairs from
// t - BACK on, less SHIFT values. The gradient flows back with the filters exchanged.
//
// This file holds that arithmetic, on windows in registers.

#define TAPS AVK_SNAKE_TAPS
#define HALF (TAPS / 2)
#define ZERO_PADDED (UP_CENTRE == 0)
#define PARITY (UP_CENTRE % 2)
#define SHIFT ((DOWN_CENTRE - PARITY) % 2)
#define BACK ((DOWN_CENTRE - PARITY + SHIFT) / 2)
#define PULL_BACK (UP_CENTRE / 2) // as BACK, for the gradient of x[t]

// How far before t the samples start that result t reads: forward; and backward, of x and of grad.
#define LEAD (BACK + HALF - 1 - UP_CENTRE / 2)
#define PULL_LEAD (HALF - 1)
#define GRAD_LEAD (PULL_BACK + HALF - 1 - (BACK - SHIFT))

// A channel's settings, in one array: both filters, then a, b and the bias.
#define UP 0 // doubled
#define DOWN TAPS
#define SCALE_A (2 * TAPS)
#define SCALE_B (2 * TAPS + 1)
#define BIAS (2 * TAPS + 2)
#define SETTINGS (2 * TAPS + 3)

#define PARAMETERS TENSOR(alpha), TENSOR(beta), TENSOR(up), TENSOR(down), TENSOR(bias), int linear
#define PASS_PARAMETERS PASS(alpha), PASS(beta), PASS(up), PASS(down), PASS(bias), linear

__constant float kaiser[TAPS] = AVK_KAISER_FILTER;

// It picks the tensor first, so that items with different k share one load.
INLINE float setting(PARAMETERS, long c, int k) {
    const bool is_up = k < DOWN, is_tap = k < SCALE_A, is_beta = k == SCALE_B && PRESENT(beta);
#define PICK(of)                                                                                   \
    (is_up ? of(up) : is_tap ? of(down) : is_beta ? of(beta) : k == BIAS ? of(bias) : of(alpha))

#define TYPE(name) name.dtype
#define INDEX(name) PLACE(name, is_tap ? k % TAPS : c, 0, 0, 0)
    const float value = PICK(TYPE) ? load_as(PICK(TYPE), PICK(START), PICK(INDEX))
                        : is_tap   ? kaiser[k % TAPS]
                                   : 0;
    return is_up ? 2 * value : is_tap || linear || k == BIAS ? value : exp(value);
}

typedef struct {
    float up[TAPS], down[TAPS];
    float rate, inverse_b, steepness; // a in phase units, 1 / b and 2 a / b
} snake;

INLINE snake snake_of(const float *settings) {
    snake s;
    FOR_UNROLLED(int k = 0; k < TAPS; k++)
        s.up[k] = settings[UP + k], s.down[k] = settings[DOWN + k];
    s.rate = settings[SCALE_A] * PHASE_UNIT;
    s.inverse_b = 1 / (settings[SCALE_B] + AVK_SNAKE_EPSILON);
    s.steepness = 2 * settings[SCALE_A] * s.inverse_b;
    return s;
}

// Half `odd` of the pair whose six samples are `window`.
INLINE float spread(const float *filter, const float *window, int odd) {
    float sum = filter[odd] * window[HALF - 1];
    FOR_UNROLLED(int i = 1; i < HALF; i++) sum += filter[2 * i + odd] * window[HALF - 1 - i];
    return sum;
}

// The sample whose twelve upsampled values are `window`.
INLINE float collect(const float *filter, const float *window) {
    float sum = filter[0] * window[0];
    FOR_UNROLLED(int k = 1; k < TAPS; k++) sum += filter[k] * window[k];
    return sum;
}

INLINE void activate_pair(const snake *s, const float *x, float *pair) {
    FOR_UNROLLED(int odd = 0; odd < 2; odd++) {
        const float u = spread(s->up, x, odd), sine = sine_cosine(s->rate * u).x;
        pair[odd] = u + s->inverse_b * sine * sine;
    }
}

// A row as a stretch of it sees it, so that positions fit an int. Far ends are brought nearer.
typedef struct {
    int start, end; // the row's, from the stretch's first sample
} ends;

INLINE ends ends_from(long first, long length) {
    const ends e = {-min(first, 2L * TAPS), min(length - first, 1L << 20)};
    return e;
}

// Applies the second clamp to `count` upsampled values, which start with those of sample t.
// One of their samples is in the row.
INLINE void clamp_window(float *window, int count, int t, ends row) {
    FOR_UNROLLED(int k = count - TAPS + DOWN_CENTRE - 1; k >= 0; k--)
        if (2 * t + k - DOWN_CENTRE < 2 * row.start) window[k] = window[k + 1];
    FOR_UNROLLED(int k = DOWN_CENTRE + 2; k < count; k++)
        if (2 * t + k - DOWN_CENTRE >= 2 * row.end) window[k] = window[k - 1];
}

// What `spread` gives all the values before its own, or all those after it.
INLINE float spread_beyond(const float *filter, const float *window, int odd, bool is_after) {
    float sum = 0, reach = 0;
    FOR_UNROLLED(int step = 0; step < TAPS; step++) {
        const int k = is_after ? TAPS - 1 - step : step;
        if (k % 2 == odd) sum += reach * window[HALF - 1 - k / 2];
        reach += filter[k];
    }
    return sum;
}

// The gradient of pair p of u, from windows of x and of y's gradient; that is 0 outside the row.
// Returns the pair's terms of the sums behind a's and b's gradients. `near_end` may be false for a
// pair that is inside the row and holds neither of its ends.
INLINE float2 pull_pair(const snake *s, const float *x, const float *grad, int p, ends row,
                        bool near_end, float *pair) {
    float2 terms = 0;
    FOR_UNROLLED(int odd = 0; odd < 2; odd++) {
        const int m = 2 * p - PARITY + odd, taps = odd ^ SHIFT;
        const float *window = grad + odd * SHIFT;
        float pull = spread(s->down, window, taps);
        if (near_end && odd == PARITY && m == 2 * row.start)
            pull += spread_beyond(s->down, window, taps, false);
        if (near_end && odd != PARITY && m == 2 * row.end - 1)
            pull += spread_beyond(s->down, window, taps, true);
        const float u = spread(s->up, x, odd);
        const float2 wave = sine_cosine(s->rate * u);
        const float by_sine = pull * wave.x, by_phase = by_sine * wave.y;
        const bool inside = !near_end || (m >= 2 * row.start && m < 2 * row.end);
        pair[odd] = inside ? pull + s->steepness * by_phase : 0;
        if (inside) terms += (float2)(by_phase * u, by_sine * wave.x);
    }
    return terms;
}

// The gradient of x[t], from a window of u's. The row's ends also stand for the samples beyond.
INLINE float pull_sample(const snake *s, const float *window, int t, ends row) {
    float sum = collect(s->up, window);
    if (!ZERO_PADDED && t == row.start) {
        float reach[2] = {0, 0};
        FOR_UNROLLED(int k = TAPS - 3; k >= 0; k--)
            sum += (reach[k % 2] += s->up[k + 2]) * window[k];
    }
    if (!ZERO_PADDED && t == row.end - 1) {
        float reach[2] = {0, 0};
        FOR_UNROLLED(int k = 2; k < TAPS; k++) sum += (reach[k % 2] += s->up[k - 2]) * window[k];
    }
    return sum;
}
