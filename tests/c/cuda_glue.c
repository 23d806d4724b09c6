/* CUDA's glue: streams, graphs, the calling thread's state, and cards that cannot be used. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "tests/c/random_problem.h"
#include "tests/c/support.h"

#define assert_cuda(call)                                                                          \
    cr_assert_eq(call, cudaSuccess, "%s", cudaGetErrorString(cudaGetLastError()))

/* A problem with its inputs on the device twice: in `staged`, and still to be copied into `desc`.
 * The first of those has a stride of 2, so that the call packs it in scratch memory. */
typedef struct queued {
    problem p, exact;
    void *staged, *desc;
} queued;

static queued prepare(avk_context *context, int id) {
    const op_case *definition = case_of(avk_op_at(id));
    queued q;
    cr_assert(
        problem_make(&q.p, definition, random_spec(definition, id, 40, true).text, 0, AVK_FLOAT32));
    q.exact = problem_widened(&q.p);
    problem_solve(&q.exact);
    q.staged = memcpy(must_alloc(q.p.op->desc_size), q.p.desc, q.p.op->desc_size);
    q.desc = memcpy(must_alloc(q.p.op->desc_size), q.p.desc, q.p.op->desc_size);
    FOR_EACH_OPERAND(operand, q.p.op) {
        const avk_tensor *host = tensor_in(q.p.desc, operand);
        avk_tensor *t = tensor_in(q.desc, operand), *staged = tensor_in(q.staged, operand);
        if (!host->dtype) continue;
        if (operand->is_output) fill_uniform(&q.p, host, NAN, NAN);
        assert_ok(avk_alloc(context, host->dtype, host->rank, host->shape, staged));
        assert_ok(avk_copy(context, staged, host, NULL));
        assert_ok(avk_alloc(context, AVK_FLOAT64, host->rank, host->shape, t));
        t->dtype = host->dtype;
        for (int d = 0; operand == avk_operand_at(q.p.op, 0) && d < t->rank; d++)
            t->strides[d] *= 2;
    }
    return q;
}

static void enqueue(avk_context *context, const queued *q, cudaStream_t stream) {
    const avk_call_options options = {.size = sizeof options, .stream = stream};
    FOR_EACH_OPERAND(operand, q->p.op)
        if (tensor_in(q->desc, operand)->dtype)
            assert_ok(avk_copy(context, tensor_in(q->desc, operand), tensor_in(q->staged, operand),
                               &options));
    assert_ok(avk_run(context, q->p.op, q->desc, &options));
}

static void finish(avk_context *context, queued *q, cudaStream_t stream) {
    const avk_call_options options = {.size = sizeof options, .stream = stream};
    FOR_EACH_OPERAND(operand, q->p.op) {
        const avk_tensor *host = tensor_in(q->p.desc, operand);
        if (!host->dtype) continue;
        assert_ok(avk_copy(context, host, tensor_in(q->desc, operand), &options));
        cr_assert(relative_error(host, tensor_in(q->exact.desc, operand)) < 1e-4, "%s: %s",
                  q->p.op->name, operand->name);
        avk_free(context, tensor_in(q->desc, operand));
        avk_free(context, tensor_in(q->staged, operand));
    }
    free(q->desc);
    free(q->staged);
    problem_free(&q->p);
    problem_free(&q->exact);
}

static void dawdle(void *unused) {
    (void)unused;
    nanosleep(&(struct timespec){0, 20000000}, NULL);
}

Test(cuda, calls_queue_behind_a_slow_producer) {
    avk_context *context = open_or_skip("cuda");
    cudaStream_t stream;
    assert_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (int id = 0; id < AVK_OP_COUNT; id++) {
        queued q = prepare(context, id);
        assert_cuda(cudaLaunchHostFunc(stream, dawdle, NULL));
        enqueue(context, &q, stream);
        finish(context, &q, stream);
    }
}

Test(cuda, calls_replay_from_a_graph) {
    avk_context *context = open_or_skip("cuda");
    cudaStream_t stream;
    assert_cuda(cudaStreamCreate(&stream));
    for (int id = 0; id < AVK_OP_COUNT; id++) {
        queued q = prepare(context, id);
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        enqueue(context, &q, stream);
        const avk_call_options options = {.size = sizeof options, .stream = stream};
        assert_refused(avk_run(context, q.p.op, q.p.desc, &options), AVK_ERROR_UNSUPPORTED,
                       "graph");
        assert_cuda(cudaStreamEndCapture(stream, &graph));
        assert_cuda(cudaGraphInstantiate(&executable, graph, 0));
        for (int replay = 0; replay < 2; replay++) assert_cuda(cudaGraphLaunch(executable, stream));
        finish(context, &q, stream);
        assert_cuda(cudaGraphExecDestroy(executable));
        assert_cuda(cudaGraphDestroy(graph));
    }
}

enum { PAIRS = 8 };

static void fill_pairs_late(void *values) {
    dawdle(NULL);
    for (int i = 0; i < 2 * PAIRS; i++) ((float *)values)[i] = (float)i;
}

Test(cuda, strided_host_inputs_are_read_in_stream_order) {
    avk_context *context = open_or_skip("cuda");
    cudaStream_t stream;
    assert_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    const avk_call_options options = {.size = sizeof options, .stream = stream};
    for (int copies = 0; copies < 2; copies++) {
        float values[2 * PAIRS] = {0}, result[PAIRS] = {0};
        avk_tensor evens = avk_host_tensor(values, AVK_FLOAT32, 1, (int64_t[]){PAIRS});
        const avk_tensor output = avk_host_tensor(result, AVK_FLOAT32, 1, evens.shape);
        evens.strides[0] = 2;
        const avk_denoise_step_desc op = {sizeof op, evens, evens, .output = output, .alpha = 1};
        assert_cuda(cudaLaunchHostFunc(stream, fill_pairs_late, values));
        assert_ok(copies ? avk_copy(context, &output, &evens, &options)
                         : avk_denoise_step(context, &op, &options));
        for (int i = 0; i < PAIRS; i++) cr_assert_eq(result[i], (float)(2 * i));
    }
}

typedef struct bystander {
    avk_context *context;
    queued q;
    cudaStream_t stream;
} bystander;

static void *enqueue_aside(void *argument) {
    const bystander *b = argument;
    enqueue(b->context, &b->q, b->stream);
    return NULL;
}

Test(cuda, a_call_with_scratch_memory_leaves_another_threads_capture_alone) {
    bystander b = {open_or_skip("cuda")};
    b.q = prepare(b.context, AVK_OP_sepconv);
    cudaStream_t capturing;
    cudaGraph_t graph;
    pthread_t thread;
    assert_cuda(cudaStreamCreateWithFlags(&b.stream, cudaStreamNonBlocking));
    assert_cuda(cudaStreamCreateWithFlags(&capturing, cudaStreamNonBlocking));
    assert_cuda(cudaStreamBeginCapture(capturing, cudaStreamCaptureModeGlobal));
    cr_assert(pthread_create(&thread, NULL, enqueue_aside, &b) == 0 &&
              pthread_join(thread, NULL) == 0);
    assert_cuda(cudaStreamEndCapture(capturing, &graph));
    finish(b.context, &b.q, b.stream);
}

/* CUDA refuses launches on a stream whose capture has been broken. */
Test(cuda, a_launch_that_fails_is_an_error) {
    avk_context *context = open_or_skip("cuda");
    avk_tensor data, output;
    assert_ok(avk_alloc(context, AVK_FLOAT32, 1, (int64_t[]){64}, &data));
    assert_ok(avk_alloc(context, AVK_FLOAT32, 1, data.shape, &output));
    const avk_denoise_step_desc op = {sizeof op, data, data, .output = output, .alpha = 1};
    cudaStream_t stream;
    cudaGraph_t graph;
    assert_cuda(cudaStreamCreate(&stream));
    const avk_call_options options = {.size = sizeof options, .stream = stream};
    assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    cr_assert_neq(cudaStreamSynchronize(stream), cudaSuccess);
    assert_refused(avk_denoise_step(context, &op, &options), AVK_ERROR_DEVICE, "a kernel failed");
    cr_assert_neq(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    assert_ok(avk_denoise_step(context, &op, &options));
    assert_ok(avk_wait(context, stream));
}

/* Each call packs a broadcast input, and together they take twice the card's memory. */
Test(cuda, scratch_memory_is_given_back) {
    avk_context *context = open_or_skip("cuda");
    const int64_t shapes[][4] = {{1, 1, 8192, 8192}, {1, 5, 1, 1}, {1, 1, 1, 1}};
    avk_sepconv_desc op = {.size = sizeof op};
    assert_ok(avk_alloc(context, AVK_FLOAT32, 4, shapes[1], &op.vertical));
    assert_ok(avk_alloc(context, AVK_FLOAT32, 4, shapes[2], &op.output));
    op.input = op.horizontal = op.vertical;
    for (int d = 0; d < 4; d++) op.input.shape[d] = shapes[0][d], op.input.strides[d] = 0;
    const avk_call_options options = {.size = sizeof options, .kernel = "tiled"};
    avk_plan plan = {.size = sizeof plan};
    assert_ok(avk_query(context, avk_op_named("sepconv"), &op, &options, &plan));
    cr_assert_gt(plan.workspace_size, 1 << 28);
    size_t unused, total;
    assert_cuda(cudaMemGetInfo(&unused, &total));
    for (size_t taken = 0; taken < 2 * total; taken += plan.workspace_size)
        assert_ok(avk_sepconv(context, &op, &options));
    assert_ok(avk_wait(context, NULL));
}

Test(cuda, the_threads_current_context_is_left_alone) {
    avk_context *context = open_or_skip("cuda");
    int (*get_current)(void **);
    void *address = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetCurrent"), *current = &current;
    memcpy(&get_current, &address, sizeof address);
    queued q = prepare(context, AVK_OP_sepconv);
    enqueue(context, &q, NULL);
    finish(context, &q, NULL);
    cr_assert(get_current(&current) == 0 && current == NULL);
}

/* The driver is told to pass over the machine code, and not to compile the PTX. */
Test(cuda, a_card_that_cannot_run_the_build_is_passed_over_and_explained) {
    setenv("CUDA_FORCE_PTX_JIT", "1", 1);
    setenv("CUDA_DISABLE_PTX_JIT", "1", 1);
    avk_device_info info = {.size = sizeof info};
    assert_ok(avk_device_at(0, &info));
    if (!info.available) open_or_skip("cuda");
    avk_context *context;
    assert_refused(avk_open("cuda", &context), AVK_ERROR_NO_DEVICE, "a driver for CUDA");
    assert_ok(avk_device_at(0, &info));
    cr_assert(!info.available && strstr(info.reason, "compute capability"), "%s", info.reason);
    assert_ok(avk_open("auto", &context));
    assert_ok(avk_context_device(context, &info));
    cr_assert_neq(info.memory, AVK_MEMORY_CUDA);
    avk_close(context);
}
