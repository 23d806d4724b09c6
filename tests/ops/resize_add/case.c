#include "tests/kit/case.h"

#define DEFAULTS "N=1 C=4 H=12 W=20 Y=6 X=10 gain=2"

static void fill(problem *p) {
    fill_normal(p, tensor_named(p, "base"), 0, 1);
    fill_normal(p, tensor_named(p, "input"), 0, 1);
}

static void allow(const problem *exact, problem *allowed) {
    (void)exact;
    allow_sampling(allowed, 16);
}

static const tagged_spec specs[] = {
    {"N=2 l2=1e-6", CONFORM | SMOKE},
    {"H=" SMALL_EDGES " W=9/20/33/65 C=1/2/3/4/5/8/9 Y=1/3/7/40 gain=1/-0.5/16"},
    {"W=" SMALL_EDGES " H=5/2/9 C=4/3/1 X=1/2/16/31/100"},
    {"H=6 W=10"},
    {"H=2 W=3001/50000 Y=1 X=2999/49999 C=1"},
    {"input.type=float32/float16/bfloat16 types=float32+float16+bfloat16"},
    {"in_place=1 C=4/3"},
    {"base.nan=1 input.inf=1 Y=12/4 X=20/5"},
    {"N=0/3 input.broadcast=0/1"},
    {"N=70000/1 C=1/70000 H=1 W=2 Y=1 X=1 types=float32"},

    {"H=70 W=300", THREADED},
    {"C=5 H=33 W=63", LARGE},
    {"C=2 H=3 W=4 Y=2 X=5", OCLGRIND},
    {"H=1088 W=1920 Y=272 X=480", BENCHMARK, .name = "resize add", .cuda = "tiles",
     .opencl = "compact"},
    {0},
};

const op_case resize_add_case = {
    .op = "resize_add", .defaults = DEFAULTS, .fill = fill, .allow = allow, .specs = specs};
