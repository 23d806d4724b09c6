#include "tests/kit/case.h"

#define DEFAULTS "N=1 C=3 H=9 W=20 motion=rough reach=2"

static void fill(problem *p) {
    fill_normal(p, tensor_named(p, "one"), 0, 1);
    fill_normal(p, tensor_named(p, "two"), 0, 1);
    fill_normal(p, tensor_named(p, "logit"), 0, 3);
    fill_motion(p, tensor_named(p, "flow"), spec_number(p, "reach", 0));
}

static void allow(const problem *exact, problem *allowed) {
    (void)exact;
    allow_sampling(allowed, 24);
}

static const tagged_spec specs[] = {
    {"N=2 H=11 W=36 l2=1e-6", CONFORM | SMOKE},
    {"H=" SMALL_EDGES " W=9/20/33/65 C=1/2/3/4/5/8/9"},
    {"W=" SMALL_EDGES " H=5/2/9 C=4/3/1 motion=smooth/rough/whole"},
    {"motion=wild H=30 W=40 C=3/4"},
    {"flow.type=float32/same/float32 logit.type=same/float32/float32"},
    {"logit.scale=10/1000/1/1 logit.nan=0/0/1/0 logit.inf=0/0/0/1"},
    {"one.nan=1 two.inf=1"},
    {"N=0/3 one.broadcast=0/1"},
    {"N=70000/1/1 C=1/70000/1 H=1 W=1/1/70001 types=float32"},

    {"H=70 W=300", THREADED},
    {"C=5 H=33 W=63", LARGE},
    {"C=2 H=3 W=4 reach=4", OCLGRIND},
    {"H=1088 W=1920 motion=smooth reach=8", BENCHMARK, .name = "warp blend", .cuda = "tiles",
     .opencl = "compact"},
    {0},
};

const op_case warp_blend_case = {
    .op = "warp_blend", .defaults = DEFAULTS, .fill = fill, .allow = allow, .specs = specs};
