#include "tests/c/large.h"
#include "tests/c/routing.h"

/* One periodic row. Its last period ends as a row of two periods does. */
static void run_long_row(avk_context *context) {
    enum { PERIOD = 4099 };
    problem p;
    cr_assert(problem_make(&p, &alias_free_snake_case, "C=1 T=8198", 0, AVK_FLOAT16));
    avk_alias_free_snake_desc op = *(avk_alias_free_snake_desc *)p.desc;
    memcpy((uint16_t *)op.input.data + PERIOD, op.input.data, PERIOD * sizeof(uint16_t));
    problem exact = problem_widened(&p);
    problem_solve(&exact);

    const int64_t periods = BEYOND_INT32 / PERIOD, one_period[] = {1, PERIOD};
    avk_tensor rows[2];
    for (int i = 0; i < 2; i++)
        assert_ok(avk_alloc(context, AVK_FLOAT16, 2, (int64_t[]){periods, PERIOD}, &rows[i]));
    const avk_tensor period = avk_host_tensor(op.input.data, AVK_FLOAT16, 2, one_period);
    repeat_on_device(context, period, &rows[0]);
    for (int i = 0; i < 2; i++) {
        avk_tensor *t = i ? &op.output : &op.input;
        t->data = rows[i].data, t->memory = rows[i].memory, t->device = rows[i].device;
        t->shape[2] = periods * PERIOD;
    }
    assert_ok(avk_alias_free_snake(context, &op, NULL));
    const avk_tensor last = item_of(rows[1], periods - 1);
    assert_ok(avk_copy(context, &period, &last, NULL));
    const avk_tensor want = avk_host_tensor((double *)tensor_named(&exact, "output")->data + PERIOD,
                                            AVK_FLOAT64, 2, one_period);
    cr_assert_lt(relative_error(&period, &want), 1e-3);
    for (int i = 0; i < 2; i++) avk_free(context, &rows[i]);
    problem_free(&p);
    problem_free(&exact);
}

Test(cuda, large_row) {
    skip_unless_asked();
    run_long_row(open_or_skip("cuda"));
}

Test(opencl, large_row) {
    skip_unless_asked();
    run_long_row(opencl_gpu_or_skip());
}

Test(cpu, large_row) {
    skip_unless_asked();
    run_long_row(cpu_context());
}

Test(opencl, many_short_rows_get_no_tiles) {
    avk_context *context = open_or_skip("opencl");
    const tagged_spec many = {.text = "C=100000 T=8"}, few = {.text = "C=8 T=8"};
    const op_case *const cases[] = {&alias_free_snake_case, &alias_free_snake_backward_case};
    for (int i = 0; i < 2; i++) {
        cr_expect_str_eq(plan_for(context, cases[i], &many).kernel, "general");
        cr_expect_str_eq(plan_for(context, cases[i], &few).kernel, "tiles");
    }
}
