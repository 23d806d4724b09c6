/* The library in a long-lived process: threads, forks, many calls, and failing allocations. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for dladdr and RTLD_NEXT */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/c/random_problem.h"
#include "tests/c/support.h"

static problem small_problem(int id, uint64_t seed, int largest) {
    const op_case *definition = case_of(avk_op_at(id % AVK_OP_COUNT));
    problem p;
    cr_assert(problem_make(&p, definition, random_spec(definition, seed, largest, true).text, 0,
                           AVK_FLOAT32));
    return p;
}

/* By the case's bound, since a small problem's gradient may cancel to nothing. */
static bool is_right(const problem *p, const problem *exact) {
    problem bounds = problem_widened(exact);
    p->definition->allow(exact, &bounds);
    bool right = true;
    FOR_EACH_OPERAND(operand, p->op) {
        const avk_tensor *got = tensor_in(p->desc, operand);
        for (int64_t i = 0; operand->is_output && i < avk_element_count(got); i++) {
            const double want = value_at(tensor_in(exact->desc, operand), i);
            right &= fabs(value_at(got, i) - want) <=
                     value_at(tensor_in(bounds.desc, operand), i) + 2 * ROUNDOFF * fabs(want);
        }
    }
    problem_free(&bounds);
    return right;
}

static problem solved(const problem *p) {
    problem exact = problem_widened(p);
    problem_solve(&exact);
    return exact;
}

typedef struct worker {
    avk_context *context;
    problem problems[AVK_OP_COUNT], exact[AVK_OP_COUNT];
    int number, wrong;
} worker;

static void *work(void *argument) {
    worker *w = argument;
    for (int call = 0; call < 5 * AVK_OP_COUNT; call++) {
        problem *p = &w->problems[call % AVK_OP_COUNT];
        const char own_name[] = {(char)('A' + w->number), '!', 0};
        const avk_call_options bad = {.size = sizeof bad, .kernel = own_name};
        w->wrong += avk_run(w->context, p->op, p->desc, &bad) != AVK_ERROR_ARGUMENT;
        w->wrong += avk_run(w->context, p->op, p->desc, NULL) != AVK_OK;
        w->wrong +=
            !is_right(p, &w->exact[call % AVK_OP_COUNT]) || !strstr(avk_last_error(), own_name);
    }
    return NULL;
}

TEST_ON_EACH_BACKEND(eight_threads_share_a_context) {
    enum { THREADS = 8 };
    static worker workers[THREADS];
    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++) {
        workers[t] = (worker){context, .number = t};
        for (int id = 0; id < AVK_OP_COUNT; id++) {
            workers[t].problems[id] = small_problem(id, t, 24);
            workers[t].exact[id] = solved(&workers[t].problems[id]);
        }
    }
    for (int t = 0; t < THREADS; t++)
        cr_assert_eq(pthread_create(&threads[t], NULL, work, &workers[t]), 0);
    for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
    for (int t = 0; t < THREADS; t++) cr_assert_eq(workers[t].wrong, 0);
}

Test(cpu, a_child_forked_after_a_parallel_call_does_not_hang) {
    problem p;
    cr_assert(problem_make(&p, &sepconv_case, "H=64 W=64 I=13 J=13", 0, AVK_FLOAT32));
    problem exact = solved(&p);
    const avk_call_options options = {.size = sizeof options, .threads = 4};
    assert_ok(avk_run(cpu_context(), p.op, p.desc, &options));
    fill_uniform(&p, tensor_named(&p, "output"), 0, 0);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(avk_run(cpu_context(), p.op, p.desc, &options) != AVK_OK || !is_right(&p, &exact));
    }
    int status = -1;
    waitpid(child, &status, 0);
    cr_assert_eq(status, 0);
    problem_free(&p);
    problem_free(&exact);
}

static double heap_bytes(void) {
    const struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
}

static void move_to_device(avk_context *context, const problem *p) {
    FOR_EACH_OPERAND(operand, p->op) {
        avk_tensor *t = tensor_in(p->desc, operand), host = *t;
        if (!host.dtype) continue;
        assert_ok(avk_alloc(context, host.dtype, host.rank, host.shape, t));
        if (!operand->is_output) assert_ok(avk_copy(context, t, &host, NULL));
        free(host.data);
    }
}

/* One shape in 40 stays on the host, to be staged. An OpenCL driver for CPUs takes milliseconds for
 * a call, and gets fewer. */
TEST_ON_EACH_BACKEND(memory_is_flat_over_many_calls) {
    enum { SHAPES = 10 * AVK_OP_COUNT, WARM = 10000, STAGED_EVERY = 40 };
    avk_device_info device = {.size = sizeof device};
    assert_ok(avk_context_device(context, &device));
    const int calls = device.memory == AVK_MEMORY_OPENCL && !device.is_gpu ? 30000 : 100000;
    static problem problems[SHAPES];
    for (int i = 0; i < SHAPES; i++) {
        problems[i] = small_problem(i, i, 4);
        if ((i + i / STAGED_EVERY) % STAGED_EVERY) move_to_device(context, &problems[i]);
    }
    double warm = 0;
    for (int call = 0; call < WARM + calls; call++) {
        const problem *p = &problems[random_bits(0, call) % SHAPES];
        if (avk_run(context, p->op, p->desc, NULL) != AVK_OK)
            cr_assert_fail("%s", avk_last_error());
        if (call % 1000 == 999) assert_ok(avk_wait(context, NULL));
        if (call == WARM - 1) warm = heap_bytes();
    }
    cr_assert_lt(heap_bytes() - warm, 8.0 * calls, "the heap grew by %.0f bytes",
                 heap_bytes() - warm);
}

/* The library's host allocations all go through posix_memalign, and this one stands in front. */
static int allocations_until_failure = -1;

__attribute__((visibility("default"))) int posix_memalign(void **memory, size_t alignment,
                                                          size_t bytes) {
    Dl_info caller;
    const bool counts = allocations_until_failure >= 0 &&
                        dladdr(__builtin_return_address(0), &caller) &&
                        strstr(caller.dli_fname, "libavkern");
    if (counts && allocations_until_failure-- == 0) return ENOMEM;
    *memory = memalign(alignment, bytes);
    return *memory ? 0 : ENOMEM;
}

TEST_ON_EACH_BACKEND(each_host_allocation_may_fail) {
    avk_device_info device = {.size = sizeof device};
    assert_ok(avk_context_device(context, &device));
    int failures = 0;
    for (int id = 0; id < AVK_OP_COUNT; id++) {
        problem p = small_problem(id, 1, 12), exact = solved(&p);
        /* Every other column, so that the first operand has to be packed or staged. */
        avk_tensor *first = tensor_in(p.desc, avk_operand_at(p.op, 0)), spread = *first;
        spread.data = must_alloc((size_t)avk_element_count(first) * 2 * sizeof(float));
        for (int d = 0; d < spread.rank; d++) spread.strides[d] *= 2;
        assert_ok(avk_copy(context, &spread, first, NULL));
        free(first->data);
        *first = spread;
        for (int countdown = 0;; countdown++, failures++) {
            avk_context *fresh = NULL;
            allocations_until_failure = countdown;
            avk_status status = id ? AVK_OK : avk_open(device.name, &fresh);
            if (status == AVK_OK) status = avk_run(fresh ? fresh : context, p.op, p.desc, NULL);
            const bool failed = allocations_until_failure < 0;
            allocations_until_failure = -1;
            avk_close(fresh);
            cr_assert_eq(status, failed ? AVK_ERROR_MEMORY : AVK_OK, "%s", avk_last_error());
            if (!failed) break;
        }
        cr_assert(is_right(&p, &exact), "%s", p.op->name);
        problem_free(&p);
        problem_free(&exact);
    }
    cr_assert_gt(failures, 2);
}

/* An input broadcast over a vast image needs more scratch memory than any device has. */
TEST_ON_EACH_BACKEND(a_scratch_allocation_may_fail) {
    const int64_t side = 1 << 22;
    problem p;
    cr_assert(problem_make(&p, &sepconv_case, "I=5 J=5", 0, AVK_FLOAT32));
    problem exact = solved(&p);
    avk_sepconv_desc vast = *(avk_sepconv_desc *)p.desc;
    vast.input.shape[2] = vast.input.shape[3] = side;
    memset(vast.input.strides, 0, sizeof vast.input.strides);
    assert_refused(avk_sepconv(context, &vast, NULL), AVK_ERROR_MEMORY, "bytes");
    assert_ok(avk_run(context, p.op, p.desc, NULL));
    cr_assert(is_right(&p, &exact));
    problem_free(&p);
    problem_free(&exact);
}

/* Moves a tensor up against the inaccessible page after it, or the one before. */
static void *fence_in(avk_tensor *t, bool at_end, size_t *length) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE),
                 bytes = (size_t)avk_element_count(t) * avk_dtype_size(t->dtype);
    const size_t room = (bytes + page - 1) / page * page;
    char *start =
        mmap(NULL, *length = room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert(start != MAP_FAILED && mprotect(start + page, room, PROT_READ | PROT_WRITE) == 0);
    t->data = memcpy(start + page + (at_end ? room - bytes : 0), t->data, bytes);
    return start;
}

Test(cpu, kernels_stay_between_guard_pages) {
    for (int trial = 0; trial < 24 * AVK_OP_COUNT; trial++) {
        const op_case *definition = case_of(avk_op_at(trial % AVK_OP_COUNT));
        const int round = trial / AVK_OP_COUNT;
        problem p;
        cr_assert(problem_make(&p, definition, random_spec(definition, trial, 36, true).text, 0,
                               AVK_FLOAT32 + round % 3));
        void *desc = memcpy(must_alloc(p.op->desc_size), p.desc, p.op->desc_size),
             *maps[MAX_OPERANDS];
        size_t lengths[MAX_OPERANDS];
        int count = 0;
        FOR_EACH_OPERAND(operand, p.op) {
            if (!tensor_in(desc, operand)->dtype) continue;
            maps[count] = fence_in(tensor_in(desc, operand), round % 2, &lengths[count]);
            count++;
        }
        avk_call_options options = {.size = sizeof options};
        for (int k = 0; (options.kernel = avk_kernel_name(cpu_context(), p.op, k)); k++) {
            const avk_status status = avk_run(cpu_context(), p.op, desc, &options);
            cr_assert(status == AVK_OK || status == AVK_ERROR_UNSUPPORTED, "%s", avk_last_error());
        }
        while (count-- > 0) munmap(maps[count], lengths[count]);
        free(desc);
        problem_free(&p);
    }
}
