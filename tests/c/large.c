/* Operands of more than 2^31 elements. These need up to 50 GB on a GPU and 14 GB on the CPU, so
 * they run only with AVK_TEST_LARGE=1.
 *
 * One small problem of odd size is repeated along the batch, so an index that wraps lands on other
 * values. The items at each end and around element 2^31 must match the small problem's result. */
#include <stdlib.h>

#include "tests/c/support.h"

#define BEYOND_INT32 ((INT64_C(1) << 31) + (1 << 20))

static void skip_unless_asked(void) {
    if (!getenv("AVK_TEST_LARGE")) cr_skip_test("set AVK_TEST_LARGE=1 to run it");
}

static bool is_batched(const avk_operand *operand) {
    return *operand->shape == '*' || (*operand->shape == 'N' && operand->shape[1]);
}

static avk_tensor item_of(avk_tensor t, int64_t n) {
    t.offset += (uint64_t)(n * t.strides[0]) * avk_dtype_size(t.dtype);
    t.shape[0] = 1;
    return t;
}

static void repeat_on_device(avk_context *context, avk_tensor small, const avk_tensor *large) {
    avk_tensor item;
    assert_ok(avk_alloc(context, small.dtype, small.rank, small.shape, &item));
    assert_ok(avk_copy(context, &item, &small, NULL));
    avk_tensor repeated = item;
    if (item.shape[0] != large->shape[0])
        repeated.shape[0] = large->shape[0], repeated.strides[0] = 0;
    assert_ok(avk_copy(context, large, &repeated, NULL));
    assert_ok(avk_wait(context, NULL));
    avk_free(context, &item);
}

static void check_output(avk_context *context, const problem *p, const problem *exact,
                         const void *desc, const avk_operand *operand, int64_t batch,
                         const char *kernel) {
    const avk_tensor *large = tensor_in(desc, operand), *got = tensor_in(p->desc, operand);
    const int64_t middle = (INT64_C(1) << 31) / avk_element_count(got);
    const int64_t items[] = {0, middle % batch, (middle + 1) % batch, 2 * middle % batch,
                             batch - 1};
    for (size_t i = 0; i < sizeof items / sizeof *items; i++) {
        const avk_tensor item = is_batched(operand) ? item_of(*large, items[i]) : *large;
        assert_ok(avk_copy(context, got, &item, NULL));
        for (int64_t c = 0; !is_batched(operand) && c < got->shape[0]; c++)
            set_value(got, c, value_at(got, c) / (double)batch);
        const double error = relative_error(got, tensor_in(exact->desc, operand));
        cr_assert(error < 1e-3, "%s, kernel %s: %s errs by %g in item %lld", p->op->name, kernel,
                  operand->name, error, (long long)items[i]);
    }
}

static void run_repeated(avk_context *context, const op_case *definition, const char *spec,
                         int kernels) {
    problem p;
    const avk_dtype dtype = spec_allows_type(spec, AVK_FLOAT16) ? AVK_FLOAT16 : AVK_FLOAT32;
    cr_assert(problem_make(&p, definition, spec, 0, dtype));
    problem exact = problem_widened(&p);
    problem_solve(&exact);
    const int64_t batch =
        BEYOND_INT32 / avk_element_count(tensor_in(p.desc, avk_operand_at(p.op, 0)));
    void *desc = memcpy(must_alloc(p.op->desc_size), p.desc, p.op->desc_size);
    FOR_EACH_OPERAND(operand, p.op) {
        avk_tensor *t = tensor_in(desc, operand);
        if (!t->dtype) continue;
        if (is_batched(operand)) t->shape[0] = batch;
        assert_ok(avk_alloc(context, t->dtype, t->rank, t->shape, t));
    }
    avk_call_options options = {.size = sizeof options};
    int runs = 0;
    for (int k = 0; runs < kernels && (options.kernel = avk_kernel_name(context, p.op, k)); k++) {
        avk_plan plan = {.size = sizeof plan};
        if (avk_query(context, p.op, desc, &options, &plan) == AVK_ERROR_UNSUPPORTED) continue;
        FOR_EACH_OPERAND(operand, p.op) {
            const avk_tensor *small = tensor_in(p.desc, operand);
            if (operand->is_output) fill_uniform(&p, small, NAN, NAN);
            if (small->dtype && (operand->is_output || !runs))
                repeat_on_device(context, *small, tensor_in(desc, operand));
        }
        assert_ok(avk_run(context, p.op, desc, &options));
        runs++;
        FOR_EACH_OPERAND(operand, p.op)
            if (operand->is_output && tensor_in(desc, operand)->dtype)
                check_output(context, &p, &exact, desc, operand, batch, options.kernel);
    }
    cr_assert_gt(runs, 0);
    FOR_EACH_OPERAND(operand, p.op) avk_free(context, tensor_in(desc, operand));
    free(desc);
    problem_free(&p);
    problem_free(&exact);
}

#define SNAKE "C=3 T=4099 alpha.type=float32 beta.type=float32"
#define DENOISE "shape=1x10007"

static void run_differentiable_ops(avk_context *context, int kernels) {
    static const struct {
        const op_case *forward, *backward;
        const char *spec;
    } cases[] = {
        {&sepconv_case, &sepconv_backward_case, "C=3 H=25 W=63 I=13 J=13"},
        {&costvol_case, &costvol_backward_case, "C=65 H=17 W=31"},
        {&correlation_case, &correlation_backward_case, "C=65 H=17 W=31"},
        {&alias_free_snake_case, &alias_free_snake_backward_case, SNAKE},
        {NULL, &balancer_backward_case, "shape=1x99x72"},
        {NULL, &balancer_backward_case, "shape=1x9x1001 channel_dim=1"},
        {&denoise_step_case, &denoise_step_backward_case, DENOISE},
        {&softsplat_case, &softsplat_backward_case, "C=9 H=33 W=63 mode=3 metric=1"},
        {&adacof_case, &adacof_backward_case, "C=5 H=33 W=63 side=2"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (cases[i].forward) run_repeated(context, cases[i].forward, cases[i].spec, kernels);
        if (cases[i].backward) run_repeated(context, cases[i].backward, cases[i].spec, kernels);
    }
}

Test(cuda, large_batches) {
    enum { EVERY = 99 };
    skip_unless_asked();
    avk_context *context = open_or_skip("cuda");
    run_differentiable_ops(context, EVERY);
    run_repeated(context, &costvol_case, "C=65 H=17 W=32 types=float32", 1); /* for bulk copies */
    run_repeated(context, &distance_transform_case, "H=65 W=127", EVERY);
}

static avk_context *opencl_gpu_or_skip(void) {
    avk_context *context = open_or_skip("opencl");
    avk_device_info info = {.size = sizeof info};
    assert_ok(avk_context_device(context, &info));
    if (!info.is_gpu) cr_skip_test("%s is not a GPU", info.name);
    return context;
}

/* The distance transform's workspace would be one buffer of 32 GB, which drivers refuse. */
Test(opencl, large_batches) {
    skip_unless_asked();
    run_differentiable_ops(opencl_gpu_or_skip(), 1);
}

Test(cpu, large_batches) {
    skip_unless_asked();
    run_repeated(cpu_context(), &alias_free_snake_case, SNAKE, 1);
    run_repeated(cpu_context(), &denoise_step_case, DENOISE, 1);
}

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
