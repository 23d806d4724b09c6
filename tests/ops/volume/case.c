/* costvol and correlation. */
#include "tests/kit/case.h"

#define DEFAULTS "N=1 C=32 H=9 W=20 radius=4 ties=0"

static int64_t derive(const problem *p, char letter) {
    (void)letter;
    const int64_t side = 2 * (int64_t)spec_number(p, "radius", 0) + 1;
    return side * side;
}

/* Few distinct values, with zeros of both signs among them. */
static double draw_tied(const void *argument, uint64_t seed, int64_t index) {
    (void)argument;
    return round(random_normal(seed, index));
}

/* Ties between infinities too, whose difference is NaN. */
static double draw_infinite(const void *argument, uint64_t seed, int64_t index) {
    const double value = draw_tied(argument, seed, index);
    return fabs(value) > 1 ? value * INFINITY : value;
}

static void fill(problem *p) {
    const avk_tensor *images[] = {tensor_named(p, "one"), tensor_named(p, "two")};
    for (int i = 0; i < 2; i++)
        if (spec_number(p, "ties", 0) != 0)
            fill_with(p, images[i], spec_is(p, "ties", "2") ? draw_infinite : draw_tied, NULL);
        else
            fill_normal(p, images[i], 0, 1);
    fill_normal(p, tensor_named(p, "grad_output"), 0, 1);
}

static double forward_roundings(const problem *p) {
    return spec_number(p, "C", 0) + 4;
}

static double backward_roundings(const problem *p) {
    return 2 * (double)tensor_named(p, "grad_output")->shape[1] + 4;
}

/* Every term is positive, so the result is its own magnitude. */
static void allow_costvol(const problem *exact, problem *allowed) {
    convert_values(tensor_named(allowed, "output"), tensor_named(exact, "output"));
    scale_magnitudes(tensor_named(allowed, "output"), forward_roundings(exact) * ROUNDOFF);
}

/* With one > two everywhere, each gradient sums its terms with one sign. */
static void allow_costvol_backward(const problem *exact, problem *allowed) {
    fill_uniform(allowed, tensor_named(allowed, "one"), 1, 1);
    fill_uniform(allowed, tensor_named(allowed, "two"), 0, 0);
    allow_roundings(allowed, backward_roundings(exact));
}

static void allow_correlation(const problem *exact, problem *allowed) {
    allow_roundings(allowed, forward_roundings(exact));
}

static void allow_correlation_backward(const problem *exact, problem *allowed) {
    allow_roundings(allowed, backward_roundings(exact));
}

#define COSTVOL .op = "costvol"
#define CORRELATION .op = "correlation"
#define BATCH "N=4 H=272 W=480"
#define SMALL_SHAPES                                                                               \
    "N=1/1/1/1/1/16 C=32/32/32/32/196/32 H=17/34/68/136/136/64 W=30/60/120/240/240/64"
#define BIG_SHAPES "N=1/2/2 C=32/3/32 H=272/272/271 W=480/480/479"
#define FORWARD_KERNELS .cuda = "bulk", .geforce = "tiles", .opencl = "tiles"
#define BACKWARD_KERNELS .cuda = "tiles", .opencl = "tiles"

static const tagged_spec specs[] = {
    {"N=2 C=5 H=11 W=36", CONFORM | SMOKE},
    {"H=17 W=30 l2=1e-6"},
    {"H=" SMALL_EDGES " W=9/20/33 C=1/2/3/4/5/8/9 ties=0/1"},
    {"W=" SMALL_EDGES " H=5/2/9 C=4/3/1/7 ties=1/0/0"},
    {"W=" WIDE_EDGES " H=3/10 C=3/4/1"},
    {"H=5 W=12/13 C=15/16/17/31/33/64/65/196"},
    {"H=40/70 W=72/132 C=8/3"},
    {"H=7/12 W=19/8/36 C=3/9 radius=0/1/2/3/5/6/10"},
    {"H=9/13/1 W=37/70/12/130 C=5/2 radius=10/4/1/6/11/0/3 dilation=2/3/2/2/1/5/64", CONFORM,
     CORRELATION},
    {"C=3 H=12 W=40 radius=3/5/2 dilation=1/1/2 one.nan=1/0 two.inf=0/1/1", CONFORM, CORRELATION},
    {"N=70/1/1 C=2/40/3 H=4/9/9 W=64/36/35 radius=3 types=float32+float16"},
    {"N=2/1 C=8/40/4/24/12 H=9/17/3 W=36/16/19/44 radius=4/4/3 channels_last=2/2/2/1/1"},
    {"C=8 H=12 channels_last=2 one.nan=1/0/0 two.inf=0/1/0 ties=0/0/1 radius=4/4/2"},
    {"C=4 H=12 channels_last=2 grad_output.nan=1/0 ties=0/2 radius=3/4", BACKWARD},
    {"H=70/130/33 W=8/3/16 C=3/9 radius=10/5/4 dilation=2/1/2", CONFORM | FORWARD, CORRELATION},
    {"N=0/3 C=2"},
    {"C=3 H=12 one.nan=1/0/0/0 two.nan=0/1/0/0 one.inf=0/0/1/0 two.inf=0/0/0/1"},
    {"C=3 one.scale=1e-18/1e15 two.scale=1e-18/1e15 types=float32+bfloat16"},
    {"N=66000/1/1 C=1/70000/1 H=1 W=1/1/66001 types=float32"},
    {"H=1/3 W=1/3"},
    {"N=2 C=3 two.broadcast=1/2/8"},
    {"N=45/140/140 C=60/26/26 H=1 W=1/4/1 types=float32+float16"},
    {"N=52/70/210/14/900 C=3/17/41/8/9 H=9/3/1/36/2 W=20/36/4/60/8 types=float32"},
    {"N=70 C=2 H=4 W=64 two.broadcast=0/2 one.nan=1/0 two.inf=1/0 types=float32"},
    {"C=3 H=12 grad_output.nan=1/0 grad_output.inf=0/1", BACKWARD},
    {"C=3 grad_output.broadcast=15", BACKWARD},
    {"C=4 W=20/19/19/19 radius=4/4/3/5 ties=2", BACKWARD},
    {"C=5 H=12 radius=3/5 one.inf=1 two.nan=1", BACKWARD},
    {"C=5 H=12 radius=3/5 grad_output.inf=1", BACKWARD},

    {"radius=4/0/4/1/4/2/4/3/4/5", RANDOM},
    {"C=2 H=4 W=5 radius=1/4", GRADCHECK},
    {"C=2 H=4 W=5 radius=1 dilation=2", GRADCHECK, CORRELATION},
    {"C=9 H=61 W=150", THREADED},
    {"C=1 H=163 W=160/161 channels_last=0/0/2/2", STREAMED | FORWARD, COSTVOL},
    {"C=9 H=257 W=912 radius=1", STREAMED | BACKWARD, COSTVOL},
    {"C=200/2 H=3/164 W=400/164", STREAMED | FORWARD, CORRELATION},
    {"C=200 H=3 W=400 channels_last=0/2", STREAMED | BACKWARD, CORRELATION},
    {"C=65 H=17 W=31", LARGE},
    {"C=65 H=17 W=32 types=float32", LARGE_ON_CUDA | FORWARD, COSTVOL}, /* for bulk copies */
    {"C=9 H=3 W=12", OCLGRIND | FORWARD, COSTVOL},
    {"C=5 H=2 W=5", OCLGRIND | BACKWARD, CORRELATION},
    {"C=8 H=5 W=6 channels_last=2", OCLGRIND | FORWARD, COSTVOL},
    {"P=80", REFUSED | FORWARD, .message = "output has 80 planes"},
    {"P=16", REFUSED | BACKWARD, .message = "grad_output has 16 planes"},
    {"H=1 W=1 radius=65", REFUSED, .message = "radius r up to 64"},
    {"N=0 W=1073741825", REFUSED, .message = "at most 2^30"},

    {"H=136 W=240", BENCHMARK | FORWARD, COSTVOL, .name = "costvol small", FORWARD_KERNELS},
    {BATCH, BENCHMARK | FORWARD, COSTVOL, .name = "costvol large", .on_cpu = "N=1",
     FORWARD_KERNELS},
    {BATCH, BENCHMARK | BACKWARD, COSTVOL, .name = "costvol large d(all)", .on_cpu = "N=1",
     BACKWARD_KERNELS},
    {BATCH " channels_last=2", BENCHMARK | FORWARD, COSTVOL, .name = "costvol channels last",
     .on_cpu = "N=1", .cuda = "pixels", .opencl = "pixels"},
    {BATCH " channels_last=2", BENCHMARK | BACKWARD, COSTVOL,
     .name = "costvol channels last d(all)", .on_cpu = "N=1", .cuda = "pixels", .opencl = "tiles"},
    {"H=288 W=480", BENCHMARK | FORWARD, CORRELATION, .name = "correlation", FORWARD_KERNELS},
    {"H=288 W=480 radius=3", BENCHMARK | FORWARD, CORRELATION, .name = "correlation radius 3",
     FORWARD_KERNELS},
    {"N=8 C=256 H=48 W=64 radius=10 dilation=2", BENCHMARK | FORWARD, CORRELATION,
     .name = "correlation dilated", .on_cpu = "N=1", .cuda = "bands", .opencl = "bands"},
    {"H=288 W=480", BENCHMARK | BACKWARD, CORRELATION, .name = "correlation d(all)",
     BACKWARD_KERNELS},

    {SMALL_SHAPES, SWEEP, COSTVOL, .goal = 2},
    {BIG_SHAPES, SWEEP | FORWARD, COSTVOL, .goal = 1.45},
    {BIG_SHAPES, SWEEP | BACKWARD, COSTVOL, .goal = 2},
    {BATCH " cropped=1", SWEEP | FORWARD, COSTVOL, .goal = 1.45},
    {BATCH " cropped=1", SWEEP | FORWARD, COSTVOL, .dtype = AVK_FLOAT16, .goal = 1.45},
    {"N=1/10 H=136 W=240", SCALING | FORWARD, COSTVOL},
    {0},
};

#define DEFINE_CASE(name, newer)                                                                   \
    const op_case name##_case = {.op = #name,                                                      \
                                 .defaults = DEFAULTS,                                             \
                                 .derive = derive,                                                 \
                                 .fill = fill,                                                     \
                                 .allow = allow_##name,                                            \
                                 .newer_kernels = (newer),                                         \
                                 .specs = specs}

DEFINE_CASE(costvol, "bulk");
DEFINE_CASE(costvol_backward, NULL);
DEFINE_CASE(correlation, "bulk");
DEFINE_CASE(correlation_backward, NULL);
