/* Threads and their floating-point mode. This is the library's only use of OpenMP. */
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

#ifdef _OPENMP
#include <omp.h>
#include <stdatomic.h>

/* Waking a thread costs about as much as this many instructions. */
enum { WORK_PER_THREAD = 1 << 17 };

int avk_thread_count(const avk_call *call) {
    /* libgomp's pool does not survive a fork: the child would wait for threads it does not have. */
    if (avk_fork_depth()) return 1;
    return call->threads ? call->threads : omp_get_max_threads();
}

/* Each range is a share of what is left. The first are long, which suits prefetching, and the last
 * short, so that a slow core does not hold up the rest. */
static void take_ranges(_Atomic int64_t *next, int64_t count, int64_t least, int workers,
                        avk_range_body *body, const void *argument, int thread) {
    for (int64_t begin = *next; begin < count;) {
        const int64_t end = avk_min(begin + avk_max((count - begin) / (2 * workers), least), count);
        if (!atomic_compare_exchange_weak(next, &begin, end)) continue;
        body(argument, begin, end, thread);
        begin = *next;
    }
}

void avk_parallel_for(const avk_call *call, int64_t count, int64_t item_cost, avk_range_body *body,
                      const void *argument) {
    const int64_t items_per_thread = avk_ceil_div(WORK_PER_THREAD, avk_max(item_cost, 1));
    const int team = avk_thread_count(call), workers = (int)avk_min(team, count / items_per_thread);
    if (workers <= 1) {
        body(argument, 0, count, 0);
        return;
    }
    const float_mode mode = get_float_mode();
    _Atomic int64_t next = 0;
    /* Threads that OpenMP creates now inherit this one's mode for good, and serve the host too. */
    if (callers_mode) set_float_mode(*callers_mode);
    /* The whole team starts even for fewer workers: libgomp ends the threads that a region omits.
     */
#pragma omp parallel num_threads(team)
    if (omp_get_thread_num() < workers) {
        const float_mode own = get_float_mode();
        set_float_mode(mode);
        take_ranges(&next, count, avk_ceil_div(items_per_thread, 4), workers, body, argument,
                    omp_get_thread_num());
        finish_streams();
        set_float_mode(own);
    }
    set_float_mode(mode);
}

#else

int avk_thread_count(const avk_call *call) {
    (void)call;
    return 1;
}

void avk_parallel_for(const avk_call *call, int64_t count, int64_t item_cost, avk_range_body *body,
                      const void *argument) {
    (void)call, (void)item_cost;
    body(argument, 0, count, 0);
}

#endif
