#include "tests/kit/case.h"

#define DEFAULTS "N=1 C=4 H=9 W=20 I=51 J=51 margin=0 values=signed"

static int64_t derive(const problem *p, char letter) {
    const double pixels = spec_number(p, letter == 'Y' ? "H" : "W", 0);
    return (int64_t)(pixels + spec_number(p, letter == 'Y' ? "I" : "J", 0) - 1 +
                     spec_number(p, "margin", 0));
}

/* Patches of a few pixels, each of a scale of its own. */
static double draw_mixed(const void *argument, uint64_t seed, int64_t index) {
    static const double scales[] = {1e-20, 1e-6, 1, 255, 1e6, 1e20};
    const int64_t width = *(const int64_t *)argument,
                  patch = index / width / 6 * width + index % width / 9;
    return random_normal(seed, index) * scales[random_bits(~seed, patch) % 6];
}

/* Like a softmax's: positive, and over many orders of magnitude. */
static double draw_peaked(const void *argument, uint64_t seed, int64_t index) {
    (void)argument;
    return exp(-40 * random_uniform(seed, index));
}

/* A few lights on black: under peaked taps, the faintest taps alone make some results. */
static double draw_night(const void *argument, uint64_t seed, int64_t index) {
    (void)argument;
    return random_bits(~seed, index) % 97 ? 0 : 0.5 + random_uniform(seed, index);
}

static void fill(problem *p) {
    const avk_tensor *input = tensor_named(p, "input");
    const avk_tensor *taps[] = {tensor_named(p, "vertical"), tensor_named(p, "horizontal")};
    const bool frame = spec_is(p, "values", "frame"), night = spec_is(p, "values", "night");
    const bool peaked = night || spec_is(p, "values", "peaked");
    if (spec_is(p, "values", "mixed"))
        fill_with(p, input, draw_mixed, &input->shape[3]);
    else if (night)
        fill_with(p, input, draw_night, NULL);
    else if (frame || peaked)
        fill_uniform(p, input, 0, 1);
    else
        fill_normal(p, input, 0, 1);
    for (int t = 0; t < 2; t++)
        if (peaked)
            fill_with(p, taps[t], draw_peaked, NULL);
        else if (frame)
            fill_uniform(p, taps[t], 0, 2 / (double)taps[t]->shape[1]);
        else
            fill_normal(p, taps[t], 0, 1 / sqrt((double)taps[t]->shape[1]));
    fill_normal(p, tensor_named(p, "grad_output"), 0, 1);
}

static void allow(const problem *exact, problem *allowed) {
    const double chain =
        spec_number(exact, "I", 0) + spec_number(exact, "J", 0) + spec_number(exact, "C", 0);
    allow_roundings(allowed, spec_number(exact, "compensated", 0) != 0 ? 6 : chain + 16);
}

#define WIDE_TYPES " types=float32+bfloat16"
#define FRAME "H=1080 W=1920 values=frame"
#define HD "H=720 W=1280 values=frame"
#define CROP "N=8 H=256 W=256 values=frame"
#define CPU_CROP "N=1 H=128 W=128"
#define OTHER_SHAPES                                                                               \
    "N=1/1/1/1/1/1/1/1/16 C=1/3/4/3/3/3/4/4/3 H=720/720/720/720/720/720/719/256/128 "              \
    "W=1280/1280/1280/1280/1280/1280/1279/448/128 I=51/51/51/5/13/31/51/51/51 "                    \
    "J=51/51/51/5/13/31/51/51/51 values=frame"
#define KERNELS(on_geforce)                                                                        \
    .cuda = "wgmma", .geforce = (on_geforce), .turing = "tiled", .opencl = "tiles"

static const tagged_spec specs[] = {
    {"N=2 C=3 H=11 W=36 I=13 J=13", CONFORM | SMOKE},
    {"H=13 W=40 values=frame l2=1e-6"},
    {"H=" SMALL_EDGES " W=9/20/33 C=1/2/3/4/5 I=5/7/13 J=5/13/3/8"},
    {"W=" SMALL_EDGES " H=5/2/9 C=4/3/1 I=13/5 J=5/13/17 margin=0/0/0/3"},
    {"W=" WIDE_EDGES " H=3/6 C=3/4/1 I=5/9 J=9/5/13/31"},
    {"H=47/49/64/65/97/130 W=12/8 C=2/1 I=31/5/13 J=5/13"},
    {"H=1/3/26/5 W=1/3/9/68 C=4/3/1/3"},
    {"H=5/6 W=17/16 C=1/8/3/2/7/4/2/1 I=1/2/31/49/50/52/57/65 J=1/31/2/57/50/52/49/70"},
    {"H=7/8/9/17/41/70/2 W=33/31/64/15/8/16/100 C=1/2/1/5/1 I=25/26/41/42/16/3/55 "
     "J=26/25/17/3/42/41/56"},
    {"H=17 W=36/35 C=1 I=41/41/57/57/40/56 J=41/41/57/57/56/40"},
    {"N=2 H=18 W=44 C=4/3 I=17/31 J=17/31 margin=0/5"},
    {"N=2/1 H=33/70/5 W=65/31 C=3/4/7/2 I=17/34/49 J=1/3/26/27/53/4", CONFORM | FORWARD},
    {"N=130 C=1 H=75 W=1/4 I=42/2 J=2/17 values=signed/mixed" WIDE_TYPES},
    {"H=9 W=16 C=1/2 I=17/51 J=17/51 values=night" WIDE_TYPES},
    {"H=2 W=3 C=2 I=200/3 J=3/200"},
    {"N=0/3 H=4 I=5 J=5"},
    {"H=6 W=18 C=3 values=frame compensated=1 l2=1e-7"},
    {"H=7 W=19 C=5 I=5 J=9 compensated=1 input.nan=0/1 input.inf=1/0"},
    {"H=35 W=37 C=4/1 I=13/30 J=30/13 values=frame compensated=1 l2=1e-7"},
    {"N=2/1 H=19/9 W=40/67/1/36 C=4/3/5 I=51/17/32 J=51/40/16 channels_last=2/1",
     CONFORM | FORWARD},
    {"H=9/9/19 W=40/67/33 C=4/3/5 I=17/5/51 J=21/51/51 channels_last=2", CONFORM | BACKWARD},
    /* So many doubtful results that tensor cores leave their tiles to plain arithmetic. */
    {"N=2 H=35/67 W=70/34 C=5/3 I=17/20 J=19/13 values=mixed/night types=float32"},
    {"N=2 H=70 W=99 C=6/2 I=17 J=18 input.nan=1 channels_last=0/2"},
    {"H=9 W=36 C=2 channels_last=2 vertical.nan=1/0 horizontal.inf=0/1", CONFORM | FORWARD},
    {"H=6/17 W=16/40 C=4/1 values=peaked"},
    {"H=6 W=16 C=3 input.scale=1e-20/255/1e20" WIDE_TYPES},
    {"H=6 W=16 C=1 vertical.scale=1e-15/1e15/1e15 horizontal.scale=1e15/1e-15/1e15" WIDE_TYPES},
    {"H=14 W=40 C=2/4 I=51/5 J=51/5 values=mixed" WIDE_TYPES},
    {"H=30/9 W=40/70 C=2 I=13/51 J=13/51 input.nan=1/1/0/0 input.inf=0/0/1/1"},
    {"H=9 W=24 C=3 I=13/51 J=13/51 vertical.nan=1/1/0/0 horizontal.inf=0/0/1/1"},
    {"N=70000/1/1 C=1/70000/1 H=1 W=1/1/70001 I=5/5/5/1/1/1 J=1/1/5/16/16/16 types=float32"},
    {"N=2 H=6 I=5 J=7 vertical.broadcast=13/0 input.broadcast=0/2"},
    {"H=9 W=24 C=3 I=13/51 J=13/51 grad_output.nan=1", BACKWARD},
    {"H=6 W=16 C=2 grad_output.scale=1e-20/1e15" WIDE_TYPES, BACKWARD},
    {"I=5 J=5 grad_output.broadcast=15", BACKWARD},

    {"N=2 C=2 H=3 W=4 I=3 J=2 margin=0/1", GRADCHECK},
    {"H=50 W=150 I=13 J=13", THREADED | FORWARD},
    {"C=5 H=70 W=150 I=13 J=13", THREADED | BACKWARD},
    {"C=1 H=350 W=1216 I=5 J=5 channels_last=0/2", STREAMED | BACKWARD},
    {"C=3 H=25 W=63 I=13 J=13", LARGE},
    {"C=4 H=2 W=3 I=18 J=18", OCLGRIND | FORWARD},
    {"C=1 H=17 W=33 I=2 J=2", OCLGRIND | FORWARD},
    {"C=5 H=2 W=2 I=2 J=18", OCLGRIND | BACKWARD},
    {"I=3 J=5 Y=10", REFUSED,
     .message = "input has shape [1, 4, 10, 24], expected at least [1, 4, 11, 24]"},
    {"H=1 W=1 I=1 J=1025", REFUSED, .message = "horizontal has 1025 taps; the limit is 1024"},
    {"C=0", REFUSED, .message = "no size of 0 but the batch's"},

    {FRAME, BENCHMARK | FORWARD, .name = "sepconv frame", .on_cpu = "H=256 W=448",
     KERNELS("tiled")},
    {FRAME, BENCHMARK | FORWARD, .name = "sepconv frame", .dtype = AVK_FLOAT16, KERNELS("mma")},
    {FRAME " channels_last=2", BENCHMARK | FORWARD, .name = "sepconv channels last",
     .on_cpu = "H=256 W=448", .cuda = "wgmma_pixels", .geforce = "tiled", .opencl = "tiles"},
    {CROP " grad_input=0", BENCHMARK | BACKWARD, .name = "sepconv crop d(ver,hor)",
     .on_cpu = CPU_CROP, KERNELS("tiled")},
    {CROP, BENCHMARK | BACKWARD, .name = "sepconv crop d(all)", .on_cpu = CPU_CROP,
     KERNELS("tiled")},
    {CROP " channels_last=2", BENCHMARK | BACKWARD, .name = "sepconv channels last d(all)",
     .on_cpu = CPU_CROP, .cuda = "wgmma_pixels", .geforce = "tiled", .opencl = "tiles"},

    {OTHER_SHAPES, SWEEP | FORWARD, .goal = 2},
    {OTHER_SHAPES " grad_input=0", SWEEP | BACKWARD, .goal = 2.5},
    {OTHER_SHAPES, SWEEP | BACKWARD, .goal = 4},
    {"C=8 " HD, SWEEP | FORWARD, .goal = 4},
    {"C=8 " HD " grad_input=0", SWEEP | BACKWARD, .goal = 5},
    {"C=8 " HD, SWEEP | BACKWARD, .goal = 8},
    {HD " cropped=1", SWEEP | FORWARD, .goal = 2},
    {HD " cropped=1", SWEEP | FORWARD, .dtype = AVK_FLOAT16, .goal = 2.2},
    {"N=1/10 H=256 W=448 values=frame", SCALING | FORWARD},
    {0},
};

#define COMMON                                                                                     \
    .defaults = DEFAULTS, .derive = derive, .fill = fill, .allow = allow,                          \
    .fits_matrix_units = true, .newer_kernels = "wgmma mma wgmma_pixels mma_pixels",               \
    .specs = specs

const op_case sepconv_case = {.op = "sepconv", COMMON};
const op_case sepconv_backward_case = {.op = "sepconv_backward", COMMON};
