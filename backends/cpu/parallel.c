/* Threads and their floating-point mode. They are OpenMP's, or on macOS libdispatch's. */
#include <stdatomic.h>

#include "backends/cpu/cpu.h"
#include "backends/cpu/float_mode.h"

/* While avk_run_in_mode runs on this thread, the mode that it found. */
static _Thread_local const float_mode *callers_mode;

avk_status avk_run_in_mode(avk_subnormals subnormals, void (*kernel)(const avk_call *call),
                           const avk_call *call) {
    const float_mode callers = get_float_mode();
    set_float_mode(standard_float_mode(subnormals == AVK_FLUSH_SUBNORMALS));
    callers_mode = &callers;
    kernel(call);
    callers_mode = NULL;
    finish_streams();
    set_float_mode(callers);
    return AVK_OK;
}

/* Waking a thread costs about as much as this many instructions. */
enum { WORK_PER_THREAD = 1 << 17 };

typedef struct loop {
    _Atomic int64_t next;
    int64_t count, least; /* the items, and the fewest in a range */
    int workers;
    avk_range_body *body;
    const void *argument;
    float_mode mode;
} loop;

/* Each range is a share of what is left. The first are long, which suits prefetching, and the last
 * short, so that a slow core does not hold up the rest. */
static void work(void *shared, size_t thread) {
    loop *l = shared;
    const float_mode own = get_float_mode();
    set_float_mode(l->mode);
    for (int64_t begin = l->next; begin < l->count;) {
        const int64_t share = avk_max((l->count - begin) / (2 * l->workers), l->least);
        const int64_t end = avk_min(begin + share, l->count);
        if (!atomic_compare_exchange_weak(&l->next, &begin, end)) continue;
        l->body(l->argument, begin, end, (int)thread);
        begin = l->next;
    }
    finish_streams();
    set_float_mode(own);
}

#if defined(_OPENMP)
#include <omp.h>

static int usual_threads(int asked) {
    return asked ? asked : omp_get_max_threads();
}

/* All the threads start even for fewer workers: libgomp ends those that a region omits. */
static void run_workers(loop *l, int threads) {
#pragma omp parallel num_threads(threads)
    if (omp_get_thread_num() < l->workers) work(l, (size_t)omp_get_thread_num());
}

#elif defined(__APPLE__)
#include <dispatch/dispatch.h>

static int usual_threads(int asked) {
    return asked ? asked : avk_processor_count();
}

static void run_workers(loop *l, int threads) {
    (void)threads;
    dispatch_apply_f((size_t)l->workers, DISPATCH_APPLY_AUTO, l, work);
}

#else

static int usual_threads(int asked) {
    (void)asked;
    return 1;
}

static void run_workers(loop *l, int threads) {
    (void)threads;
    work(l, 0);
}

#endif

int avk_thread_count(const avk_call *call) {
    /* A pool does not survive a fork: the child would wait for threads it does not have. */
    return avk_fork_depth() ? 1 : usual_threads(call->threads);
}

void avk_parallel_for(const avk_call *call, int64_t count, int64_t item_cost, avk_range_body *body,
                      const void *argument) {
    const int64_t items_per_thread = avk_ceil_div(WORK_PER_THREAD, avk_max(item_cost, 1));
    const int threads = avk_thread_count(call);
    loop l = {.count = count,
              .least = avk_ceil_div(items_per_thread, 4),
              .workers = (int)avk_min(threads, count / items_per_thread),
              .body = body,
              .argument = argument};
    if (l.workers <= 1) {
        body(argument, 0, count, 0);
        return;
    }
    l.mode = get_float_mode();
    /* Threads that are created now inherit this one's mode for good, and serve the host too. */
    if (callers_mode) set_float_mode(*callers_mode);
    run_workers(&l, threads);
    set_float_mode(l.mode);
}
