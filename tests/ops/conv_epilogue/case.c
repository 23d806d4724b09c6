#include "tests/kit/case.h"

#define DEFAULTS "N=1 C=8 H=5 W=12 slope=0.2 slopes=0"

static void fill(problem *p) {
    FOR_EACH_OPERAND(operand, p->op)
        if (!operand->is_output) fill_normal(p, tensor_in(p->desc, operand), 0, 1);
}

/* An error may carry v across 0, so it is multiplied by the steeper of the two slopes. */
static void allow(const problem *exact, problem *allowed) {
    const avk_conv_epilogue_desc *op = exact->desc;
    const avk_tensor *bound = tensor_named(allowed, "output");
    allow_roundings(allowed, 6);
    for (int64_t i = 0, count = avk_element_count(bound); i < count; i++) {
        const int64_t c = i / bound->strides[1] % bound->shape[1];
        const double slope = op->slopes.dtype ? value_at(&op->slopes, c) : op->slope;
        set_value(bound, i, value_at(bound, i) * fmax(1, fabs(slope)));
    }
}

static const tagged_spec specs[] = {
    {"N=2 l2=1e-6", CONFORM | SMOKE},
    {"C=" SMALL_EDGES " H=3/1/4 W=9/20/33/64 bias=1/1/0 gain=1/0 skip=1/0/0/1/1"},
    {"W=" SMALL_EDGES " H=1/2/9 C=4/3/1 slope=0/1/-3/0.1"},
    {"slopes=1 slope=0 C=8/4/5/48"},
    {"bias.type=float32 gain.type=float32/same slopes=1 slope=0 slopes.type=float32"},
    {"in_place=1 C=8/3"},
    {"input.nan=1 skip.inf=1 slope=0/0.2"},
    {"N=0/3 skip.broadcast=0/13 bias.broadcast=0/1"},
    {"N=70000/1/1 C=1/70000/1 H=1 W=1/1/70001 types=float32"},

    {"H=70 W=900", THREADED},
    {"C=5 H=33 W=63", LARGE},
    {"C=2 H=3 W=4", OCLGRIND},
    {"slopes=1", REFUSED, .message = "set only one"},
    {"C=64 H=272 W=480", BENCHMARK, .name = "conv epilogue", .cuda = "packs", .opencl = "quads"},
    {0},
};

const op_case conv_epilogue_case = {
    .op = "conv_epilogue", .defaults = DEFAULTS, .fill = fill, .allow = allow, .specs = specs};
