/* Host tensors on a device whose buffers are too small to hold them together. */
#include <stdlib.h>

#include "tests/c/support.h"

#define FRAMES "H=24 W=32 I=13 J=13" /* each operand of an item takes up to 40 KB */

static avk_context *open_with_small_buffers(void) {
    setenv("AVK_OPENCL_MAX_BUFFER", "50000", 1);
    return open_or_skip("opencl");
}

static void assert_right(avk_context *context, const op_case *definition, const char *spec) {
    problem p;
    cr_assert(problem_make(&p, definition, spec, 0, AVK_FLOAT32));
    problem exact = problem_widened(&p);
    problem_solve(&exact);
    assert_ok(avk_run(context, p.op, p.desc, NULL));
    FOR_EACH_OPERAND(operand, p.op)
        if (operand->is_output)
            cr_assert(relative_error(tensor_in(p.desc, operand), tensor_in(exact.desc, operand)) <
                          1e-6,
                      "%s of %s", operand->name, spec);
    problem_free(&p);
    problem_free(&exact);
}

Test(opencl, operands_and_batch_items_get_buffers_of_their_own) {
    avk_context *context = open_with_small_buffers();
    assert_right(context, &sepconv_case, FRAMES);
    assert_right(context, &sepconv_case, FRAMES " N=3");
    assert_right(context, &sepconv_backward_case, FRAMES " N=3");
}

Test(opencl, an_item_that_no_buffer_holds_is_refused_by_name) {
    avk_context *context = open_with_small_buffers();
    problem p;
    cr_assert(problem_make(&p, &sepconv_case, FRAMES " N=2 C=1 J=17", 0, AVK_FLOAT32));
    assert_refused(avk_run(context, p.op, p.desc, NULL), AVK_ERROR_MEMORY,
                   "horizontal: a buffer of 52224 bytes is beyond");
    problem_free(&p);
}
