/* Devices, contexts, and the memory helpers. */
#include <stdlib.h>

#include "tests/c/support.h"

static avk_device_info device_of(const avk_context *context) {
    avk_device_info info = {.size = sizeof info};
    assert_ok(avk_context_device(context, &info));
    return info;
}

static void assert_runs_on(const avk_context *context, const char *name) {
    const avk_device_info info = device_of(context);
    cr_assert_str_eq(info.name, name);
}

Test(context, the_list_names_every_backend_and_explains_absences) {
    avk_device_info info = {.size = sizeof info};
    const int count = avk_device_count();
    int backends = 0;
    for (int i = 0; i < count; i++) {
        assert_ok(avk_device_at(i, &info));
        backends += info.index == 0;
        cr_assert_eq(info.available, !*info.reason, "%s", info.name);
        avk_context *context;
        if (info.available)
            assert_ok(avk_open(info.name, &context));
        else
            assert_refused(avk_open(info.name, &context), AVK_ERROR_NO_DEVICE, info.reason);
        cr_assert_eq(context != NULL, info.available);
        if (context) assert_runs_on(context, info.name);
        avk_close(context);
    }
    cr_assert_eq(backends, 3);
    cr_assert_str_eq(info.name, "cpu");
    assert_refused(avk_device_at(count, &info), AVK_ERROR_ARGUMENT, "index");
    assert_refused(avk_device_at(0, &(avk_device_info){0}), AVK_ERROR_ARGUMENT, "sizeof");
}

Test(context, the_automatic_choice_is_the_first_gpu_or_else_the_cpu) {
    unsetenv("AVK_DEVICE");
    avk_device_info info = {.size = sizeof info};
    for (int i = 0; avk_device_at(i, &info) == AVK_OK && !(info.available && info.is_gpu);) i++;
    avk_context *context;
    assert_ok(avk_open(NULL, &context));
    assert_runs_on(context, info.name);
    avk_close(context);
}

Test(context, the_environment_names_the_default_device) {
    avk_context *context;
    setenv("AVK_DEVICE", "cuda:99", 1);
    assert_refused(avk_open(NULL, &context), AVK_ERROR_NO_DEVICE,
                   "AVK_DEVICE: there is no device cuda:99");
    assert_ok(avk_open("cpu", &context));
    avk_close(context);
    setenv("AVK_DEVICE", "cpu", 1);
    assert_ok(avk_open("", &context));
    assert_runs_on(context, "cpu");
    avk_close(context);
}

Test(context, bad_names_and_options_are_refused) {
    static const char *const names[] = {"gpu", "cuda:", "cuda:-1",         "cuda:1x",
                                        ":0",  "cpu ",  "cuda:99999999999"};
    avk_context *context;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        assert_refused(avk_open(names[i], &context), AVK_ERROR_ARGUMENT, names[i]);
    assert_refused(avk_open("cpu:1", &context), AVK_ERROR_NO_DEVICE, "cpu:1");
    assert_refused(avk_open("cpu", NULL), AVK_ERROR_ARGUMENT, "null");
    assert_refused(
        avk_open_with(&(avk_open_options){sizeof(avk_open_options), "cpu", -1}, &context),
        AVK_ERROR_ARGUMENT, "threads");
    assert_refused(avk_wait(NULL, NULL), AVK_ERROR_ARGUMENT, "null");
}

Test(context, host_tensors_run_where_they_finish_first) {
    avk_context *context;
    assert_ok(avk_open_with(&(avk_open_options){sizeof(avk_open_options), "auto", 2}, &context));
    const op_case *cases[] = {&denoise_step_case, &sepconv_case};
    const char *specs[] = {"", "H=128 W=128"};
    const avk_device_info device = device_of(context);
    for (int i = 0; i < 2; i++) {
        problem p;
        cr_assert(problem_make(&p, cases[i], specs[i], 0, AVK_FLOAT32));
        avk_plan plan = {.size = sizeof plan};
        assert_ok(avk_query(context, p.op, p.desc, NULL, &plan));
        cr_assert_str_eq(plan.device, i ? device.name : "cpu");
        assert_ok(avk_run(context, p.op, p.desc, NULL));
        problem_free(&p);
    }
    avk_close(context);
}

/* A host tensor, to a transposed one on the device, to a dense one there, and back with a gap. */
TEST_ON_EACH_BACKEND(copies_keep_values_through_any_layout) {
    static const int64_t shapes[][3] = {{1, 1, 1},    {2, 3, 5},     {3, 70, 130},
                                        {2, 2100, 3}, {70000, 2, 2}, {0, 3, 2}};
    for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++)
        for (avk_dtype dtype = AVK_FLOAT32; dtype <= AVK_FLOAT64; dtype++) {
            const int64_t *shape = shapes[s], count = shape[0] * shape[1] * shape[2];
            const avk_tensor start =
                avk_host_tensor(must_alloc((size_t)count * 8), dtype, 3, shape);
            avk_tensor end = avk_host_tensor(must_alloc((size_t)count * 16), dtype, 3, shape),
                       turned, dense;
            fill_normal(NULL, &start, 0, 1);
            for (int d = 0; d < 3; d++) end.strides[d] *= 2;
            assert_ok(avk_alloc(context, dtype, 3, shape, &turned));
            assert_ok(avk_alloc(context, dtype, 3, shape, &dense));
            turned.strides[1] = 1;
            turned.strides[2] = shape[1];
            assert_ok(avk_copy(context, &turned, &start, NULL));
            assert_ok(avk_copy(context, &dense, &turned, NULL));
            assert_ok(avk_copy(context, &end, &dense, NULL));
            int64_t wrong = 0;
            for (int64_t i = 0; i < count; i++)
                wrong += value_at(&end, 2 * i) != value_at(&start, i);
            cr_assert_eq(wrong, 0);
            avk_free(context, &turned);
            avk_free(context, &dense);
            cr_assert_null(dense.data);
            free(start.data);
            free(end.data);
        }
}

TEST_ON_EACH_BACKEND(bad_allocations_and_copies_are_refused) {
    avk_tensor t;
    const int64_t huge = INT64_C(1) << 40;
    assert_refused(avk_alloc(context, AVK_FLOAT32, 1, (int64_t[]){-1}, &t), AVK_ERROR_SHAPE,
                   "negative");
    assert_refused(avk_alloc(context, AVK_FLOAT32, 2, (int64_t[]){huge, huge}, &t), AVK_ERROR_SHAPE,
                   "too large");
    assert_refused(avk_alloc(context, AVK_FLOAT32, 9, NULL, &t), AVK_ERROR_SHAPE, "rank");
    assert_refused(avk_alloc(context, AVK_ABSENT, 0, NULL, &t), AVK_ERROR_TYPE, "type");
    assert_refused(avk_alloc(context, AVK_FLOAT32, 2, (int64_t[]){huge, 1024}, &t),
                   AVK_ERROR_MEMORY, "bytes");
    assert_ok(avk_alloc(context, AVK_FLOAT32, 1, (int64_t[]){4}, &t));
    float values[5] = {0};
    const avk_tensor longer = avk_host_tensor(values, AVK_FLOAT32, 1, (int64_t[]){5});
    const avk_tensor narrower = avk_host_tensor(values, AVK_FLOAT16, 1, t.shape);
    assert_refused(avk_copy(context, &t, &longer, NULL), AVK_ERROR_SHAPE, "[4], expected [5]");
    assert_refused(avk_copy(context, &t, &narrower, NULL), AVK_ERROR_TYPE, "float16");
    assert_refused(avk_copy(context, &t, NULL, NULL), AVK_ERROR_ARGUMENT, "source");
    avk_free(context, &t);
}
