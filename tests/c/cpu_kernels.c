/* The paths of the CPU's kernels that the conformance cases are too small or too tame to reach. */
#include <stdlib.h>

#include "tests/c/support.h"

/* Outputs from 8 MB on are streamed, and wide images are cut into strips. */
Test(cpu, large_outputs_and_wide_images_agree_with_the_reference) {
    setenv("AVK_TEST_TYPE", "float32", 1);
    setenv("AVK_TEST_KERNEL", avk_kernel_name(cpu_context(), avk_op_at(0), 0), 0);
    FOR_EACH_CASE(definition)
        FOR_EACH_SPEC(spec, definition, STREAMED) {
            const tally t = conform_spec(cpu_context(), definition, spec->text);
            cr_assert(t.runs && !t.failures, "%s: %s", definition->op, spec->text);
        }
}

Test(cpu, large_copies_keep_every_element) {
    const int64_t shape[] = {3, 700, 500}, count = shape[0] * shape[1] * shape[2];
    float *from = must_alloc((size_t)count * 4), *to = must_alloc((size_t)count * 4);
    for (int64_t i = 0; i < count; i++) from[i] = (float)i;
    const avk_tensor target = avk_host_tensor(to, AVK_FLOAT32, 3, shape);
    static const int64_t layouts[][3] = {{350000, 500, 1}, {1, 1500, 3}, {1, 3, 2100}, {0, 1, 0}};
    for (int layout = 0; layout < 4; layout++) {
        const int64_t *strides = layouts[layout];
        avk_tensor source = avk_host_tensor(from, AVK_FLOAT32, 3, shape);
        memcpy(source.strides, strides, sizeof *layouts);
        assert_ok(avk_copy(cpu_context(), &target, &source, NULL));
        int64_t wrong = 0;
        for (int64_t i = 0; i < count; i++)
            wrong +=
                to[i] !=
                from[i / 350000 * strides[0] + i / 500 % 700 * strides[1] + i % 500 * strides[2]];
        cr_assert_eq(wrong, 0, "layout %d", layout);
    }
    free(from);
    free(to);
}
