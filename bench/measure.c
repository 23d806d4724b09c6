/* Checking and timing one problem on one device.
 *
 * Calls rotate over copies of the operands that together outgrow any cache. They are queued back to
 * back and the wall clock is read around a whole lap, so a time includes the gap between launches.
 */
#include <stdlib.h>

#include "bench/bench.h"

enum { MAX_SETS = 64, LAPS = 9 };

#define COLD_BYTES 4e8
#define LAP_SECONDS 4e-3

static const double allowed_error[] = {
    [AVK_FLOAT32] = 1e-6,
    [AVK_FLOAT16] = 4e-4,
    [AVK_BFLOAT16] = 3e-3,
    [AVK_FLOAT64] = 1e-12,
};

/* The reference loops would take minutes over a GPU's shapes, so those go to CUDA's float64
 * kernels, which the tests hold to the reference. */
problem solve_exactly(const problem *p) {
    static avk_context *cuda;
    problem exact = problem_widened(p);
    if (!cuda && avk_open("cuda", &cuda) != AVK_OK) cuda = NULL;
    if (!cuda || avk_run(cuda, exact.op, exact.desc, NULL) != AVK_OK) problem_solve(&exact);
    return exact;
}

typedef struct run {
    avk_context *context;
    const problem *problem;
    void *sets[MAX_SETS];
    int set_count;
    avk_tensor workspace;
    avk_call_options options;
} run;

static avk_status add_set(run *r) {
    const problem *p = r->problem;
    const void *source = r->set_count ? r->sets[0] : p->desc;
    void *desc = r->sets[r->set_count++] =
        memcpy(must_alloc(p->op->desc_size), p->desc, p->op->desc_size);
    FOR_EACH_OPERAND(operand, p->op) tensor_in(desc, operand)->data = NULL;
    FOR_EACH_OPERAND(operand, p->op) {
        avk_tensor *t = tensor_in(desc, operand);
        if (!t->dtype) continue;
        avk_status status = avk_alloc(r->context, t->dtype, t->rank, t->shape, t);
        give_layout(p, operand, t);
        if (status == AVK_OK && !operand->is_output)
            status = avk_copy(r->context, t, tensor_in(source, operand), NULL);
        if (status != AVK_OK) return status;
    }
    return AVK_OK;
}

static avk_status lap(const run *r, int calls, double *seconds_each) {
    const double start = seconds_now();
    avk_status status = AVK_OK;
    for (int i = 0; i < calls && status == AVK_OK; i++)
        status = avk_run(r->context, r->problem->op, r->sets[i % r->set_count], &r->options);
    if (status == AVK_OK) status = avk_wait(r->context, NULL);
    *seconds_each = (seconds_now() - start) / calls;
    return status;
}

static void check(const run *r, const problem *exact, result *out) {
    const problem *p = r->problem;
    out->error = 0;
    FOR_EACH_OPERAND(operand, p->op) {
        const avk_tensor *got = tensor_in(p->desc, operand);
        if (!operand->is_output || !got->dtype) continue;
        must(avk_copy(r->context, got, tensor_in(r->sets[0], operand), NULL));
        const double error = relative_error(got, tensor_in(exact->desc, operand));
        out->error = isnan(error) ? INFINITY : fmax(out->error, error);
    }
    out->wrong = out->error > allowed_error[p->dtype];
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static avk_status time_calls(run *r, double bytes, double *seconds) {
    avk_status status = AVK_OK;
    while (status == AVK_OK && r->set_count < MAX_SETS && r->set_count * bytes < COLD_BYTES)
        status = add_set(r);
    if (status == AVK_OK) status = lap(r, r->set_count, seconds);
    if (status != AVK_OK) return status;
    const int calls = r->set_count * (int)ceil(LAP_SECONDS / (*seconds * r->set_count));
    const int laps = *seconds * calls > 0.1 ? 3 : LAPS;
    double times[LAPS] = {0};
    for (int i = 0; i < laps && status == AVK_OK; i++) status = lap(r, calls, &times[i]);
    qsort(times, (size_t)laps, sizeof *times, by_value);
    *seconds = times[laps / 2];
    return status;
}

static avk_status check_and_time(const target *t, run *r, const problem *exact, result *out) {
    avk_plan plan = {.size = sizeof plan};
    avk_status status = add_set(r);
    if (status == AVK_OK)
        status = avk_query(r->context, r->problem->op, r->sets[0], &r->options, &plan);
    if (status != AVK_OK) return status;
    out->kernel = plan.kernel;
    out->bytes = (double)plan.operand_bytes;
    out->instructions = plan.instructions;
    const double counted = floor_instructions(r->problem->definition, &plan, t->info.is_gpu);
    out->floor_seconds =
        fmax(out->bytes / t->bytes_per_second,
             t->instructions_per_second > 0 ? counted / t->instructions_per_second : 0);
    status = avk_alloc(r->context, AVK_FLOAT32, 1,
                       (int64_t[]){(int64_t)plan.workspace_size / 4 + 1}, &r->workspace);
    r->options.workspace = r->workspace.data;
    r->options.workspace_size = plan.workspace_size;
    if (status == AVK_OK) status = lap(r, 1, &out->seconds);
    if (status != AVK_OK) return status;
    if (exact) check(r, exact, out);
    return out->wrong ? AVK_OK : time_calls(r, out->bytes, &out->seconds);
}

bool measure(const target *t, problem *p, const problem *exact, const char *kernel, result *out) {
    run r = {t->context, p, .options = {.size = sizeof r.options, .kernel = kernel}};
    out->error = NAN;
    const avk_status status = check_and_time(t, &r, exact, out);
    for (int i = 0; i < r.set_count; i++) {
        FOR_EACH_OPERAND(operand, p->op) avk_free(t->context, tensor_in(r.sets[i], operand));
        free(r.sets[i]);
    }
    avk_free(t->context, &r.workspace);
    return status == AVK_OK;
}
