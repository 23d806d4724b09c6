// The anti-aliased Snake, on rows of T samples:
//     u[m] = 2 sum over k of up[k] x[clamp((m+5-k)/2)]
//     s[m] = u[m] + sin^2(a u[m]) / b
//     y[t] = sum over k of down[k] s[clamp(2t+k-5)]
// Pair p of the upsampled row, m = 2p+1 and 2p+2, reads x[p-2..p+3], and y[t] reads pairs t-3 to
// t+2. The gradient flows back through the same two shapes with the filters exchanged.
//
// This file holds that arithmetic, on windows in registers.

#define TAPS AVK_SNAKE_TAPS
#define HALF (TAPS / 2)

// A channel's settings, in one array: both filters, then a and b.
#define UP 0 // doubled
#define DOWN TAPS
#define SCALE_A (2 * TAPS)
#define SCALE_B (2 * TAPS + 1)
#define SETTINGS (2 * TAPS + 2)

#define PARAMETERS TENSOR(alpha), TENSOR(beta), TENSOR(up), TENSOR(down), int linear
#define PASS_PARAMETERS PASS(alpha), PASS(beta), PASS(up), PASS(down), linear

__constant float kaiser[TAPS] = AVK_KAISER_FILTER;

// It picks the tensor first, so that items with different k share one load.
INLINE float setting(PARAMETERS, long c, int k) {
    const bool is_up = k < DOWN, is_tap = k < SCALE_A, is_beta = k == SCALE_B && PRESENT(beta);
#define PICK(of) (is_up ? of(up) : is_tap ? of(down) : is_beta ? of(beta) : of(alpha))

#define TYPE(name) name.dtype
#define INDEX(name) PLACE(name, is_tap ? k % TAPS : c, 0, 0, 0)
    const float value =
        PICK(TYPE) ? load_as(PICK(TYPE), PICK(START), PICK(INDEX)) : kaiser[k % TAPS];
    return is_up ? 2 * value : is_tap || linear ? value : exp(value);
}

typedef struct {
    float up[TAPS], down[TAPS];
    float half_turns, inverse_b, steepness; // a / pi, 1 / b and 2 a / b
} snake;

INLINE snake snake_of(const float *settings) {
    snake s;
    FOR_UNROLLED(int k = 0; k < TAPS; k++)
        s.up[k] = settings[UP + k], s.down[k] = settings[DOWN + k];
    s.half_turns = settings[SCALE_A] * M_1_PI_F;
    s.inverse_b = 1 / (settings[SCALE_B] + AVK_SNAKE_EPSILON);
    s.steepness = 2 * settings[SCALE_A] * s.inverse_b;
    return s;
}

// sin and cos of pi t, but for a common sign, which their products lose. The polynomials are
// minimax fits on [-1/2, 1/2], to 1.4e-8 and 4.7e-8; native_sin promises no accuracy at all.
INLINE float2 sine_cosine(float t) {
    const float r = t - rint(t), z = r * r;
    return (float2)(r * (3.14159274f +
                         z * (-5.1677103f +
                              z * (2.55007768f + z * (-0.598292291f + z * 0.077659592f)))),
                    0.99999994f + z * (-4.934793f +
                                       z * (4.05841208f + z * (-1.33188057f + z * 0.219697431f))));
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
        const float u = spread(s->up, x, odd), sine = sine_cosine(s->half_turns * u).x;
        pair[odd] = u + s->inverse_b * sine * sine;
    }
}

// A row as a stretch of it sees it, so that positions fit an int. Far ends are brought nearer.
typedef struct {
    int start, end; // the row's, from the stretch's first sample
} ends;

INLINE ends ends_from(long first, long length) {
    const ends e = {-min(first, (long)TAPS), min(length - first, 1L << 20)};
    return e;
}

// Applies the second clamp to `count` upsampled values, which start with those of sample t.
// One of their samples is in the row.
INLINE void clamp_window(float *window, int count, int t, ends row) {
    FOR_UNROLLED(int k = count - 8; k >= 0; k--)
        if (2 * t + k - 5 < 2 * row.start) window[k] = window[k + 1];
    FOR_UNROLLED(int k = HALF + 1; k < count; k++)
        if (2 * t + k - 5 >= 2 * row.end) window[k] = window[k - 1];
}

// The gradient of pair p of u, from windows of x and of y's gradient; that is 0 outside the row.
// Returns the pair's terms of the sums behind a's and b's gradients. `near_end` may be false for a
// pair that is inside the row and holds neither of its ends.
INLINE float2 pull_pair(const snake *s, const float *x, const float *grad, int p, ends row,
                        bool near_end, float *pair) {
    float pulls[2] = {spread(s->down, grad, 0), spread(s->down, grad, 1)};
    if (near_end && p == row.start - 1) { // the first value also stands for those before it
        float reach = 0;
        FOR_UNROLLED(int i = 0; i < HALF; i++) {
            reach += s->down[2 * i];
            pulls[1] += reach * grad[HALF - 1 - i];
            reach += s->down[2 * i + 1];
        }
    }
    if (near_end && p == row.end - 1) { // and the last for those after
        float reach = 0;
        FOR_UNROLLED(int i = HALF - 1; i >= 0; i--) {
            reach += s->down[2 * i + 1];
            pulls[0] += reach * grad[HALF - 1 - i];
            reach += s->down[2 * i];
        }
    }
    float2 terms = 0;
    FOR_UNROLLED(int odd = 0; odd < 2; odd++) {
        const float u = spread(s->up, x, odd);
        const float2 wave = sine_cosine(s->half_turns * u);
        const float by_sine = pulls[odd] * wave.x, by_phase = by_sine * wave.y;
        const bool inside = !near_end || (p + odd >= row.start && p + odd < row.end);
        pair[odd] = inside ? pulls[odd] + s->steepness * by_phase : 0;
        if (inside) terms += (float2)(by_phase * u, by_sine * wave.x);
    }
    return terms;
}

// The gradient of x[t], from a window of u's. The row's ends also stand for the samples beyond.
INLINE float pull_sample(const snake *s, const float *window, int t, ends row) {
    float sum = collect(s->up, window);
    if (t == row.start) {
        float reach[2] = {0, 0};
        FOR_UNROLLED(int k = TAPS - 3; k >= 0; k--)
            sum += (reach[k % 2] += s->up[k + 2]) * window[k];
    }
    if (t == row.end - 1) {
        float reach[2] = {0, 0};
        FOR_UNROLLED(int k = 2; k < TAPS; k++) sum += (reach[k % 2] += s->up[k - 2]) * window[k];
    }
    return sum;
}
