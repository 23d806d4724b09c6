#include "tests/kit/case.h"

#define DEFAULTS "N=1 C=3 T=300 filters=random bias=0"

enum { TAPS = 12 };

/* A low-pass filter about like the standard one. */
static double draw_low_pass(const void *argument, uint64_t seed, int64_t index) {
    (void)argument, (void)seed;
    static const double half[] = {0.002, 0.0094, -0.0255, -0.0577, 0.1286, 0.4432};
    return half[index < TAPS / 2 ? index : TAPS - 1 - index];
}

/* Linear-scale parameters of both signs, away from 0. */
static double draw_linear(const void *argument, uint64_t seed, int64_t index) {
    (void)argument;
    return exp(0.5 * random_normal(seed, index)) * (index % 3 == 1 ? -1 : 1);
}

static void fill(problem *p) {
    fill_normal(p, tensor_named(p, "input"), 0, 1);
    fill_normal(p, tensor_named(p, "grad_output"), 0, 1);
    fill_normal(p, tensor_named(p, "bias"), 0, 1);
    for (int i = 0; i < 2; i++) {
        const avk_tensor *scale = tensor_named(p, i ? "beta" : "alpha"),
                         *taps = tensor_named(p, i ? "down" : "up");
        if (spec_number(p, "linear_scale", 0) != 0)
            fill_with(p, scale, draw_linear, NULL);
        else
            fill_normal(p, scale, 0, 0.3);
        if (spec_is(p, "filters", "random"))
            fill_normal(p, taps, 0.05, 0.15);
        else
            fill_with(p, taps, draw_low_pass, NULL);
    }
}

static double gain_of(const avk_tensor *filter) {
    double sum = filter->dtype ? 0 : 1.34; /* the standard filter's */
    for (int k = 0; filter->dtype && k < TAPS; k++) sum += fabs(value_at(filter, k));
    return sum;
}

static double largest_near(const avk_tensor *t, int64_t row, int64_t at, int reach) {
    const int64_t length = t->shape[2];
    double most = 0;
    for (int64_t i = at < reach ? 0 : at - reach; i <= at + reach && i < length; i++)
        most = fmax(most, fabs(value_at(t, row * length + i)));
    return most;
}

static double scale_of(const problem *p, const char *name, int64_t c) {
    const avk_tensor *t = tensor_named(p, tensor_named(p, name)->dtype ? name : "alpha");
    return spec_number(p, "linear_scale", 0) != 0 ? fabs(value_at(t, c)) : exp(value_at(t, c));
}

static void put(const avk_tensor *t, int64_t index, double roundings) {
    if (t->dtype) set_value(t, index, roundings * ROUNDOFF);
}

/* With U a bound on the upsampled values near a sample, the phase errs by 16 a U roundings and the
 * sine by 8 more. */
static void allow(const problem *exact, problem *allowed) {
    const avk_tensor *x = tensor_named(exact, "input"), *grad = tensor_named(exact, "grad_output");
    const avk_tensor *output = tensor_named(allowed, "output"),
                     *grad_input = tensor_named(allowed, "grad_input");
    const double up = gain_of(tensor_named(exact, "up")),
                 down = gain_of(tensor_named(exact, "down"));
    const bool linear = spec_number(exact, "linear_scale", 0) != 0;
    const avk_tensor *bias = tensor_named(exact, "bias");
    const int reach = spec_number(exact, "causal", 0) != 0 ? 11 : 6, edge = reach / 2;
    const int64_t channels = x->shape[1], length = x->shape[2];
    for (int64_t c = 0; c < channels; c++) {
        const double a = scale_of(exact, "alpha", c), b = scale_of(exact, "beta", c);
        double by_a = 0, by_b = 0;
        for (int64_t row = c; row < x->shape[0] * channels; row += channels)
            for (int64_t t = 0; t < length; t++) {
                const double u = 1.5 * up *
                                 (largest_near(x, row, t, reach) +
                                  (bias->dtype ? fabs(value_at(bias, c)) : 0)),
                             sine = fmin(1, a * u);
                const double square_error = 2 * sine * (16 * a * u + 8) + 24 * sine * sine;
                const double slope_error = 32 * a * u + 48;
                put(output, row * length + t, down * (24 * u + square_error / b));
                if (!grad->dtype) continue;
                const double g = down * largest_near(grad, row, t, reach) *
                                 (t < edge || t >= length - edge ? edge + 1 : 1);
                put(grad_input, row * length + t, g * up * (32 + slope_error * a / b));
                by_a += g * u * slope_error / b * (linear ? 1 : a);
                by_b += g * square_error / b / (linear ? b : 1);
            }
        put(tensor_named(allowed, "grad_alpha"), c,
            tensor_named(exact, "beta")->dtype ? by_a : by_a + by_b);
        put(tensor_named(allowed, "grad_beta"), c, by_b);
    }
}

#define SMOOTH " filters=smooth"
#define BATCH "N=8 C=96 T=60032" SMOOTH
#define SMALL_SHAPES "N=1/1/1/64 C=768/384/1/768 T=301/15009/4000001/127" SMOOTH
#define MANY_ROWS "N=16 C=192 T=4096" SMOOTH
#define KERNELS .cuda = "runs", .opencl = "tiles"

static const tagged_spec specs[] = {
    {"N=2 T=1104", CONFORM | SMOKE},
    {"C=8 T=6000 up=0 down=0 l2=1e-6"},
    {"T=1/2/3/4/5/6/7/8/9/10/11/12/13/15/16/17/23/24/25/31/32/33 N=1/2/3"},
    {"T=" WIDE_EDGES " C=2/5/1"},
    {"T=223/224/225/239/240/241/247/248/249/479/480/481/496/511/512/513/959/960/961 C=2"},
    {"T=1023/1024/1025/1920/1921/2047/2048/2049/3752/3840/3841/4095/4096/4097/8193 C=2/1"},
    {"N=1/3 C=70/300 T=9/40"},
    {"causal=1/2 T=1/2/3/4/5/6/7/9/11/12/13/17/33/231/233/257/263/1521/1527 N=1/2/3 bias=0/1/1"},
    {"causal=2/1 T=1/2/3/4/5/6/7/9/11/12/13/17/33/231/233/257/263/1521/1527 C=2/7 types=float32"},
    {"causal=0/1/2 T=1/2/3/5/6/7/11/12/21/63/64/65/4 C=19/16 N=2/1 bias=1/0 types=float32"},
    {"causal=0/1/2 T=30 C=17 input.nan=1"},
    {"causal=0/1/2 T=30 C=17 grad_output.nan=1", BACKWARD},
    {"causal=1/2 N=3 C=37 T=4101 types=float32"},
    {"causal=1/2 T=300/300/9/9 input.nan=1"},
    {"causal=1/2 T=300/300/9/9 grad_output.nan=1", BACKWARD},
    {"bias=1 bias.type=same/float32 T=300/7 bias.nan=0/0/1"},
    {"N=2 C=37/5 T=18/19/20/21/37/39/130/1 causal=0/1/2 bias=1/0 channels_last=2"},
    {"C=16/9 T=65/66/69/127/128/129/130/133/134/139/257 causal=0/1/2 bias=0/1 channels_last=2 "
     "types=float32"},
    {"C=17/3/150 T=1047/4131/545 causal=0/2/1 channels_last=2 types=float32+float16"},
    {"N=0"},
    {"beta=0/0/1/1 linear_scale=0/1/1/0 up=1/0/1/0 down=0/1/1/0"},
    {"alpha.type=float32 beta.type=float32/same up.type=float32 down.type=same/float32"},
    {"input.scale=1e-4/30/3000 filters=smooth"},
    {"input.scale=1e6/1e12/1e20 types=float32+bfloat16 alpha.scale=1/1/1e-20 linear_scale=1"},
    {"input.scale=1e-7/1e-10/1e-20 types=float32+bfloat16"},
    {"N=3 C=37 T=10001 types=float32"},
    {"N=5 C=7 T=1/3/8/15/16/30/37/127"},
    {"linear_scale=1 beta=0 alpha.scale=1e-3/40"},
    {"T=300/300/7/700 input.nan=1/0/1/1 input.inf=0/1/0/0"},
    {"alpha.nan=1/0 beta.nan=0/1"},
    {"N=2 input.broadcast=1/4 alpha.broadcast=1/0"},
    {"N=1/70000 C=70000/1 T=2 types=float32"},
    {"C=1 T=70001", FORWARD},
    {"N=2 C=2 T=70001 types=float32", BACKWARD},
    {"C=900/1500 T=500/900 types=float32", BACKWARD},
    {"T=300/5 grad_output.nan=1", BACKWARD},
    {"grad_output.broadcast=7", BACKWARD},

    {"N=2 C=2 T=1/3/13/20 beta=1/0 linear_scale=0/0/1/1", GRADCHECK},
    {"C=2 T=2/2/14/14 causal=1/2 bias=1", GRADCHECK},
    {"C=2/9001 T=200001/9", THREADED},
    {"C=70 T=5001 channels_last=2", THREADED},
    {"C=2 T=1050001", STREAMED},
    {"C=32/7 T=66001/300001 channels_last=2", STREAMED | FORWARD},
    {"C=3 T=4099 alpha.type=float32 beta.type=float32", LARGE},
    {"C=3 T=4099 alpha.type=float32 beta.type=float32", LARGE_ON_CPU | FORWARD},
    {"C=1 T=1100", OCLGRIND},
    {"alpha.type=float16", REFUSED, .message = "alpha is float16, expected float32"},

    {BATCH, BENCHMARK | FORWARD, .name = "snake batch", .on_cpu = "N=1", KERNELS},
    {BATCH, BENCHMARK | FORWARD, .name = "snake batch", .dtype = AVK_FLOAT16, KERNELS},
    {BATCH, BENCHMARK | FORWARD, .name = "snake batch", .dtype = AVK_BFLOAT16, KERNELS},
    {"C=768 T=3752" SMOOTH, BENCHMARK | FORWARD, .name = "snake 10s first stage", KERNELS},
    {"C=24 T=240127" SMOOTH, BENCHMARK | FORWARD, .name = "snake odd length", KERNELS},
    {BATCH " channels_last=2", BENCHMARK | FORWARD, .name = "snake channels last",
     .dtype = AVK_FLOAT16, .cuda = "lanes", .opencl = "general"},
    {BATCH " causal=2", BENCHMARK | FORWARD, .name = "snake causal", .on_cpu = "N=1", KERNELS},
    {BATCH, BENCHMARK | BACKWARD, .name = "snake batch d(x,a,b)", .on_cpu = "N=1", KERNELS},

    {SMALL_SHAPES, SWEEP, .goal = 1.5},
    {SMALL_SHAPES, SWEEP | FORWARD, .dtype = AVK_FLOAT16, .goal = 1.5},
    {MANY_ROWS, SWEEP | FORWARD, .goal = 1.1},
    {MANY_ROWS, SWEEP | FORWARD, .dtype = AVK_FLOAT16, .goal = 1.35},
    {MANY_ROWS, SWEEP | BACKWARD, .goal = 1.5},
    {BATCH " cropped=1", SWEEP | FORWARD, .goal = 1.1},
    {BATCH " cropped=1", SWEEP | FORWARD, .dtype = AVK_FLOAT16, .goal = 1.35},
    {"N=1/10 C=96 T=60032" SMOOTH, SCALING | FORWARD},
    {0},
};

#define COMMON .defaults = DEFAULTS, .fill = fill, .allow = allow, .specs = specs

const op_case alias_free_snake_case = {.op = "alias_free_snake", COMMON};
const op_case alias_free_snake_backward_case = {.op = "alias_free_snake_backward", COMMON};
