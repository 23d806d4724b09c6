/* Threads, and their floating-point mode. */
#include <dirent.h>
#include <fenv.h>
#include <float.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/c/support.h"

static void check_each_problem(void (*check)(const problem *p)) {
    FOR_EACH_CASE(definition)
        FOR_EACH_SPEC(spec, definition, THREADED)
            for (int variant = 0; variant < variant_count(spec->text); variant++) {
                problem p;
                cr_assert(problem_make(&p, definition, spec->text, variant, AVK_FLOAT32));
                check(&p);
                problem_free(&p);
            }
}

/* Runs the problem, and returns a hash of its outputs' bits. */
static uint64_t bits_from(const problem *p, int threads) {
    const avk_call_options options = {.size = sizeof options, .threads = threads};
    assert_ok(avk_run(cpu_context(), p->op, p->desc, &options));
    uint64_t hash = 0;
    FOR_EACH_OPERAND(operand, p->op) {
        const avk_tensor *t = tensor_in(p->desc, operand);
        uint32_t *words = t->data;
        for (int64_t i = 0, count = avk_element_count(t); operand->is_output && i < count; i++) {
            hash = random_bits(hash, words[i]);
            words[i] = UINT32_MAX;
        }
    }
    return hash;
}

static void check_thread_counts(const problem *p) {
    const uint64_t alone = bits_from(p, 1);
    for (int threads = 2; threads <= 17; threads += 5)
        cr_assert_eq(bits_from(p, threads), alone, "%s, %d threads", p->op->name, threads);
}

Test(cpu, bits_do_not_depend_on_the_thread_count) {
    check_each_problem(check_thread_counts);
}

static bool keeps_subnormals(void) {
    volatile float smallest = FLT_MIN, half = smallest / 2;
    return half * 2 == smallest;
}

static void count_changed_threads(void *count, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    if (!keeps_subnormals() || fegetround() != FE_TONEAREST) ++*(atomic_int *)count;
}

static void check_rounding_mode(const problem *p) {
    const uint64_t expected = bits_from(p, 0);
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    cr_assert_eq(bits_from(p, 0), expected, "%s", p->op->name);
    cr_assert_eq(fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT), 0, "%s", p->op->name);
    volatile float one = 1, nudged = one + FLT_MIN;
    cr_assert(nudged > one && keeps_subnormals(), "%s", p->op->name);
    fesetround(FE_TONEAREST);
    atomic_int changed = 0;
    for_ranges(1 << 24, count_changed_threads, &changed);
    cr_assert_eq(changed, 0, "%s", p->op->name);
}

Test(cpu, the_floating_point_mode_is_neither_used_nor_changed) {
    check_each_problem(check_rounding_mode);
}

static int threads_alive(void) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks) cr_skip_test("there is no /proc");
    int count = 0;
    for (const struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void *zeroed(int64_t count) {
    return memset(must_alloc((size_t)count * sizeof(float)), 0, (size_t)count * sizeof(float));
}

static void denoise_zeros(int64_t count, int threads) {
    const avk_tensor zeros = avk_host_tensor(zeroed(count), AVK_FLOAT32, 1, &count);
    const avk_tensor output = avk_host_tensor(zeroed(count), AVK_FLOAT32, 1, &count);
    const avk_denoise_step_desc op = {sizeof op, zeros, zeros, .output = output, .alpha = 1};
    const avk_call_options options = {.size = sizeof options, .threads = threads};
    assert_ok(avk_denoise_step(cpu_context(), &op, &options));
    free(zeros.data);
    free(output.data);
}

Test(cpu, copies_keep_to_the_thread_count) {
    const int before = threads_alive();
    const int64_t count = 1 << 22;
    const avk_tensor from = avk_host_tensor(zeroed(count), AVK_FLOAT32, 1, &count);
    const avk_tensor to = avk_host_tensor(zeroed(count), AVK_FLOAT32, 1, &count);
    const avk_call_options options = {.size = sizeof options, .threads = 1};
    assert_ok(avk_copy(cpu_context(), &to, &from, &options));
    cr_assert_eq(threads_alive(), before);
    free(from.data);
    free(to.data);
}

Test(cpu, small_calls_and_one_thread_start_no_pool) {
    const int before = threads_alive();
    denoise_zeros(20000, 5);
    denoise_zeros(1 << 22, 1);
    cr_assert_eq(threads_alive(), before);
    denoise_zeros(1 << 22, 5);
    if (threads_alive() == before) cr_skip_test("this build has no OpenMP");
    cr_assert_eq(threads_alive(), before + 4);
}
