/* The OpenCL backend on missing, small and failing drivers. Each test is a process of its own,
 * which loads a stand-in under the loader's name before the library looks for that. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for dladdr */
#include <avkern/opencl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/c/support.h"
#include "tests/opencl/functions.h"
#include "tests/opencl/mock_loader.h"

static void *load_stand_in(const char *kind) {
    Dl_info library;
    cr_assert(dladdr(avk_version(), &library));
    char path[4096];
    snprintf(path, sizeof path, "%.*s/%s/" AVK_CL_LOADER,
             (int)(strrchr(library.dli_fname, '/') - library.dli_fname), library.dli_fname, kind);
    void *loader = dlopen(path, RTLD_NOW);
    cr_assert(loader, "%s", dlerror());
    return loader;
}

static mock_settings *load_mock(void) {
    mock_settings *mock = dlsym(load_stand_in("mock"), "mock");
    if (!mock->has_loader) cr_skip_test("the mock found no loader to pass its calls to");
    return mock;
}

/* The last entry of the device list that is OpenCL's. */
static avk_device_info last_entry(void) {
    avk_device_info info = {.size = sizeof info}, found = {0};
    for (int i = 0; i < avk_device_count(); i++) {
        assert_ok(avk_device_at(i, &info));
        if (info.memory == AVK_MEMORY_OPENCL) found = info;
    }
    return found;
}

static problem make(const op_case *definition, const char *spec) {
    problem p;
    cr_assert(problem_make(&p, definition, spec, 0, AVK_FLOAT32));
    return p;
}

/* Runs a problem on host tensors, and checks the result of a call that succeeds. */
static avk_status run(avk_context *context, const op_case *definition, const char *spec) {
    problem p = make(definition, spec), exact = problem_widened(&p);
    problem_solve(&exact);
    const avk_status status = avk_run(context, p.op, p.desc, NULL);
    FOR_EACH_OPERAND(operand, p.op)
        if (status == AVK_OK && operand->is_output)
            cr_assert_lt(relative_error(tensor_in(p.desc, operand), tensor_in(exact.desc, operand)),
                         1e-5);
    problem_free(&p);
    problem_free(&exact);
    return status;
}

static void assert_absent(const char *reason) {
    const avk_device_info info = last_entry();
    cr_assert(!info.available && strstr(info.reason, reason), "%s", info.reason);
    avk_context *context;
    assert_refused(avk_open("opencl", &context), AVK_ERROR_NO_DEVICE, reason);
    assert_ok(avk_open("auto", &context));
    assert_ok(run(context, &denoise_step_case, ""));
    avk_close(context);
}

Test(opencl, a_useless_loader_leaves_the_other_devices) {
    load_stand_in("empty");
    assert_absent("lacks cl");
    avk_context *context;
    const avk_opencl_handles handles = {.size = sizeof handles, .queue = &context};
    assert_refused(avk_open_opencl(&handles, &context), AVK_ERROR_NO_DEVICE, "lacks cl");
}

Test(opencl, no_platform_leaves_the_other_devices) {
    load_mock()->no_platforms = true;
    assert_absent("no OpenCL platform");
}

Test(opencl, a_device_before_version_1_2_is_unavailable) {
    load_mock()->version = "OpenCL C 1.1 ";
    if (!strcmp(last_entry().name, "opencl")) cr_skip_test("%s", last_entry().reason);
    assert_absent("OpenCL C 1.2");
}

Test(opencl, a_broken_platform_leaves_the_others) {
    load_mock()->broken_platform = true;
    avk_context *context = open_or_skip("opencl:0"), *none;
    assert_ok(run(context, &denoise_step_case, ""));
    assert_refused(avk_open(last_entry().name, &none), AVK_ERROR_NO_DEVICE,
                   "\"Broken\" fails to list its devices: CL_OUT_OF_RESOURCES");
}

Test(opencl, a_failed_build_returns_the_log_and_is_tried_again) {
    mock_settings *mock = load_mock();
    avk_context *context = open_or_skip("opencl");
    mock->bad_source = true;
    assert_refused(avk_prepare(context, avk_op_named("costvol"), AVK_FLOAT32), AVK_ERROR_DEVICE,
                   "an_undeclared_name");
    assert_refused(run(context, &costvol_case, ""), AVK_ERROR_DEVICE, "an_undeclared_name");
    mock->bad_source = false;
    assert_ok(run(context, &costvol_case, ""));
}

Test(opencl, nothing_is_built_after_prepare_or_for_a_shape) {
    mock_settings *mock = load_mock();
    avk_context *context = open_or_skip("opencl");
    cr_assert_eq(mock->builds, 0);
    for (int id = 0; id < AVK_OP_COUNT; id++) {
        const op_case *definition = case_of(avk_op_at(id));
        assert_ok(avk_prepare(context, avk_op_at(id), AVK_FLOAT32));
        const int builds = mock->builds;
        FOR_EACH_SPEC(spec, definition, CONFORM) {
            problem p = make(definition, spec->text);
            if (avk_element_count(tensor_in(p.desc, avk_operand_at(p.op, 0))) < 20000)
                assert_ok(avk_run(context, p.op, p.desc, NULL));
            problem_free(&p);
        }
        cr_assert_eq(mock->builds, builds, "%s", definition->op);
    }
}

Test(opencl, a_buffer_beyond_the_limit_is_an_error) {
    load_mock()->buffer_limit = 4096;
    avk_context *context = open_or_skip("opencl");
    avk_tensor tensor;
    assert_refused(avk_alloc(context, AVK_FLOAT32, 1, (int64_t[]){1025}, &tensor), AVK_ERROR_MEMORY,
                   "4100 bytes is beyond opencl:");
    assert_refused(run(context, &denoise_step_case, "shape=2000"), AVK_ERROR_MEMORY,
                   "allocation limit of 4096");
    assert_ok(run(context, &denoise_step_case, "shape=200"));
}

Test(opencl, scratch_memory_is_reused) {
    mock_settings *mock = load_mock();
    avk_context *context = open_or_skip("opencl");
    assert_ok(run(context, &denoise_step_case, "shape=2000"));
    assert_ok(run(context, &denoise_step_case, "shape=200"));
    assert_ok(run(context, &denoise_step_case, "shape=2000"));
    cr_assert_eq(mock->buffers, 1);
}

static void assert_runs_general(const mock_settings *mock, size_t group) {
    avk_context *context = open_or_skip("opencl");
    problem p = make(&costvol_case, "");
    avk_plan plan = {.size = sizeof plan};
    assert_ok(avk_query(context, p.op, p.desc, NULL, &plan));
    cr_assert_str_eq(plan.kernel, "general");
    assert_ok(run(context, &costvol_case, ""));
    cr_assert_eq(mock->largest_group, group);
    problem_free(&p);
}

Test(opencl, a_built_kernel_limits_its_group) {
    mock_settings *mock = load_mock();
    mock->kernel_group = 12;
    assert_runs_general(mock, 8);
}

Test(opencl, the_environment_caps_the_group) {
    setenv("AVK_OPENCL_MAX_GROUP", "8", 1);
    assert_runs_general(load_mock(), 8);
    avk_context *context;
    setenv("AVK_OPENCL_MAX_GROUP", "0", 1);
    assert_refused(avk_open("opencl", &context), AVK_ERROR_ARGUMENT,
                   "AVK_OPENCL_MAX_GROUP is \"0\"");
}

Test(opencl, the_environment_caps_local_memory) {
    setenv("AVK_OPENCL_MAX_LOCAL", "256", 1);
    assert_runs_general(load_mock(), 8);
}

static bool holds_in_a_child(bool (*condition)(avk_context *), avk_context *context) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!condition(context));
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
}

static bool is_lost_to_fork(avk_context *context) {
    const bool refused = avk_wait(context, NULL) == AVK_ERROR_DEVICE &&
                         strstr(avk_last_error(), "fork") && !last_entry().available;
    avk_close(context);
    return refused;
}

Test(opencl, a_forked_child_gets_an_error_and_no_hang) {
    avk_context *context = open_or_skip("opencl");
    assert_ok(run(context, &denoise_step_case, ""));
    cr_assert(holds_in_a_child(is_lost_to_fork, context));
}

static bool opens(avk_context *context) {
    return avk_open("opencl", &context) == AVK_OK;
}

static bool opens_and_loses_to_a_fork(avk_context *context) {
    return avk_open("opencl", &context) == AVK_OK && holds_in_a_child(is_lost_to_fork, context);
}

Test(opencl, a_child_that_is_first_to_use_it_may_but_its_own_child_may_not) {
    if (!holds_in_a_child(opens, NULL)) open_or_skip("opencl");
    cr_assert(holds_in_a_child(opens_and_loses_to_a_fork, NULL));
}

/* Opens, on the handles of `host` if there is one, and uses every slot of the backend. */
static avk_status exercise(const avk_context *host, avk_context **context) {
    avk_opencl_handles handles = {.size = sizeof handles};
    if (host) assert_ok(avk_context_opencl(host, &handles));
    if (!*context) AVK_TRY(host ? avk_open_opencl(&handles, context) : avk_open("opencl", context));
    if (host) return AVK_OK;
    AVK_TRY(run(*context, &denoise_step_case, "shape=64"));
    avk_tensor pair[2] = {{0}};
    avk_status status = AVK_OK;
    for (int i = 0; i < 2 && status == AVK_OK; i++)
        status = avk_alloc(*context, AVK_FLOAT32, 1, (int64_t[]){8}, &pair[i]);
    if (status == AVK_OK) status = avk_copy(*context, &pair[1], &pair[0], NULL);
    for (int i = 0; i < 2; i++) avk_free(*context, &pair[i]);
    return status;
}

static int fail_each_call(mock_settings *mock, const avk_context *host) {
    const int references = mock->references;
    for (int call = 1;; call++) {
        avk_context *context = NULL;
        mock->failed = NULL;
        mock->failing_call = call;
        const avk_status status = exercise(host, &context);
        mock->failing_call = 0;
        if (!mock->failed) {
            assert_ok(status);
        } else if (status == AVK_OK) { /* this only decides whether scratch memory is kept */
            cr_assert_str_eq(mock->failed, "clGetMemObjectInfo");
        } else {
            cr_assert(status == AVK_ERROR_DEVICE || status == AVK_ERROR_MEMORY, "%s", mock->failed);
            cr_assert(strstr(avk_last_error(), "failed: CL_OUT_OF_"), "%s", avk_last_error());
            assert_ok(exercise(host, &context));
        }
        avk_close(context);
        cr_assert_eq(mock->references, references, "a failure of %s leaks", mock->failed);
        if (!mock->failed) return call - 1;
    }
}

Test(opencl, each_opencl_call_may_fail) {
    mock_settings *mock = load_mock();
    const avk_context *host = open_or_skip("opencl");
    cr_assert_gt(fail_each_call(mock, NULL), 40);
    cr_assert_gt(fail_each_call(mock, host), 8);
}
