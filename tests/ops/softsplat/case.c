#include <float.h>
#include <stdlib.h>

#include "tests/kit/case.h"

/* motion=converge sends every pixel to one spot, and motion=shrink each square of `reach` pixels.
 * The metric is about `level`; `ramp` raises it by that much across the image, and `cliff` in its
 * lower right quarter. */
#define DEFAULTS "N=1 C=3 H=11 W=20 metric=0 motion=rough reach=2 level=0 ramp=0 cliff=0 spread=1"

static double draw_converging(const void *argument, uint64_t seed, int64_t index) {
    const int64_t *shape = argument, height = shape[2], width = shape[3];
    const bool is_y = index / (height * width) % 2;
    const int64_t distance = is_y ? height / 2 - index / width % height : width / 2 - index % width;
    return (double)distance + random_uniform(seed, index);
}

static double draw_shrinking(const void *argument, uint64_t seed, int64_t index) {
    const problem *p = argument;
    const int64_t *shape = tensor_named(p, "flow")->shape, height = shape[2], width = shape[3];
    const int64_t at = index / (height * width) % 2 ? index / width % height : index % width;
    const int64_t shrunk = at / (int64_t)spec_number(p, "reach", 1);
    return (double)(shrunk - at) + random_uniform(seed, index);
}

static double draw_level(const void *argument, uint64_t seed, int64_t index) {
    const problem *p = argument;
    const int64_t *shape = tensor_named(p, "metric")->shape, height = shape[2], width = shape[3];
    const int64_t y = index / width % height, x = index % width;
    return spec_number(p, "level", 0) + spec_number(p, "ramp", 0) * (double)x / (double)width +
           (2 * y >= height && 2 * x >= width ? spec_number(p, "cliff", 0) : 0) +
           spec_number(p, "spread", 1) * random_normal(seed, index);
}

static void fill(problem *p) {
    const avk_tensor *flow = tensor_named(p, "flow");
    fill_normal(p, tensor_named(p, "input"), 0, 1);
    fill_normal(p, tensor_named(p, "grad_output"), 0, 1);
    if (spec_is(p, "motion", "converge"))
        fill_with(p, flow, draw_converging, flow->shape);
    else if (spec_is(p, "motion", "shrink"))
        fill_with(p, flow, draw_shrinking, p);
    else
        fill_motion(p, flow, spec_number(p, "reach", 0));
    if (spec_number(p, "mode", 0) == AVK_SPLAT_LINEAR)
        fill_uniform(p, tensor_named(p, "metric"), 0.1, 2);
    else if (spec_number(p, "level", 0) != 0)
        fill_with(p, tensor_named(p, "metric"), draw_level, p);
    else
        fill_normal(p, tensor_named(p, "metric"), 0, 1);
}

/* What lands on each output pixel of one batch item. */
typedef struct landing {
    double hits, weight, largest; /* the last is of |input|, over channels */
} landing;

typedef struct source {
    int64_t to[4]; /* each corner's pixel; -1 if it is outside */
    double share[4], weight;
} source;

static source source_at(const problem *p, int mode, int64_t n, int64_t pixel,
                        const avk_tensor *flow) {
    const int64_t height = flow->shape[2], width = flow->shape[3], pixels = height * width;
    const double dx = value_at(flow, 2 * n * pixels + pixel),
                 dy = value_at(flow, (2 * n + 1) * pixels + pixel);
    const int64_t y = pixel / width, x = pixel % width;
    source s = {.weight = mode < AVK_SPLAT_LINEAR
                              ? 1
                              : value_at(tensor_named(p, "metric"), n * pixels + pixel)};
    if (mode == AVK_SPLAT_SOFT) s.weight = exp(s.weight);
    for (int k = 0; k < 4; k++) {
        const double row = (double)(y + (k >> 1)) + floor(dy),
                     column = (double)(x + k % 2) + floor(dx);
        const bool inside =
            row >= 0 && row < (double)height && column >= 0 && column < (double)width;
        s.to[k] = inside ? (int64_t)row * width + (int64_t)column : -1;
        s.share[k] = fabs(floor(dy) + (k < 2) - dy) * fabs(floor(dx) + (k % 2 == 0) - dx);
    }
    return s;
}

static double largest_input(const avk_tensor *input, int64_t n, int64_t pixel) {
    const int64_t channels = input->shape[1], pixels = input->shape[2] * input->shape[3];
    double most = 0;
    for (int64_t c = 0; c < channels; c++)
        most = fmax(most, fabs(value_at(input, (n * channels + c) * pixels + pixel)));
    return most;
}

static double divisor_of(const problem *p, int mode, const landing *at) {
    const int eps = (int)spec_number(p, "eps", 0);
    if (mode == AVK_SPLAT_SUM) return 1;
    if (eps == AVK_SPLAT_EPS_ZERO) return at->weight == 0 ? 1 : at->weight;
    return eps == AVK_SPLAT_EPS_ADD ? at->weight + 1e-7 : fmax(at->weight, 1e-7);
}

/* What underflow may take from one term or weight. The rule `zero` can divide by a subnormal total,
 * so there underflow must be gradual, or as good. The others divide by 1e-7 or more. */
static double underflow_of(const problem *p) {
    return spec_number(p, "eps", 0) == AVK_SPLAT_EPS_ZERO ? 4 * (double)FLT_TRUE_MIN : FLT_MIN;
}

/* What underflow may take from a pixel's total or from a share of it, relative to the divisor. */
static double faintness_of(const problem *p, int mode, const landing *at) {
    const double lost = (at->hits + 1) * underflow_of(p) / divisor_of(p, mode, at);
    return mode < AVK_SPLAT_LINEAR ? 0 : lost < 0.5 ? 2 * lost : INFINITY;
}

static void add_to(const avk_tensor *t, int64_t index, double term) {
    if (t->dtype) set_value(t, index, value_at(t, index) + term);
}

/* Adds underflow's part to the bounds of the output or of the input's gradient. */
static void allow_underflow(const problem *exact, problem *allowed, int64_t n,
                            const landing *landings) {
    const avk_tensor *flow = tensor_named(exact, "flow"),
                     *grad = tensor_named(exact, "grad_output");
    const int mode = (int)spec_number(exact, "mode", 0);
    const int64_t channels = tensor_named(exact, "input")->shape[1],
                  pixels = flow->shape[2] * flow->shape[3];
    if (mode < AVK_SPLAT_LINEAR) return;
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        const source s = source_at(exact, mode, n, pixel, flow);
        for (int k = 0; k < (grad->dtype ? 4 : 1); k++) {
            const int64_t to = grad->dtype ? s.to[k] : pixel;
            if (to < 0) continue;
            const double faintness = faintness_of(exact, mode, &landings[to]);
            for (int64_t plane = n * channels; plane < (n + 1) * channels; plane++)
                if (grad->dtype)
                    add_to(tensor_named(allowed, "grad_input"), plane * pixels + pixel,
                           faintness * fabs(value_at(grad, plane * pixels + to)));
                else
                    add_to(tensor_named(allowed, "output"), plane * pixels + pixel,
                           faintness * (1 + 2 * landings[to].largest));
        }
    }
}

/* The flow's and the metric's gradients sum grad (input - output) / divisor over channels and
 * corners. */
static void allow_pulls(const problem *exact, problem *allowed, int64_t n,
                        const landing *landings) {
    const avk_softsplat_backward_desc *op = exact->desc, *bound = allowed->desc;
    const int64_t channels = op->input.shape[1], pixels = op->input.shape[2] * op->input.shape[3];
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        const source s = source_at(exact, (int)op->mode, n, pixel, &op->flow);
        double by_flow = 0, by_weight = 0;
        for (int k = 0; k < 4; k++) {
            if (s.to[k] < 0) continue;
            const landing *at = &landings[s.to[k]];
            double grad = 0;
            for (int64_t c = 0; c < channels; c++)
                grad += fabs(value_at(&op->grad_output, (n * channels + c) * pixels + s.to[k]));
            const double pull = grad * 2 * at->largest / divisor_of(exact, (int)op->mode, at) *
                                (2 * at->hits + (double)channels + 32) * ROUNDOFF;
            const double slope = s.share[k] * (op->mode == AVK_SPLAT_SOFT ? s.weight : 1);
            const double divisor = divisor_of(exact, (int)op->mode, at);
            const double lost =
                grad * (1 + 4 * at->largest) * faintness_of(exact, (int)op->mode, at);
            by_flow += pull * s.weight + lost * (1 + s.weight / divisor);
            by_weight += pull * slope + lost * (1 + slope / divisor);
        }
        for (int axis = 0; axis < 2 && bound->grad_flow.dtype; axis++)
            set_value(&bound->grad_flow, (2 * n + axis) * pixels + pixel, by_flow);
        if (bound->grad_metric.dtype) set_value(&bound->grad_metric, n * pixels + pixel, by_weight);
    }
}

static void allow(const problem *exact, problem *allowed) {
    const avk_tensor *input = tensor_named(exact, "input"), *flow = tensor_named(exact, "flow");
    const int mode = (int)spec_number(exact, "mode", 0);
    const int64_t pixels = input->shape[2] * input->shape[3];
    scale_magnitudes(tensor_named(allowed, "input"), 1);
    scale_magnitudes(tensor_named(allowed, "grad_output"), 1);
    problem_solve(allowed);
    const size_t bytes = (size_t)(input->shape[0] * pixels) * sizeof(landing);
    landing *all = memset(must_alloc(bytes), 0, bytes);
    double most_hits = 0;
    for (int64_t n = 0; n < input->shape[0]; n++) {
        landing *landings = all + n * pixels;
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            const source s = source_at(exact, mode, n, pixel, flow);
            for (int k = 0; k < 4; k++) {
                if (s.to[k] < 0) continue;
                landing *at = &landings[s.to[k]];
                *at = (landing){at->hits + 1, at->weight + s.weight * s.share[k],
                                fmax(at->largest, largest_input(input, n, pixel))};
                most_hits = fmax(most_hits, at->hits);
            }
        }
        if (tensor_named(exact, "grad_output")->dtype) allow_pulls(exact, allowed, n, landings);
    }
    scale_magnitudes(tensor_named(allowed, "output"), (2 * most_hits + 32) * ROUNDOFF);
    scale_magnitudes(tensor_named(allowed, "grad_input"), (2 * most_hits + 32) * ROUNDOFF);
    for (int64_t n = 0; n < input->shape[0]; n++)
        allow_underflow(exact, allowed, n, all + n * pixels);
    free(all);
}

static bool unordered(const problem *p, const avk_operand *output) {
    (void)output;
    const bool only_gathers =
        tensor_named(p, "grad_output")->dtype && spec_number(p, "mode", 0) == AVK_SPLAT_SUM;
    return !only_gathers && spec_number(p, "deterministic", 0) == 0;
}

#define MODES " mode=0/1/2/3 metric=0/0/1/1"
#define EXPONENTIAL "mode=3 metric=1 metric.type=float32 types=float32+bfloat16 "
#define SUM "C=4 H=1088 W=1920 motion=smooth reach=8"
#define SOFT "C=64 H=544 W=960 motion=smooth reach=8 mode=3 metric=1"

static const tagged_spec specs[] = {
    {"N=2 C=5 H=13 W=36 mode=3 metric=1", CONFORM | SMOKE},
    {"H=40 W=72 C=4 motion=smooth reach=8 l2=1e-6"},
    {"H=" SMALL_EDGES " W=9/20/33 C=1/2/3/4/5/8/9 deterministic=0/0/1" MODES},
    {"W=" SMALL_EDGES " H=5/2/9 C=4/3/1 deterministic=1/0/0 motion=smooth/rough/rough" MODES},
    {"W=" WIDE_EDGES " H=3/18/6 C=3/4/1 motion=smooth/rough/smooth reach=2/9/30/4/1" MODES},
    {"C=15/16/17/33/64/192 H=6 W=12" MODES},
    {"H=70 W=100 C=2 reach=40 motion=rough/smooth/smooth deterministic=0/0/0/0/1/1/1/1" MODES},
    {"eps=0/0/0/0/1/1/1/1/2/2/2/2 motion=whole/rough/rough" MODES},
    {"H=24 W=40 motion=converge deterministic=0/0/0/0/1/1/1/1" MODES},
    {"H=24 W=40 motion=wild deterministic=0/0/0/0/1/1/1/1" MODES},
    {"H=300 W=1030 C=2/9 reach=200 types=float32 mode=0/3 metric=0/1"},
    {"H=2 W=2100 C=1 motion=smooth l2=1e-6"},
    {"N=2/1 C=8/72/24/264/16 H=9/5 W=21/7 channels_last=2 motion=rough/converge/smooth" MODES},
    {"C=65 H=19 W=61 motion=shrink reach=7 deterministic=0/1 mode=3 metric=1 types=float32"},
    {"N=0/3"},
    {"flow.type=float32/float32/same metric.type=float32/same/float32 mode=3 metric=1"},
    {"input.nan=1 deterministic=0/0/0/0/1/1/1/1" MODES},
    {"input.inf=1/0 metric.nan=0/1 deterministic=0/0/1/1 mode=3 metric=1"},
    {"input.scale=1e-20/1e15 deterministic=0/0/1/1 types=float32+bfloat16"},
    {"mode=3 metric=1 metric.scale=6 eps=0/1 deterministic=0/0/1/1 types=float32+bfloat16"},
    /* Weights, totals and reciprocals near both ends of float32's range, and both in one image. */
    {EXPONENTIAL "level=-84/-88/-94 eps=1 C=3/9 deterministic=0/0/0/1/1/1"},
    {EXPONENTIAL "level=-86 eps=0/2"},
    {EXPONENTIAL
     "level=87.6 spread=0.1 reach=0.1 input.scale=0.2 eps=0/1/2 C=3/9 deterministic=0/0/0/1/1/1"},
    {EXPONENTIAL "level=-96 ramp=176 H=5 W=90 eps=1/1/0/2 C=3/9"},
    {EXPONENTIAL "level=-90 H=12 motion=converge eps=1 deterministic=0/1/0 C=3/3/9"},
    {EXPONENTIAL "level=-88 H=40 W=70 reach=30 eps=1"},
    {EXPONENTIAL "level=-88 cliff=150 motion=whole eps=1/0", FORWARD},
    {EXPONENTIAL "level=-88 cliff=150 motion=whole eps=1/0 grad_flow=0", BACKWARD},
    {"mode=2 metric=1 metric.scale=2e-37/1e37 eps=1 C=3/3/9/9 grad_metric=0 types=float32",
     BACKWARD},
    {"mode=2 metric=1 metric.scale=2e-37/1e37 eps=1 C=3/3/9/9 types=float32", FORWARD},
    {"N=70000/1/1 C=1/70000/1 H=1 W=1/1/70001 reach=1 deterministic=0/1 types=float32"},
    {"H=1/3 W=1/3 reach=1"},
    {"N=2 flow.broadcast=1/12"},
    {"H=4/3 W=8/11 motion=converge deterministic=0/0/1/1"},
    {"N=2 C=8/9/2 H=15 W=35 motion=shrink reach=6/6/5 deterministic=0/1 mode=3/0/2/1/3/0 "
     "metric=1/0/1/0/1/0"},
    {"motion=converge input.nan=1/0 input.inf=0/1 deterministic=1"},
    {"H=6/7/14/16/17/49 W=30/31/62/32/33/63 C=3/4 reach=1/12/20"},
    {"grad_output.nan=1" MODES, BACKWARD},
    {"grad_output.broadcast=15", BACKWARD},

    {MODES, RANDOM},
    {"C=2 H=4 W=5 reach=1 eps=0/1/2" MODES, GRADCHECK},
    {"C=5 H=150 W=130 reach=9/100 mode=3 metric=1", THREADED},
    {"C=7/17 H=150/64 W=2008 mode=1", STREAMED | FORWARD},
    {"C=32/17 H=64 W=2008 mode=1 channels_last=2", STREAMED | FORWARD},
    {"C=9 H=33 W=63 mode=3 metric=1", LARGE},
    {"C=17 H=33 W=63 mode=3 metric=1 motion=shrink reach=6", LARGE_ON_CUDA | FORWARD},
    {"C=5 H=6 W=7 mode=3 metric=1 motion=converge/rough deterministic=0/1", OCLGRIND | FORWARD},
    {"C=3 H=17 W=9 mode=0/3 metric=0/1 reach=2/30", OCLGRIND | FORWARD},
    {"C=2 H=6 W=7 mode=1 motion=converge deterministic=1", OCLGRIND | BACKWARD},
    {"C=8 H=2 W=3 mode=1 channels_last=2", OCLGRIND | BACKWARD},
    {"mode=3", REFUSED, .message = "metric is missing"},
    {"metric=1", REFUSED, .message = "metric is given"},

    {SUM, BENCHMARK | FORWARD, .name = "softsplat sum", .cuda = "windows", .opencl = "windows"},
    {SOFT, BENCHMARK | FORWARD, .name = "softsplat soft", .cuda = "lists", .opencl = "gather"},
    {SOFT " channels_last=2", BENCHMARK | FORWARD, .name = "softsplat channels last",
     .cuda = "pixels", .opencl = "gather"},
    {SUM, BENCHMARK | BACKWARD, .name = "softsplat sum d(all)", .cuda = "lists",
     .opencl = "gather"},
    {SOFT " channels_last=2", BENCHMARK | BACKWARD, .name = "softsplat channels last d(all)",
     .on_cpu = "H=272 W=480", .cuda = "pixels", .opencl = "pixels"},
    {0},
};

#define COMMON                                                                                     \
    .defaults = DEFAULTS, .fill = fill, .allow = allow, .unordered = unordered, .specs = specs

const op_case softsplat_case = {.op = "softsplat", COMMON};
const op_case softsplat_backward_case = {.op = "softsplat_backward", COMMON};
