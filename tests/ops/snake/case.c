#include "tests/kit/case.h"

#define DEFAULTS "N=1 C=3 T=300 bias=0"

static void fill(problem *p) {
    const bool linear = spec_number(p, "linear_scale", 0) != 0;
    FOR_EACH_OPERAND(operand, p->op) {
        const avk_tensor *t = tensor_in(p->desc, operand);
        if (operand->is_output || !t->dtype) continue;
        fill_normal(p, t, 0, t->rank == 1 ? 0.4 : 1);
        for (int64_t c = 0; linear && t->rank == 1 && c < t->shape[0]; c++)
            set_value(t, c, exp(value_at(t, c)) * (c % 3 == 1 ? -1 : 1));
    }
}

static double magnitude(const problem *p, const char *name, int64_t index) {
    const avk_tensor *t = tensor_named(p, name);
    return t->dtype ? fabs(value_at(t, index)) : 0;
}

static void allow_at(const problem *allowed, const char *name, int64_t index, double roundings) {
    if (tensor_named(allowed, name)->dtype)
        set_value(tensor_named(allowed, name), index, roundings * ROUNDOFF);
}

/* The phase errs by 8 a u roundings, and the sine by 8 more. A sum rounds each term 80 times. */
static void allow(const problem *exact, problem *allowed) {
    const avk_tensor *x = tensor_named(exact, "input"), *alpha = tensor_named(exact, "alpha"),
                     *beta = tensor_named(exact, "beta");
    const bool linear = spec_number(exact, "linear_scale", 0) != 0;
    for (int64_t c = 0; c < x->shape[1]; c++) {
        const double stored[] = {value_at(alpha, c), value_at(beta->dtype ? beta : alpha, c)};
        const double a = linear ? fabs(stored[0]) : exp(stored[0]),
                     b = linear ? fabs(stored[1]) : exp(stored[1]);
        double by_a = 0, by_b = 0, by_bias = 0;
        for (int64_t k = 0; k < x->shape[0] * x->shape[2]; k++) {
            const int64_t i = (k / x->shape[2] * x->shape[1] + c) * x->shape[2] + k % x->shape[2];
            const double u = fabs(value_at(x, i)) + magnitude(exact, "bias", c),
                         g = magnitude(exact, "grad_output", i);
            const double sine = fmin(1, a * u),
                         square_error = 2 * sine * (8 * a * u + 8) + 12 * sine * sine,
                         slope_error = 16 * a * u + 48;
            allow_at(allowed, "output", i, 3 * u + square_error / b);
            allow_at(allowed, "grad_input", i, g * (2 + slope_error * a / b));
            by_a += g * u * (slope_error + 80) / b * (linear ? 1 : a);
            by_b += g * (square_error + 80 * sine * sine) / b / (linear ? b : 1);
            by_bias += g * (80 + (slope_error + 80) * a / b);
        }
        allow_at(allowed, "grad_alpha", c, beta->dtype ? by_a : by_a + by_b);
        allow_at(allowed, "grad_beta", c, by_b);
        allow_at(allowed, "grad_bias", c, by_bias);
    }
}

#define KERNELS .cuda = "packs", .opencl = "general"

static const tagged_spec specs[] = {
    {"N=2 T=1104 bias=1", CONFORM | SMOKE},
    {"C=8 T=6000 l2=1e-6"},
    {"T=" SMALL_EDGES " N=1/2/3 C=1/3/8/17/40 bias=0/1"},
    {"T=127/128/129/1023/1024/1025/2049/4096/4097/8193 C=2/1/5 N=1/3"},
    {"T=2/7/16/21/63/64/65 N=2/1 C=19/16/35 bias=1/0 beta=1/1/0 linear_scale=0/1"},
    {"T=7 C=20 bias=1 input.nan=1/0/0 alpha.nan=0/1/0 bias.nan=0/0/1"},
    {"N=0"},
    {"beta=0/0/1/1 linear_scale=0/1/1/0 bias=1"},
    {"alpha.type=float32 beta.type=float32/same bias=1 bias.type=same/float32"},
    {"input.scale=1e-4/30/3000"},
    {"input.scale=1e6/1e12/1e-7/1e-20 types=float32+bfloat16"},
    {"linear_scale=1 beta=0 alpha.scale=1e-3/40"},
    {"T=300/7 input.nan=1/0 input.inf=0/1"},
    {"bias=1 alpha.nan=1/0/0 beta.nan=0/1/0 bias.nan=0/0/1"},
    {"N=2 input.broadcast=1/4 alpha.broadcast=1/0"},
    {"N=1/70000/1 C=70000/1/1 T=2/2/70001 types=float32"},
    {"in_place=1 T=300/301/9 C=3/3/21", FORWARD},
    {"grad_output.nan=1/0 grad_output.broadcast=0/7", BACKWARD},

    {"N=2 C=2 T=5 bias=1 beta=1/0 linear_scale=0/0/1/1", GRADCHECK},
    {"C=2/9001 T=200001/9", THREADED},
    {"C=2 T=1050000", STREAMED},
    {"C=3 T=4099 alpha.type=float32 beta.type=float32", LARGE},
    {"C=2 T=132/7", OCLGRIND},

    {"C=96 T=440832", BENCHMARK | FORWARD, .name = "plain snake", KERNELS},
    {"C=96 T=440832", BENCHMARK | FORWARD, .name = "plain snake", .dtype = AVK_BFLOAT16, KERNELS},
    {"N=8 C=96 T=60032", BENCHMARK | BACKWARD, .name = "plain snake d(all)", .on_cpu = "N=1",
     KERNELS},
    {0},
};

#define COMMON .defaults = DEFAULTS, .fill = fill, .allow = allow, .specs = specs

const op_case snake_case = {.op = "snake", COMMON};
const op_case snake_backward_case = {.op = "snake_backward", COMMON};
