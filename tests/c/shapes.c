/* avk_query_shape gives the shapes that the ops accept. */
#include "tests/c/random_problem.h"
#include "tests/c/support.h"

/* The choices that this output's own shape stands for. */
static void find_choices(const problem *p, int index, int64_t *choices) {
    avk_output_shape shape = {.size = sizeof shape};
    const avk_tensor *output = tensor_in(p->desc, avk_operand_at(p->op, index));
    const avk_choice *choice;
    for (int c = 0; (choice = avk_choice_at(p->op, c)); c++) choices[c] = choice->min;
    assert_ok(avk_query_shape(p->op, NULL, NULL, index, &shape));
    for (int d = 0; d < shape.rank; d++)
        if (shape.from_choice[d] >= 0) choices[shape.from_choice[d]] = output->shape[d];
}

/* A choice that is no size, such as a radius, is searched for. */
static bool some_choice_gives_the_shape(const problem *p, int index) {
    enum { MOST_CHOICES = 8, LARGEST_RADIUS = 64 };
    const avk_tensor *output = tensor_in(p->desc, avk_operand_at(p->op, index));
    int64_t choices[MOST_CHOICES] = {0};
    find_choices(p, index, choices);
    for (int step = 0; step <= LARGEST_RADIUS; step++, choices[0]++) {
        avk_output_shape shape = {.size = sizeof shape};
        assert_ok(avk_query_shape(p->op, p->desc, choices, index, &shape));
        cr_assert_eq(tensor_in(p->desc, avk_operand_at(p->op, shape.like))->dtype, output->dtype);
        if (shape.rank == output->rank &&
            !memcmp(shape.sizes, output->shape, sizeof *shape.sizes * (size_t)shape.rank))
            return true;
    }
    return false;
}

Test(table, the_shape_query_agrees_with_each_ops_problems) {
    FOR_EACH_CASE(definition)
        for (int seed = 0; seed < 8; seed++) {
            problem p;
            cr_assert(problem_outline(&p, definition, random_spec(definition, seed, 40, true).text,
                                      0, AVK_FLOAT32));
            for (int index = 0; avk_operand_at(p.op, index); index++) {
                const avk_operand *operand = avk_operand_at(p.op, index);
                if (operand->is_output && tensor_in(p.desc, operand)->dtype)
                    cr_expect(some_choice_gives_the_shape(&p, index), "%s of %s", operand->name,
                              p.op->name);
            }
            problem_free(&p);
        }
}

Test(table, the_shape_query_refuses_an_input) {
    avk_output_shape shape = {.size = sizeof shape};
    assert_refused(avk_query_shape(avk_op_at(0), NULL, NULL, 0, &shape), AVK_ERROR_ARGUMENT,
                   "output");
}
