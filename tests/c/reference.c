/* The reference kernels, held to the PyTorch definitions and to finite differences. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/c/support.h"

static void read_values(const avk_tensor *t, const char *text) {
    char *end = (char *)text;
    for (int64_t i = 0; i < avk_element_count(t); i++, text = end) {
        set_value(t, i, strtod(text, &end));
        cr_assert_neq(end, text, "too few values");
    }
    cr_assert_eq(*end, '\n', "too many values");
}

static void check_golden(problem *p, const problem *golden) {
    problem_solve(p);
    FOR_EACH_OPERAND(operand, p->op) {
        const avk_tensor *got = tensor_in(p->desc, operand),
                         *want = tensor_in(golden->desc, operand);
        for (int64_t i = 0; operand->is_output && i < avk_element_count(got); i++)
            cr_assert(fabs(value_at(got, i) - value_at(want, i)) <=
                          1e-11 * (1 + fabs(value_at(want, i))),
                      "%s, %s: %s[%d] is %.15g, expected %.15g", p->op->name, p->spec,
                      operand->name, (int)i, value_at(got, i), value_at(want, i));
    }
}

Test(reference, matches_the_golden_cases) {
    static char line[1 << 16];
    FILE *file = fopen(TESTS_DIR "/golden/cases.txt", "r");
    cr_assert_not_null(file);
    bool seen[AVK_OP_COUNT] = {false};
    while (fgets(line, sizeof line, file)) {
        const avk_op *op = avk_op_named(strtok(line, " "));
        problem golden;
        cr_assert(problem_make(&golden, case_of(op), strtok(NULL, "\n"), 0, AVK_FLOAT64));
        while (fgets(line, sizeof line, file) && *line != '\n') {
            const char *name = strtok(line, " ");
            read_values(tensor_named(&golden, name), name + strlen(name) + 1);
        }
        problem p = problem_widened(&golden);
        check_golden(&p, &golden);
        for (int id = 0; id < AVK_OP_COUNT; id++) seen[id] |= op == avk_op_at(id);
        problem_free(&p);
        problem_free(&golden);
    }
    fclose(file);
    for (int id = 0; id < AVK_OP_COUNT; id++)
        cr_assert(seen[id], "%s has no golden case", avk_op_at(id)->name);
}

/* The sum of output times grad_output, whose gradients the backward computes. */
static double loss(problem *forward, const avk_tensor *grad) {
    problem_solve(forward);
    double sum = 0;
    for (int64_t i = 0; i < avk_element_count(grad); i++)
        sum += value_at(tensor_named(forward, "output"), i) * value_at(grad, i);
    return sum;
}

static void check_differences(const op_case *forward_case, const op_case *backward_case,
                              const char *spec, int variant) {
    const double step = 1e-6;
    problem forward, backward;
    cr_assert(problem_make(&forward, forward_case, spec, variant, AVK_FLOAT64));
    cr_assert(problem_make(&backward, backward_case, spec, variant, AVK_FLOAT64));
    FOR_EACH_OPERAND(operand, forward.op)
        if (!operand->is_output)
            convert_values(tensor_named(&backward, operand->name),
                           tensor_in(forward.desc, operand));
    problem_solve(&backward);
    const avk_tensor *grad = tensor_named(&backward, "grad_output");
    FOR_EACH_OPERAND(operand, backward.op) {
        const avk_tensor *gradient = tensor_in(backward.desc, operand);
        if (!operand->is_output) continue;
        double *input = tensor_named(&forward, operand->name + strlen("grad_"))->data;
        for (int64_t i = 0; i < avk_element_count(gradient); i++) {
            const double middle = input[i];
            input[i] = middle + step;
            const double above = loss(&forward, grad);
            input[i] = middle - step;
            const double slope = (above - loss(&forward, grad)) / (2 * step);
            input[i] = middle;
            cr_assert(fabs(slope - value_at(gradient, i)) <= 1e-6 * (1 + fabs(slope)),
                      "%s: %s[%d] is %.9g, but the slope is %.9g", forward.spec, operand->name,
                      (int)i, value_at(gradient, i), slope);
        }
    }
    problem_free(&forward);
    problem_free(&backward);
}

#define DIFFERENCES(op, spec)                                                                      \
    Test(reference, op##_gradients_match_finite_differences) {                                     \
        for (int variant = 0; variant < variant_count(spec); variant++)                            \
            check_differences(&op##_case, &op##_backward_case, spec, variant);                     \
    }

DIFFERENCES(sepconv, "N=2 C=2 H=3 W=4 I=3 J=2 margin=0/1")
DIFFERENCES(costvol, "C=2 H=4 W=5 radius=1/4")
DIFFERENCES(correlation, "C=2 H=4 W=5 radius=1/4")
DIFFERENCES(alias_free_snake, "N=2 C=2 T=1/3/13/20 beta=1/0 linear_scale=0/0/1/1")
DIFFERENCES(denoise_step, "shape=2x3 alpha=0.3/0 batch_alpha=0/1")
DIFFERENCES(softsplat, "C=2 H=4 W=5 reach=1 mode=0/1/2/3 metric=0/0/1/1 eps=0/1/2")
DIFFERENCES(adacof, "C=2 H=3 W=3 side=2 dilation=1/2")
