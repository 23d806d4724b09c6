#include <stdlib.h>

#include "core/ops/correlation_lookup.h"
#include "tests/kit/case.h"

#define DEFAULTS                                                                                   \
    "N=1 C=8 H=6 W=11 radius=2 deterministic=0 motion=smooth reach=3 level2=0 level3=0 level4=0 "  \
    "level5=0 level6=0 level7=0"

/* Letters a and b are level 0's size, c and d level 1's, and so on. */
static int64_t derive(const problem *p, char letter) {
    if (letter != 'P')
        return avk_max(
            (int64_t)spec_number(p, (letter - 'a') % 2 ? "W" : "H", 0) >> (letter - 'a') / 2, 1);
    const int64_t side = 2 * (int64_t)spec_number(p, "radius", 0) + 1;
    return avk_lookup_levels(tensor_named(p, "level0")) * side * side;
}

static void fill(problem *p) {
    FOR_EACH_OPERAND(operand, p->op)
        if (!operand->is_output) fill_normal(p, tensor_in(p->desc, operand), 0, 1);
    const avk_tensor *coords = tensor_named(p, "coords");
    const int64_t height = coords->shape[2], width = coords->shape[3];
    fill_motion(p, coords, spec_number(p, "reach", 0));
    for (int64_t i = 0; i < avk_element_count(coords); i++)
        set_value(coords, i,
                  value_at(coords, i) +
                      (double)(i / width / height % 2 ? i / width % height : i % width));
}

static void allow_forward(const problem *exact, problem *allowed) {
    allow_sampling(allowed, spec_number(exact, "C", 0) + 24);
}

/* At whole positions every share of a window's first cells is 1. Four such lookups, a pixel apart,
 * give the magnitudes of each sample's corners, which bound its slopes. */
static void allow_slopes(const problem *exact, const problem *allowed) {
    const avk_correlation_lookup_backward_desc *op = exact->desc, *sizes = allowed->desc;
    const int levels = avk_lookup_levels(op->levels);
    const int64_t pixels = op->one.shape[2] * op->one.shape[3],
                  planes = op->grad_output.shape[1] / levels;
    const int64_t count = avk_element_count(&op->coords),
                  shape[] = {op->one.shape[0], planes, op->one.shape[2], op->one.shape[3]};
    const double roundings = (double)(op->one.shape[1] + levels * planes + 24) * ROUNDOFF;
    avk_correlation_lookup_desc corner = {
        .size = sizeof corner, .one = sizes->one, .coords = op->coords};
    corner.coords.data = must_alloc((size_t)count * sizeof(double));
    corner.output = avk_host_tensor(must_alloc((size_t)(count / 2 * planes) * sizeof(double)),
                                    AVK_FLOAT64, 4, shape);
    for (int64_t i = 0; i < count; i++) set_value(&sizes->grad_coords, i, 0);
    for (int k = 0; k < 4 * levels; k++) {
        const int level = k / 4;
        corner.levels[0] = sizes->levels[level];
        for (int64_t i = 0; i < count; i++)
            set_value(&corner.coords, i,
                      floor(ldexp(value_at(&op->coords, i), -level)) + (k >> i / pixels % 2 & 1));
        must(avk_correlation_lookup(cpu_context(), &corner, NULL));
        for (int64_t i = 0; i < count; i++)
            for (int64_t plane = 0, n = i / pixels / 2; plane < planes; plane++) {
                const double grad =
                    value_at(&sizes->grad_output,
                             ((n * levels + level) * planes + plane) * pixels + i % pixels);
                const double size =
                    grad * value_at(&corner.output, (n * planes + plane) * pixels + i % pixels);
                set_value(&sizes->grad_coords, i,
                          value_at(&sizes->grad_coords, i) + ldexp(size, -level) * roundings);
            }
    }
    free(corner.coords.data);
    free(corner.output.data);
}

/* A level's sum has a term for each query at most, and one's a term for each cell. */
static void allow_backward(const problem *exact, problem *allowed) {
    const avk_correlation_lookup_backward_desc *op = exact->desc;
    allow_sampling(
        allowed,
        (double)(avk_max(op->one.shape[2] * op->one.shape[3], 4 * op->grad_output.shape[1]) + 16));
    if (avk_present(&op->grad_coords)) allow_slopes(exact, allowed);
}

static bool unordered(const problem *p, const avk_operand *output) {
    return strstr(output->name, "level") && spec_number(p, "deterministic", 0) == 0;
}

#define FOUR_LEVELS " level2=1 level3=1"
#define RAFT "C=256 radius=4 reach=8 channels_last=1 coords.type=float32" FOUR_LEVELS

static const tagged_spec specs[] = {
    {"N=2 C=16 H=9 W=18" FOUR_LEVELS, CONFORM | SMOKE},
    {"C=256 H=4 W=9 radius=4 l2=1e-6 level1=0", FORWARD},
    {"H=1/2/3/4/5/7/8/9/17/33 W=9/1/33/8/3/17/4 C=8/1/3/4/16 radius=1/2/0"},
    {"C=24/33/40/84/136/264 H=5 W=4 radius=1"},
    {"radius=3/4/7/32 C=8/4/8/1 H=12/14/9/2 W=17/16/9/3 level1=1/1/0/0"},
    {"motion=rough H=40 W=44 radius=1 reach=1/6/30 level1=0/1/0"},
    {"motion=wild H=30 W=40 radius=1 level1=0"},
    {"motion=whole reach=5"},
    {"coords.type=float32 coords.scale=1/1e-9/-1e-9/1000"},
    {"a=20/1 b=3/1 c=9/1 d=30/2 level2=1 level3=1 level4=1 level5=1 level6=1 level7=1 radius=1"},
    {"H=12 W=20 radius=1 one.nan=1/0/0/0 one.inf=0/1/0/0 level0.nan=0/0/1/0 level1.inf=0/0/0/1"},
    {"one.scale=1e-15/1e15 level0.scale=1e-15/1e15 types=float32+bfloat16"},
    {"N=0/3"},
    {"N=66000/1/1 C=1/70000/1 H=1 W=1/1/66001 radius=0 level1=0 types=float32"},
    {"N=2 one.broadcast=1/2/8 level0.broadcast=12/1/2 coords.broadcast=0/1/12"},
    {"deterministic=1 motion=smooth/rough reach=3/20", BACKWARD},
    {"H=12 W=20 radius=1 deterministic=0/1 grad_output.nan=1", BACKWARD},
    {"grad_output.broadcast=15", BACKWARD},

    {"C=2 H=3 W=4 radius=1 motion=rough reach=1", GRADCHECK},
    {"C=130 H=16 W=24", THREADED},
    {"C=8 H=17 W=31 radius=1", LARGE},
    {"C=5 H=2 W=3 radius=1 level1=0 reach=1", OCLGRIND},
    {"P=49", REFUSED, .message = "49 planes, expected 2 (2r+1)^2"},
    {"level3=1", REFUSED, .message = "level3 is given, but level2 is absent"},

    {RAFT " H=136 W=240", BENCHMARK | FORWARD, .name = "lookup", .on_cpu = "H=48 W=64",
     .cuda = "mma", .geforce = "tiles", .opencl = "tiles"},
    {RAFT " H=136 W=240", BENCHMARK | FORWARD, .name = "lookup", .dtype = AVK_FLOAT16,
     .cuda = "mma", .turing = "tiles", .opencl = "tiles"},
    {RAFT " N=6 H=46 W=62 grad_coords=0", BENCHMARK | BACKWARD, .name = "lookup d(features)",
     .on_cpu = "N=1", .cuda = "tiles", .opencl = "tiles"},
    {0},
};

#define COMMON .defaults = DEFAULTS, .derive = derive, .fill = fill, .specs = specs

const op_case correlation_lookup_case = {
    .op = "correlation_lookup", COMMON, .allow = allow_forward, .newer_kernels = "mma"};
const op_case correlation_lookup_backward_case = {
    .op = "correlation_lookup_backward", COMMON, .allow = allow_backward, .unordered = unordered};
