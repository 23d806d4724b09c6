#include "tests/kit/case.h"

#define DEFAULTS "N=1 C=3 H=9 W=20 side=5 dilation=1 motion=rough reach=2"

static int64_t derive(const problem *p, char letter) {
    const double side = spec_number(p, "side", 0),
                 margin = (side - 1) * spec_number(p, "dilation", 0);
    return (int64_t)(letter == 'P' ? side * side
                                   : spec_number(p, letter == 'Y' ? "H" : "W", 0) + margin);
}

static void fill(problem *p) {
    fill_normal(p, tensor_named(p, "input"), 0, 1);
    fill_normal(p, tensor_named(p, "weight"), 0, 1);
    fill_normal(p, tensor_named(p, "grad_output"), 0, 1);
    fill_motion(p, tensor_named(p, "offset_y"), spec_number(p, "reach", 0));
    fill_motion(p, tensor_named(p, "offset_x"), spec_number(p, "reach", 0));
}

static void add(const avk_tensor *t, int64_t index, double roundings) {
    if (t->dtype) set_value(t, index, value_at(t, index) + roundings * ROUNDOFF);
}

/* A non-finite offset gives some place inside the input. */
static int64_t corner_of(double at, int64_t size) {
    return (int64_t)fmin(fmax(at, 0), (double)(size - 1));
}

/* A negative offset extrapolates, with shares of up to 2 and -1 along each axis. So a corner's
 * share is at most 4, and a sample or its slope at most 9 times the largest corner. */
static void allow(const problem *exact, problem *allowed) {
    const avk_tensor *input = tensor_named(exact, "input"), *weight = tensor_named(exact, "weight");
    const avk_tensor *grad = tensor_named(exact, "grad_output");
    const avk_tensor *offsets[] = {tensor_named(exact, "offset_y"),
                                   tensor_named(exact, "offset_x")};
    const avk_tensor *output = tensor_named(allowed, "output"),
                     *grad_input = tensor_named(allowed, "grad_input");
    const avk_tensor *by_tap[] = {tensor_named(allowed, "grad_weight"),
                                  tensor_named(allowed, "grad_offset_y"),
                                  tensor_named(allowed, "grad_offset_x")};
    const int64_t channels = input->shape[1], taps = weight->shape[1], width = weight->shape[3];
    const int64_t pixels = weight->shape[2] * width, side = (int64_t)sqrt((double)taps);
    const int64_t dilation = (int64_t)spec_number(exact, "dilation", 0);
    FOR_EACH_OPERAND(operand, allowed->op)
        if (operand->is_output) fill_uniform(allowed, tensor_in(allowed->desc, operand), 0, 0);
    for (int64_t i = 0, count = avk_element_count(weight); i < count; i++) {
        const int64_t pixel = i % pixels, tap = i / pixels % taps, n = i / pixels / taps;
        const int64_t top = pixel / width + tap / side * dilation,
                      left = pixel % width + tap % side * dilation;
        const double row = (double)top + trunc(value_at(offsets[0], i));
        const double column = (double)left + trunc(value_at(offsets[1], i)),
                     w = fabs(value_at(weight, i));
        for (int64_t plane = n * channels; plane < (n + 1) * channels; plane++) {
            const double g = grad->dtype ? fabs(value_at(grad, plane * pixels + pixel)) : 0;
            double largest = 0;
            for (int k = 0; k < 4; k++) {
                const int64_t at = plane * input->strides[1] +
                                   corner_of(row + (k >= 2), input->shape[2]) * input->shape[3] +
                                   corner_of(column + k % 2, input->shape[3]);
                largest = fmax(largest, fabs(value_at(input, at)));
                add(grad_input, at, 4 * g * w * (double)(taps + 8));
            }
            add(output, plane * pixels + pixel, 9 * largest * w * (double)(taps + 8));
            for (int k = 0; k < 3; k++)
                add(by_tap[k], i, 9 * largest * g * (k ? w : 1) * (double)(channels + 8));
        }
    }
}

static bool unordered(const problem *p, const avk_operand *output) {
    (void)p;
    return !strcmp(output->name, "grad_input");
}

#define FRAME "H=1152 W=1920 motion=smooth reach=3"
#define KERNELS .cuda = "tiled", .opencl = "packed"

static const tagged_spec specs[] = {
    {"N=2 H=11 W=36", CONFORM | SMOKE},
    {"H=20 W=40 motion=smooth reach=3 l2=1e-6"},
    {"H=" SMALL_EDGES " W=9/20/33 C=1/2/3/4/5/8/9 side=3/2/1/5"},
    {"W=" SMALL_EDGES " H=5/2/9 C=4/3/1 side=5/3 dilation=1/1/2/3 motion=smooth/rough/whole"},
    {"W=" WIDE_EDGES " H=3/10 C=3/1 side=3/5/2 motion=smooth/rough/smooth reach=2/9/30/4/1"},
    {"H=40 W=70 C=3/1 motion=smooth/rough reach=6/20"},
    {"N=2 H=50 W=70 C=2/5 side=2 motion=rough/smooth/wild reach=60/300/1e4", CONFORM | BACKWARD},
    {"N=2/1 H=9/35 W=70/13/32/41 C=3/4/1 side=5/3/2/4/6 channels_last=2"},
    {"H=4 W=8 side=7/11 C=2/17"},
    {"N=2 H=70 W=66 C=4/6 side=2 motion=whole/rough reach=14"},
    {"H=34 W=35 C=2 side=3 dilation=16/40/65536 Y=90 X=100"},
    {"Y=1/3/30 X=1/40/4"},
    {"N=0/3 side=3"},
    {"motion=wild side=2/3"},
    {"side=3 input.nan=1/0/0 input.inf=0/1/0 weight.nan=0/0/1"},
    {"N=70000/1/1 C=1/70000/1 H=1 W=1/1/70001 side=2 types=float32"},
    {"H=1/3 W=1/3"},
    {"N=2 side=3 weight.broadcast=1/2 offset_x.broadcast=2/12"},
    {"side=3 grad_output.nan=1", BACKWARD},
    {"side=3 grad_output.broadcast=15", BACKWARD},

    {"side=1/2/3/4/5", RANDOM},
    {"dilation=1/2/3", RANDOM},
    {"C=2 H=3 W=3 side=2 dilation=1/2", GRADCHECK},
    {"H=60 W=300 reach=5 side=3", THREADED},
    {"C=1 H=400 W=600 side=3", STREAMED | BACKWARD},
    {"C=5 H=33 W=63 side=2", LARGE},
    {"C=5 H=3 W=4 side=2 reach=4", OCLGRIND},
    {"C=2 H=2 W=3 side=3 channels_last=2", OCLGRIND},
    {"P=24", REFUSED, .message = "weight has 24 taps"},
    {"H=1 W=1 side=65", REFUSED, .message = "K up to 64"},

    {FRAME, BENCHMARK | FORWARD, .name = "adacof", .on_cpu = "H=288 W=480", KERNELS},
    {FRAME " channels_last=2", BENCHMARK | FORWARD, .name = "adacof channels last",
     .on_cpu = "H=288 W=480", .cuda = "tiled", .opencl = "pixels"},
    {FRAME " grad_input=0", BENCHMARK | BACKWARD, .name = "adacof d(taps)", .on_cpu = "H=288 W=480",
     KERNELS},
    {0},
};

#define COMMON .defaults = DEFAULTS, .derive = derive, .fill = fill, .allow = allow, .specs = specs

const op_case adacof_case = {.op = "adacof", COMMON};
const op_case adacof_backward_case = {.op = "adacof_backward", COMMON, .unordered = unordered};
