/* A device's copy bandwidth and FP32 peak: the best of several tries, since a busy machine only
 * lowers them. */
#include "bench/bench.h"
#include "bench/peak.h"

enum { TRIES = 5 };

static void copy_range(void *argument, int64_t begin, int64_t end) {
    const avk_tensor *pair = argument;
    memcpy((float *)pair[1].data + begin, (float *)pair[0].data + begin,
           (size_t)(end - begin) * sizeof(float));
}

static double copy_rate(const target *t) {
    const int copies = t->info.is_gpu ? 8 : 1;
    const bool on_host = t->info.memory == AVK_MEMORY_HOST;
    avk_tensor pair[2] = {{0}};
    int64_t count = INT64_C(1) << (t->info.is_gpu ? 28 : 26);
    while (avk_alloc(t->context, AVK_FLOAT32, 1, &count, &pair[0]) != AVK_OK ||
           avk_alloc(t->context, AVK_FLOAT32, 1, &count, &pair[1]) != AVK_OK) {
        avk_free(t->context, &pair[0]);
        if ((count /= 2) == 0) must(AVK_ERROR_MEMORY);
    }
    if (on_host) fill_uniform(NULL, &pair[0], 0, 1); /* untouched pages would all be one page */
    double best = 0;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        const double start = seconds_now();
        for (int i = 0; i < copies; i++)
            if (on_host)
                for_ranges(count, copy_range, pair);
            else
                must(avk_copy(t->context, &pair[1], &pair[0], NULL));
        must(avk_wait(t->context, NULL));
        best = fmax(best, 2.0 * copies * (double)count * sizeof(float) / (seconds_now() - start));
    }
    avk_free(t->context, &pair[0]);
    avk_free(t->context, &pair[1]);
    return best;
}

static double burst(const target *t) {
#ifdef AVK_WITH_CUDA
    if (t->info.memory == AVK_MEMORY_CUDA) return burst_cuda(t->info.index);
#endif
#ifdef AVK_WITH_OPENCL
    if (t->info.memory == AVK_MEMORY_OPENCL && t->info.is_gpu) return burst_opencl(t->context);
#endif
    return t->info.is_gpu ? 0 : burst_cpu();
}

void measure_rates(target *t) {
    t->bytes_per_second = copy_rate(t);
    for (int attempt = 0; attempt < TRIES; attempt++) {
        const double start = seconds_now(), instructions = burst(t);
        t->instructions_per_second =
            fmax(t->instructions_per_second, instructions / (seconds_now() - start));
    }
}
