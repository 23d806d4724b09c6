#include <float.h>

#include "tests/c/support.h"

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
