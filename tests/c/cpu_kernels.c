/* The paths of the CPU's kernels that the conformance cases are too small or too tame to reach. */
#include <float.h>
#include <stdlib.h>

#include "tests/c/support.h"

/* Outputs from 8 MB on are streamed, and wide images are cut into strips. */
Test(cpu, large_outputs_and_wide_images_agree_with_the_reference) {
    static const char *const cases[][2] = {
        {"sepconv_backward", "C=1 H=350 W=1216 I=5 J=5"},
        {"costvol", "C=1 H=163 W=160/161"},
        {"correlation", "C=200/2 H=3/164 W=400/164"},
        {"costvol_backward", "C=9 H=257 W=912 radius=1"},
        {"correlation_backward", "C=200 H=3 W=400"},
        {"alias_free_snake", "C=2 T=1050001"},
        {"alias_free_snake_backward", "C=2 T=1050001"},
        {"balancer_backward", "shape=2000x1050/7x3x100008 channel_dim=1"},
        {"denoise_step", "shape=2100001"},
        {"denoise_step_backward", "shape=2100001"},
        {"softsplat", "C=7/17 H=150/64 W=2008 mode=1"},
        {"adacof_backward", "C=1 H=400 W=600 side=3"},
    };
    setenv("AVK_TEST_TYPE", "float32", 1);
    setenv("AVK_TEST_KERNEL", avk_kernel_name(cpu_context(), avk_op_at(0), 0), 0);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const tally t =
            conform_spec(cpu_context(), case_of(avk_op_named(cases[i][0])), cases[i][1]);
        cr_assert(t.runs && !t.failures, "%s", cases[i][0]);
    }
}

Test(cpu, costvol_slopes_follow_the_difference_of_extreme_values) {
    enum { COUNT = 8 };
    float one[COUNT] = {INFINITY, -INFINITY, INFINITY, FLT_MAX, -FLT_MAX, -INFINITY, 1e-40f, -0.f};
    float two[COUNT] = {INFINITY, -INFINITY, FLT_MAX, INFINITY, -INFINITY, -FLT_MAX, 2e-40f, 0};
    float grad[COUNT] = {1, 1, 1, 1, 1, 1, 1, 1}, by_one[COUNT] = {0}, by_two[COUNT] = {0};
    const float slopes[COUNT] = {-1, -1, 1, -1, 1, -1, -1, 1};
#define ROW(data) avk_host_tensor(data, AVK_FLOAT32, 4, (int64_t[]){1, 1, 1, COUNT})
    const avk_costvol_backward_desc op = {sizeof op, ROW(grad),   ROW(one),
                                          ROW(two),  ROW(by_one), ROW(by_two)};
    avk_call_options options = {.size = sizeof options};
    for (int at = 0; (options.kernel = avk_kernel_name(cpu_context(), avk_op_at(0), at)); at++) {
        assert_ok(avk_costvol_backward(cpu_context(), &op, &options));
        for (int i = 0; i < COUNT; i++)
            cr_assert(by_one[i] == slopes[i] && by_two[i] == -slopes[i], "%s, %d", options.kernel,
                      i);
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
