#include <stdlib.h>

#include "tests/kit/case.h"

#define DEFAULTS "N=1 C=3 H=9 W=20 padding=0 deterministic=0 motion=rough reach=2"

static void fill(problem *p) {
    fill_normal(p, tensor_named(p, "input"), 0, 1);
    fill_normal(p, tensor_named(p, "grad_output"), 0, 1);
    fill_motion(p, tensor_named(p, "flow"), spec_number(p, "reach", 0));
}

static void allow_forward(const problem *exact, problem *allowed) {
    (void)exact;
    allow_sampling(allowed, 8);
}

static int64_t corner_of(const avk_tensor *flow, int64_t n, int64_t pixel, int k) {
    const int64_t width = flow->shape[3], pixels = flow->shape[2] * width;
    const int64_t origins[] = {pixel % width + k % 2, pixel / width + k / 2};
    int64_t at[2];
    for (int d = 0; d < 2; d++) {
        const double position =
            (double)origins[d] + floor(value_at(flow, (2 * n + d) * pixels + pixel));
        at[d] = (int64_t)fmin(fmax(position, 0), (double)(flow->shape[3 - d] - 1));
    }
    return at[1] * width + at[0];
}

/* A sum of n terms may round n times. A slope is at most twice the largest corner. */
static void allow_backward(const problem *exact, problem *allowed) {
    const avk_warp_backward_desc *op = exact->desc, *bounds = allowed->desc;
    const int64_t channels = op->input.shape[1], pixels = op->input.shape[2] * op->input.shape[3];
    allow_sampling(allowed, 1);
    double *terms = must_alloc((size_t)pixels * sizeof(double));
    for (int64_t n = 0; n < op->input.shape[0]; n++) {
        for (int64_t pixel = 0; pixel < pixels; pixel++) terms[pixel] = 6;
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            int64_t corners[4];
            for (int k = 0; k < 4; k++) terms[corners[k] = corner_of(&op->flow, n, pixel, k)]++;
            double size = 0;
            for (int64_t plane = n * channels * pixels; plane < (n + 1) * channels * pixels;
                 plane += pixels) {
                double largest = 0;
                for (int k = 0; k < 4; k++)
                    largest = fmax(largest, fabs(value_at(&op->input, plane + corners[k])));
                size += 2 * largest * fabs(value_at(&op->grad_output, plane + pixel));
            }
            for (int d = 0; d < 2 && bounds->grad_flow.dtype; d++)
                set_value(&bounds->grad_flow, (2 * n + d) * pixels + pixel,
                          size * (double)(channels + 8) * ROUNDOFF);
        }
        for (int64_t i = n * channels * pixels;
             bounds->grad_input.dtype && i < (n + 1) * channels * pixels; i++)
            set_value(&bounds->grad_input, i, value_at(&bounds->grad_input, i) * terms[i % pixels]);
    }
    free(terms);
}

static bool unordered(const problem *p, const avk_operand *output) {
    return !strcmp(output->name, "grad_input") && spec_number(p, "deterministic", 0) == 0;
}

#define FRAME "H=1088 W=1920 motion=smooth reach=8"
#define FEATURES "H=544 W=960 motion=smooth reach=8"
#define ON_CUDA(kernel) .cuda = (kernel), .opencl = "compact"

static const tagged_spec specs[] = {
    {"N=2 H=11 W=36 padding=0/1", CONFORM | SMOKE},
    {"H=20 W=40 motion=smooth reach=3 l2=1e-6"},
    {"H=" SMALL_EDGES " W=9/20/33 C=1/2/3/4/5/8/9 padding=0/1"},
    {"W=" SMALL_EDGES " H=5/2/9 C=4/3/1/16 motion=smooth/rough/whole padding=0/0/1/1/1"},
    {"W=" WIDE_EDGES " H=3/10 C=3/8/1 motion=smooth/rough/smooth reach=2/9/30/4/1"},
    {"C=24/33/64/136/264 H=6 W=7 padding=0/1"},
    {"C=8/24/40/72/520/7 H=6/11 W=7/35 padding=0/1 channels_last=2"},
    {"H=70/2 W=40/1030 C=5 motion=smooth reach=6"},
    {"H=35/9 W=70/17 C=3/11/3 motion=rough/smooth reach=40/9/2 padding=0/1/1"},
    {"motion=wild padding=0/1/0/1 C=3/3/8/8 H=30 W=40"},
    {"motion=whole padding=0/1 reach=5"},
    {"flow.type=float32 C=3/8 padding=0/1"},
    {"flow.scale=1e-9/1e-30/1000 padding=0/1"},
    {"input.nan=1/0/1/0 input.inf=0/1/0/1 padding=0/0/1/1 reach=6"},
    {"H=1/2/7/7 W=7/7/1/2 C=2 reach=1 padding=1 input.nan=0/1/1/0"},
    {"H=90 W=530 C=2/9 motion=smooth/rough reach=4/60 padding=0/1/1/0 types=float32"},
    {"N=0/3"},
    {"N=70000/1/1/1 C=1/70000/1/1 H=1/1/1/70001 W=1/1/70001/1 types=float32"},
    {"N=2 input.broadcast=1/2/8 flow.broadcast=12/1/2"},
    {"deterministic=1 padding=0/1/0 motion=rough/wild/smooth reach=2/2/100 H=20 W=40", BACKWARD},
    {"deterministic=0/1/0/1 grad_output.nan=1/1/0/0 grad_output.scale=1/1/1e-30/1e30 "
     "types=float32+float64",
     BACKWARD},
    {"grad_output.broadcast=15", BACKWARD},

    {"C=2 H=3 W=4 padding=0/1", GRADCHECK},
    {"C=9/70 H=70/40 W=300/60 reach=5", THREADED},
    {"C=16 H=300 W=448 motion=smooth channels_last=0/2", STREAMED},
    {"C=5 H=33 W=63", LARGE},
    {"C=5 H=3 W=4 reach=4 deterministic=0/1", OCLGRIND},
    {"C=8 H=3 W=4 channels_last=2", OCLGRIND | FORWARD},

    {FRAME, BENCHMARK | FORWARD, .name = "warp frame", ON_CUDA("frames")},
    {FRAME, BENCHMARK | FORWARD, .name = "warp frame", .dtype = AVK_FLOAT16, ON_CUDA("frames")},
    {FEATURES " C=64", BENCHMARK | FORWARD, .name = "warp features", ON_CUDA("tiles")},
    {FEATURES " C=64 channels_last=2", BENCHMARK | FORWARD, .name = "warp channels last",
     .dtype = AVK_FLOAT16, ON_CUDA("tiles")},
    {FEATURES " C=32", BENCHMARK | BACKWARD, .name = "warp d(all)", .cuda = "windows",
     .opencl = "windows"},
    {0},
};

#define COMMON .defaults = DEFAULTS, .fill = fill, .specs = specs

const op_case warp_case = {.op = "warp", COMMON, .allow = allow_forward};
const op_case warp_backward_case = {
    .op = "warp_backward", COMMON, .allow = allow_backward, .unordered = unordered};
