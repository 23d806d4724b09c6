#include "tests/kit/case.h"

/* `density` is the share of set pixels. With `grey` they range from 0.9 to 1.05, and the rest from
 * -0.5 to 0.5. */
#define DEFAULTS "N=1 H=19 W=30 density=0.02 grey=0"

static double draw_mask(const void *argument, uint64_t seed, int64_t index) {
    const double *settings = argument, jitter = settings[1] * random_uniform(~seed, index);
    if (random_uniform(seed, index) < settings[0])
        return settings[1] != 0 ? 0.9 + 0.15 * jitter : 1;
    return jitter - settings[1] / 2;
}

static void fill(problem *p) {
    const double settings[] = {spec_number(p, "density", 0), spec_number(p, "grey", 0)};
    fill_with(p, tensor_named(p, "mask"), draw_mask, settings);
}

static void allow(const problem *exact, problem *allowed) {
    convert_values(tensor_named(allowed, "output"), tensor_named(exact, "output"));
    scale_magnitudes(tensor_named(allowed, "output"), 8 * ROUNDOFF);
}

static const tagged_spec specs[] = {
    {"N=2 l2=1e-6", CONFORM | SMOKE},
    {"H=" SMALL_EDGES " W=9/20/33 density=0.02/0.3/0/1/0.1 grey=0/1"},
    {"W=" SMALL_EDGES " H=5/2/1 density=0.1/0.3 grey=0/0/1"},
    {"W=" WIDE_EDGES " H=3/40/70 density=0.002/0.05 grey=0/0/1"},
    {"H=300/3/5000 W=200/5000/3 density=0.0003 grey=0/0/0/1/1/1"},
    {"N=70000/1/1 H=1/1/70001 W=2/70001/1 density=0.3/0.001/0.001 types=float32"},
    {"N=2 H=2/9000 W=40000/2 density=0/0.00003/0.00003/0.3 grey=0/0/1 mask.nan=0/0/0/1 "
     "types=float32"},
    {"H=1/3 W=1/3 density=0.5"},
    {"N=0"},
    {"N=3 mask.nan=1/0 mask.inf=0/1"},
    {"N=2 mask.broadcast=1/4"},

    {"H=200 W=300 grey=1", THREADED},
    /* On OpenCL its workspace would be one buffer of 24 GB, which drivers refuse. */
    {"H=65 W=127", LARGE_ON_CUDA},
    {"H=7/2 W=9/140 density=0.1 grey=1", OCLGRIND},

    {"N=2 H=540 W=960", BENCHMARK, .name = "distance transform", .cuda = "levels",
     .opencl = "general"},
    {0},
};

const op_case distance_transform_case = {
    .op = "distance_transform", .defaults = DEFAULTS, .fill = fill, .allow = allow, .specs = specs};
