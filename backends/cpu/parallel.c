/* The library's only use of OpenMP. */
#include "backends/cpu/cpu.h"

#ifdef _OPENMP
#include <omp.h>

/* Waking a thread costs about as much as this many instructions. */
enum { WORK_PER_THREAD = 1 << 17 };

/* Threads take ranges as they finish them, so that a slow core does not hold up the rest. */
enum { RANGES_PER_THREAD = 8 };

int avk_thread_count(const avk_call *call) {
    /* libgomp's pool does not survive a fork: the child would wait for threads it does not have. */
    if (avk_is_forked_child()) return 1;
    return call->threads ? call->threads : omp_get_max_threads();
}

void avk_parallel_for(const avk_call *call, int64_t count, int64_t item_cost, avk_range_body *body,
                      const void *argument) {
    const int64_t items_per_thread = avk_ceil_div(WORK_PER_THREAD, avk_max(item_cost, 1));
    const int threads = (int)avk_min(avk_thread_count(call), count / items_per_thread);
    if (threads <= 1) {
        body(argument, 0, count, 0);
        return;
    }
    const int64_t step = avk_ceil_div(count, (int64_t)threads * RANGES_PER_THREAD);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int64_t begin = 0; begin < count; begin += step)
        body(argument, begin, avk_min(begin + step, count), omp_get_thread_num());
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
