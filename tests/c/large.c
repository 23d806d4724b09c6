/* Operands of more than 2^31 elements. These need up to 50 GB on a GPU and 14 GB on the CPU, so
 * they run only with AVK_TEST_LARGE=1.
 *
 * One small problem of odd size is repeated along the batch, so an index that wraps lands on other
 * values. The items at each end and around element 2^31 must match the small problem's result. */
#include "tests/c/large.h"

#include <stdlib.h>

void skip_unless_asked(void) {
    if (!getenv("AVK_TEST_LARGE")) cr_skip_test("set AVK_TEST_LARGE=1 to run it");
}

static bool is_batched(const avk_operand *operand) {
    return *operand->shape == '*' || (*operand->shape == 'N' && operand->shape[1]);
}

avk_tensor item_of(avk_tensor t, int64_t n) {
    t.offset += (uint64_t)(n * t.strides[0]) * avk_dtype_size(t.dtype);
    t.shape[0] = 1;
    return t;
}

void repeat_on_device(avk_context *context, avk_tensor small, const avk_tensor *large) {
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

static void run_tagged(avk_context *context, spec_tag tag, int kernels) {
    FOR_EACH_CASE(definition)
        FOR_EACH_SPEC(spec, definition, tag) run_repeated(context, definition, spec->text, kernels);
}

Test(cuda, large_batches) {
    enum { EVERY = 99 };
    skip_unless_asked();
    run_tagged(open_or_skip("cuda"), LARGE_ON_CUDA, EVERY);
}

avk_context *opencl_gpu_or_skip(void) {
    avk_context *context = open_or_skip("opencl");
    avk_device_info info = {.size = sizeof info};
    assert_ok(avk_context_device(context, &info));
    if (!info.is_gpu) cr_skip_test("%s is not a GPU", info.name);
    return context;
}

Test(opencl, large_batches) {
    skip_unless_asked();
    run_tagged(opencl_gpu_or_skip(), LARGE_ON_OPENCL, 1);
}

Test(cpu, large_batches) {
    skip_unless_asked();
    run_tagged(cpu_context(), LARGE_ON_CPU, 1);
}
