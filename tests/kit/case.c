#include "tests/kit/case.h"

#include <string.h>

const op_case *case_of(const avk_op *op) {
#define CASE_ADDRESS(name) &name##_case,
    static const op_case *const cases[] = {AVK_FOR_EACH_OP(CASE_ADDRESS)};
    for (int id = 0; op && id < AVK_OP_COUNT; id++)
        if (!strcmp(cases[id]->op, op->name)) return cases[id];
    return NULL;
}

void allow_roundings(problem *allowed, double roundings) {
    FOR_EACH_OPERAND(operand, allowed->op)
        if (!operand->is_output) scale_magnitudes(tensor_in(allowed->desc, operand), 1);
    problem_solve(allowed);
    FOR_EACH_OPERAND(operand, allowed->op)
        if (operand->is_output)
            scale_magnitudes(tensor_in(allowed->desc, operand), roundings * ROUNDOFF);
}
