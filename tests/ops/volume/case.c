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

#define SPECS                                                                                      \
    "N=2 C=5 H=11 W=36", "H=17 W=30 l2=1e-6",                                                      \
        "H=" SMALL_EDGES " W=9/20/33 C=1/2/3/4/5/8/9 ties=0/1",                                    \
        "W=" SMALL_EDGES " H=5/2/9 C=4/3/1/7 ties=1/0/0", "W=" WIDE_EDGES " H=3/10 C=3/4/1",       \
        "H=5 W=12/13 C=15/16/17/31/33/64/65/196", "H=40/70 W=72/132 C=8/3",                        \
        "H=7/12 W=19/8/36 C=3/9 radius=0/1/2/3/5/6/10", "N=0/3 C=2",                               \
        "C=3 H=12 one.nan=1/0/0/0 two.nan=0/1/0/0 one.inf=0/0/1/0 two.inf=0/0/0/1",                \
        "C=3 one.scale=1e-18/1e15 two.scale=1e-18/1e15 types=float32+bfloat16",                    \
        "N=66000/1/1 C=1/70000/1 H=1 W=1/1/66001 types=float32", "H=1/3 W=1/3",                    \
        "N=2 C=3 two.broadcast=1/2/8",                                                             \
        "N=45/140/140 C=60/26/26 H=1 W=1/4/1 types=float32+float16",                               \
        "N=52/70/210/14/900 C=3/17/41/8/9 H=9/3/1/36/2 W=20/36/4/60/8 types=float32",              \
        "N=70 C=2 H=4 W=64 two.broadcast=0/2 one.nan=1/0 two.inf=1/0 types=float32"

static const char *const specs[] = {SPECS, NULL};
static const char *const backward_specs[] = {
    SPECS,
    "C=3 H=12 grad_output.nan=1/0 grad_output.inf=0/1",
    "C=3 grad_output.broadcast=15",
    "C=4 W=20/19/19/19 radius=4/4/3/5 ties=2",
    "C=5 H=12 radius=3/5 one.inf=1 two.nan=1",
    "C=5 H=12 radius=3/5 grad_output.inf=1",
    NULL,
};

#define LARGE "N=4 H=272 W=480", "H=272 W=480", AVK_FLOAT32

static const bench_row costvol_rows[] = {
    {"costvol small", "H=136 W=240", "H=136 W=240", AVK_FLOAT32},
    {"costvol large", LARGE},
    {0},
};
static const bench_row costvol_backward_rows[] = {{"costvol large d(all)", LARGE}, {0}};
static const bench_row correlation_rows[] = {
    {"correlation", "H=288 W=480", "H=288 W=480", AVK_FLOAT32}, {0}};
static const bench_row correlation_backward_rows[] = {
    {"correlation d(all)", "H=288 W=480", "H=288 W=480", AVK_FLOAT32}, {0}};

#define DEFINE_CASE(name, list)                                                                    \
    const op_case name##_case = {#name,           DEFAULTS,           derive, fill, allow_##name,  \
                                 .specs = (list), .rows = name##_rows}

DEFINE_CASE(costvol, specs);
DEFINE_CASE(costvol_backward, backward_specs);
DEFINE_CASE(correlation, specs);
DEFINE_CASE(correlation_backward, backward_specs);
