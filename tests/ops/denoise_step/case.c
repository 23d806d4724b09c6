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

#define SPECS                                                                                      \
    "l2=1e-6", "shape=" SMALL_EDGES, "shape=" WIDE_EDGES,                                          \
        "shape=1023/1024/1025/2047/2048/2049/4097/300001",                                         \
        "shape=/1x1x1/2x3x4x5x6/2x2x2x2x2x2x2x3/0x5/5x0/3x5x1100",                                 \
        "alpha=0/1e-12/1/0.9999999/2.5",                                                           \
        "shape=5/1x9/3x1027/4x3x2x130/70000x2/2x3x4x5x6/0x4 batch_alpha=1 alpha=0 "                \
        "batch_alpha.type=float32/same",                                                           \
        "batch_alpha=1 alpha=0 batch_alpha.nan=1/0 batch_alpha.broadcast=0/1"

static const char *const specs[] = {
    SPECS, "in_place=1 shape=3x4x300/5001", "latent.nan=1 noise.inf=1", "noise.broadcast=1/4/7",
    NULL,
};
static const char *const backward_specs[] = {SPECS, "grad_output.nan=1",
                                             "grad_output.broadcast=7/2", NULL};

#define LATENT "shape=4x16x21x90x160"
#define CPU_LATENT "shape=1x16x21x90x160"

static const bench_row rows[] = {
    {"denoise", LATENT, CPU_LATENT, AVK_FLOAT32},
    {"denoise", LATENT, NULL, AVK_BFLOAT16},
    {0},
};
static const bench_row backward_rows[] = {{"denoise d(all)", LATENT, CPU_LATENT, AVK_FLOAT32}, {0}};

const op_case denoise_step_case = {"denoise_step", DEFAULTS,       NULL,        fill,
                                   allow,          .specs = specs, .rows = rows};
const op_case denoise_step_backward_case = {
    "denoise_step_backward", DEFAULTS, NULL, fill, allow, .specs = backward_specs,
    .rows = backward_rows};
