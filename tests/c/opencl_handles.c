/* A caller's own OpenCL context, queues and buffers. */
#include <avkern/opencl.h>

#include "tests/c/support.h"
#include "tests/opencl/functions.h"

enum { COUNT = 100, BYTES = COUNT * sizeof(float) };

/* A new context and queue, on the device that the library would take. */
static avk_opencl_handles own_handles(void) {
    avk_opencl_handles handles = {.size = sizeof handles};
    assert_ok(avk_context_opencl(open_or_skip("opencl"), &handles));
    cl_device_id device = handles.device;
    handles.context = CL(CreateContext)(NULL, 1, &device, NULL, NULL, NULL);
    handles.queue = CL(CreateCommandQueue)(handles.context, device, 0, NULL);
    cr_assert(handles.context && handles.queue);
    return handles;
}

static avk_context *adopt(avk_opencl_handles handles) {
    static avk_context *context;
    handles.size = sizeof handles;
    assert_ok(avk_open_opencl(&handles, &context));
    return context;
}

/* With alpha = 1/4 the step is 2 latent - 3/2 noise. The buffer holds those and the output. */
static avk_denoise_step_desc step_in(cl_context context) {
    float values[3][COUNT] = {{0}};
    for (int i = 0; i < COUNT; i++) values[0][i] = (float)i, values[1][i] = 2;
    cl_mem buffer = CL(CreateBuffer)(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    const int64_t shape[] = {COUNT};
    return (avk_denoise_step_desc){.size = sizeof(avk_denoise_step_desc),
                                   .latent = avk_opencl_tensor(buffer, 0, AVK_FLOAT32, 1, shape),
                                   .noise = avk_opencl_tensor(buffer, BYTES, AVK_FLOAT32, 1, shape),
                                   .output =
                                       avk_opencl_tensor(buffer, 2 * BYTES, AVK_FLOAT32, 1, shape),
                                   .alpha = 0.25};
}

static void assert_output(cl_command_queue queue, const avk_denoise_step_desc *op, float offset) {
    float got[COUNT];
    cr_assert(!CL(EnqueueReadBuffer)(queue, op->output.data, CL_TRUE, op->output.offset, BYTES, got,
                                     0, NULL, NULL));
    for (int i = 0; i < COUNT; i++) cr_assert_float_eq(got[i], 2 * i + offset, 1e-4);
}

Test(opencl, runs_on_the_callers_queue_and_buffers) {
    const avk_opencl_handles own = own_handles();
    avk_context *context = adopt((avk_opencl_handles){.queue = own.queue});
    avk_opencl_handles seen = {.size = sizeof seen};
    assert_ok(avk_context_opencl(context, &seen));
    cr_assert_arr_eq(&seen, &own, sizeof own);
    avk_device_info info = {.size = sizeof info};
    assert_ok(avk_context_device(context, &info));
    cr_assert(!strncmp(info.name, "opencl:", 7) && info.available);

    const avk_denoise_step_desc op = step_in(own.context);
    assert_ok(avk_denoise_step(context, &op, NULL));
    avk_close(context);
    assert_output(own.queue, &op, -3);
}

Test(opencl, keeps_the_handles_that_the_caller_releases) {
    const avk_opencl_handles own = own_handles();
    avk_context *context = adopt(own);
    CL(ReleaseCommandQueue)(own.queue);
    CL(ReleaseContext)(own.context);
    const avk_denoise_step_desc op = step_in(own.context);
    assert_ok(avk_denoise_step(context, &op, NULL));
    assert_output(own.queue, &op, -3);
}

Test(opencl, a_call_on_a_stream_follows_its_work_and_does_not_wait) {
    const avk_opencl_handles own = own_handles();
    avk_context *context = adopt((avk_opencl_handles){.context = own.context});
    const avk_denoise_step_desc op = step_in(own.context);
    const avk_call_options options = {.size = sizeof options, .stream = own.queue};
    assert_ok(avk_denoise_step(context, &op, &options));

    static const float zeros[COUNT];
    cl_event gate = CL(CreateUserEvent)(own.context, NULL);
    cr_assert(!CL(EnqueueWriteBuffer)(own.queue, op.noise.data, CL_FALSE, op.noise.offset, BYTES,
                                      zeros, 1, &gate, NULL));
    assert_ok(avk_denoise_step(context, &op, &options));
    CL(SetUserEventStatus)(gate, CL_COMPLETE);
    assert_ok(avk_wait(context, own.queue));
    assert_output(own.queue, &op, 0);
}

Test(opencl, refuses_foreign_queues_and_buffers_and_short_ones) {
    const avk_opencl_handles own = own_handles(), foreign = own_handles();
    avk_context *context = adopt(own);
    avk_denoise_step_desc op = step_in(foreign.context);
    assert_refused(avk_denoise_step(context, &op, NULL), AVK_ERROR_LOCATION,
                   "latent: its buffer belongs to another OpenCL context");
    op = step_in(own.context);
    const avk_call_options options = {.size = sizeof options, .stream = foreign.queue};
    assert_refused(avk_denoise_step(context, &op, &options), AVK_ERROR_ARGUMENT, "another context");
    op.output.offset += sizeof(float);
    assert_refused(avk_denoise_step(context, &op, NULL), AVK_ERROR_LAYOUT,
                   "output: it ends at byte 1204 of a buffer of 1200");
}

Test(opencl, refuses_bad_handles) {
    const avk_opencl_handles own = own_handles(), foreign = own_handles();
    avk_context *context;
    avk_opencl_handles handles = {0};
    assert_refused(avk_open_opencl(NULL, &context), AVK_ERROR_ARGUMENT, "handles is null");
    assert_refused(avk_open_opencl(&own, NULL), AVK_ERROR_ARGUMENT, "the context is null");
    assert_refused(avk_open_opencl(&handles, &context), AVK_ERROR_ARGUMENT, "its size field");
    handles.size = sizeof handles;
    assert_refused(avk_open_opencl(&handles, &context), AVK_ERROR_ARGUMENT, "neither");
    assert_refused(avk_context_opencl(cpu_context(), &handles), AVK_ERROR_ARGUMENT, "is on cpu");
    handles.context = own.context;
    handles.queue = foreign.queue;
    assert_refused(avk_open_opencl(&handles, &context), AVK_ERROR_ARGUMENT, "another context");
    handles.queue = CL(CreateCommandQueue)(own.context, own.device,
                                           CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (handles.queue)
        assert_refused(avk_open_opencl(&handles, &context), AVK_ERROR_ARGUMENT, "out of order");
}

Test(opencl, float64_is_unsupported) {
    avk_context *context = open_or_skip("opencl");
    for (int id = 0; id < AVK_OP_COUNT; id++) {
        problem p;
        cr_assert(problem_make(&p, case_of(avk_op_at(id)), "", 0, AVK_FLOAT64));
        assert_refused(avk_run(context, p.op, p.desc, NULL), AVK_ERROR_UNSUPPORTED, "float64");
        assert_refused(avk_prepare(context, p.op, AVK_FLOAT64), AVK_ERROR_UNSUPPORTED, "float64");
        problem_free(&p);
    }
    problem p;
    cr_assert(problem_make(&p, &balancer_backward_case, "input.type=float64", 0, AVK_FLOAT32));
    assert_refused(avk_run(context, p.op, p.desc, NULL), AVK_ERROR_UNSUPPORTED, "float64");
    problem_free(&p);
}
