/* The reference kernels, held to the PyTorch definitions and to finite differences. */
#include <glob.h>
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

static void check_golden_file(const char *path, bool *seen) {
    static char line[1 << 16];
    FILE *file = fopen(path, "r");
    cr_assert_not_null(file);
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
}

Test(reference, matches_the_golden_cases) {
    glob_t found;
    cr_assert_eq(glob(TESTS_DIR "/ops/*/golden.txt", 0, NULL, &found), 0);
    bool seen[AVK_OP_COUNT] = {false};
    for (size_t i = 0; i < found.gl_pathc; i++) check_golden_file(found.gl_pathv[i], seen);
    globfree(&found);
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

Test(reference, gradients_match_finite_differences) {
    FOR_EACH_CASE(backward) {
        if (!forward_of(backward)) continue;
        FOR_EACH_SPEC(spec, backward, GRADCHECK)
            for (int variant = 0; variant < variant_count(spec->text); variant++)
                check_differences(forward_of(backward), backward, spec->text, variant);
    }
}
