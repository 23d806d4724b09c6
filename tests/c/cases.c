/* The ops' lists of specs, held to what the tests that select from them assume. */
#include "tests/c/support.h"

static bool list_has(const op_case *definition, unsigned tags) {
    for (const tagged_spec *spec = definition->specs; spec->text; spec++)
        if (spec->tags & tags) return true;
    return false;
}

#define assert_has(definition, tag)                                                                \
    cr_assert(next_spec(definition, tag, NULL), "%s needs a spec tagged " #tag, (definition)->op)

Test(cases, each_op_has_a_spec_for_each_test) {
    FOR_EACH_CASE(definition) {
        assert_has(definition, CONFORM);
        assert_has(definition, SMOKE);
        assert_has(definition, THREADED);
        assert_has(definition, LARGE_ON_CUDA);
        assert_has(definition, BENCHMARK);
        if (forward_of(definition)) assert_has(definition, GRADCHECK);
        /* Oclgrind is slow, so ops that share kernels share this. */
        cr_assert(list_has(definition, OCLGRIND), "%s needs a spec tagged OCLGRIND",
                  definition->op);
    }
}

/* Some specs run only on a GPU, or only on request. */
Test(cases, every_spec_is_a_valid_problem) {
    FOR_EACH_CASE(definition)
        FOR_EACH_SPEC(spec, definition, ~(unsigned)REFUSED)
            for (int variant = 0; variant < variant_count(spec->text); variant++) {
                problem p;
                cr_assert(problem_outline(&p, definition, spec->text, variant, dtype_of(spec)),
                          "%s: %s", definition->op, spec->text);
                problem_free(&p);
            }
}
