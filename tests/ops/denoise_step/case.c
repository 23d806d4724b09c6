#include "tests/kit/case.h"

#define DEFAULTS "shape=3x4x300 alpha=0.9 batch_alpha=0"

static void fill(problem *p) {
    FOR_EACH_OPERAND(operand, p->op)
        if (!operand->is_output) fill_normal(p, tensor_in(p->desc, operand), 0, 1);
    fill_uniform(p, tensor_named(p, "batch_alpha"), 0, 1);
}

/* Turns the noise so that its term adds to the latent's. */
static void allow(const problem *exact, problem *allowed) {
    scale_magnitudes(tensor_named(allowed, "latent"), 1);
    scale_magnitudes(tensor_named(allowed, "noise"), spec_number(exact, "alpha", 0) > 1 ? 1 : -1);
    problem_solve(allowed);
    FOR_EACH_OPERAND(operand, allowed->op)
        if (operand->is_output) scale_magnitudes(tensor_in(allowed->desc, operand), 6 * ROUNDOFF);
}

#define LATENT "shape=4x16x21x90x160"
#define CPU_LATENT "shape=1x16x21x90x160"
#define KERNELS .cuda = "rows", .opencl = "quads"

static const tagged_spec specs[] = {
    {"l2=1e-6", CONFORM | SMOKE},
    {"shape=" SMALL_EDGES},
    {"shape=" WIDE_EDGES},
    {"shape=1023/1024/1025/2047/2048/2049/4097/300001"},
    {"shape=/1x1x1/2x3x4x5x6/2x2x2x2x2x2x2x3/0x5/5x0/3x5x1100"},
    {"alpha=0/1e-12/1/0.9999999/2.5"},
    {"shape=5/1x9/3x1027/4x3x2x130/70000x2/2x3x4x5x6/0x4 batch_alpha=1 alpha=0 "
     "batch_alpha.type=float32/same"},
    {"batch_alpha=1 alpha=0 batch_alpha.nan=1/0 batch_alpha.broadcast=0/1"},
    {"in_place=1 shape=3x4x300/5001", FORWARD},
    {"latent.nan=1 noise.inf=1", FORWARD},
    {"noise.broadcast=1/4/7", FORWARD},
    {"grad_output.nan=1", BACKWARD},
    {"grad_output.broadcast=7/2", BACKWARD},

    {"shape=2x3 alpha=0.3/0 batch_alpha=0/1", GRADCHECK},
    {"shape=700001", THREADED},
    {"shape=2100001", STREAMED},
    {"shape=1x10007", LARGE},
    {"shape=1x10007", LARGE_ON_CPU | FORWARD},
    {"shape=3x9", OCLGRIND},
    {"batch_alpha=1", REFUSED, .message = "set only one"},
    {"alpha=-0.5", REFUSED, .message = "alpha is -0.5"},

    {LATENT, BENCHMARK | FORWARD, .name = "denoise", .on_cpu = CPU_LATENT, KERNELS},
    {LATENT, BENCHMARK | FORWARD, .name = "denoise", .dtype = AVK_BFLOAT16, KERNELS},
    {LATENT, BENCHMARK | BACKWARD, .name = "denoise d(all)", .on_cpu = CPU_LATENT, KERNELS},

    {"shape=1x4x64x64/3x15x21x89x159", SWEEP | FORWARD, .goal = 1.03},
    {LATENT " cropped=1", SWEEP | FORWARD, .goal = 1.03},
    {LATENT " cropped=1", SWEEP | FORWARD, .dtype = AVK_FLOAT16, .goal = 1.08},
    {"shape=1x16x21x90x160/10x16x21x90x160", SCALING | FORWARD},
    {0},
};

#define COMMON .defaults = DEFAULTS, .fill = fill, .allow = allow, .specs = specs

const op_case denoise_step_case = {.op = "denoise_step", COMMON};
const op_case denoise_step_backward_case = {.op = "denoise_step_backward", COMMON};
