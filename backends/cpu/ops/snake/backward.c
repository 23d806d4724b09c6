/* The Snake's gradients, from u = input + bias alone. snake.h gives the tiling. Each segment of a
 * batch item is one of periodic.h's parts. */
#include "backends/cpu/ops/snake/snake.h"

typedef struct job {
    const avk_snake_backward_desc *op;
    cutting cutting;
    parameters parameters;
    bool streams;
} job;

/* Adds one vector's terms to the sums. Lanes past the line's end have a gradient of 0. */
INLINE void do_vector(const job *j, const item *at, int64_t t, int64_t i, int64_t count,
                      settings by, vec *sums) {
    const cutting *k = &j->cutting;
    const line input = line_of(k, &j->op->input, at, t, false),
               grad = line_of(k, &j->op->grad_output, at, t, false);
    const vec u = get_strided(input.first, input.stride, i, count) + by.bias;
    const vec du = pulled_back(get_strided(grad.first, grad.stride, i, count), u, by, sums);
    if (!avk_present(&j->op->grad_input)) return;
    const line to = line_of(k, &j->op->grad_input, at, t, j->streams);
    put_strided(to.first, to.stride, i, count, du);
}

static void do_items(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    job j = *(const job *)argument;
    const avk_snake_backward_desc op = *j.op;
    const cutting *k = &j.cutting;
    const parameters *p = &j.parameters;
    j.op = &op;
    for (int64_t index = begin; index < end; index++) {
        const item at = item_at(k, index);
        const int64_t part = at.n * k->segments + at.begin / k->segment;
        for (int64_t c = 0; k->channels_last && c < k->channels; c += LANES) {
            vec sums[SUMS] = {0};
            const settings by = settings_from(p, c);
            for (int64_t t = 0; t < at.count; t++) do_vector(&j, &at, t, c, k->channels, by, sums);
            UNROLLED(s, SUMS) store(sum_at(p, part, s, c), sums[s]);
        }
        if (k->channels_last) continue;
        const settings by = settings_of(p, at.c);
        double totals[SUMS] = {0};
        for (int64_t first = 0; first < at.count; first += CHANNELS_SEGMENT * LANES) {
            vec sums[SUMS] = {0};
            for (int64_t i = first; i < avk_min(first + CHANNELS_SEGMENT * LANES, at.count);
                 i += LANES)
                do_vector(&j, &at, 0, i, at.count, by, sums);
            UNROLLED(s, SUMS) totals[s] += total_of(sums[s]);
        }
        UNROLLED(s, SUMS) *sum_at(p, part, s, at.c) = (float)totals[s];
    }
}

static void do_short_items(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    for (int64_t index = begin; index < end; index++) {
        const item at = short_item_at(&j->cutting, index);
        const settings by = settings_from(&j->parameters, at.c);
        vec x[SHORT_ROW], g[SHORT_ROW], sums[SUMS] = {0};
        read_samples(x, &j->op->input, at.n, at.c, 0, at.count);
        read_samples(g, &j->op->grad_output, at.n, at.c, 0, at.count);
        for (int64_t t = 0; t < at.count; t++) g[t] = pulled_back(g[t], x[t] + by.bias, by, sums);
        if (avk_present(&j->op->grad_input))
            write_samples(&j->op->grad_input, at.n, at.c, 0, at.count, g);
        UNROLLED(s, SUMS) store(sum_at(&j->parameters, at.n, s, at.c), sums[s]);
    }
}

static job job_of(const avk_call *call) {
    const avk_snake_backward_desc *op = call->desc;
    job j = {op, cutting_of(&op->input), PARAMETERS_OF(op, call)};
    j.parameters.parts = op->input.shape[0] * j.cutting.segments;
    j.parameters.gradients[BY_A] = &op->grad_alpha;
    j.parameters.gradients[BY_B] = &op->grad_beta;
    j.parameters.gradients[BY_BIAS] = &op->grad_bias;
    j.streams = worth_streaming(&op->grad_input) && !j.cutting.channels_last;
    return j;
}

static size_t workspace(const avk_call *call) {
    const job j = job_of(call);
    return table_bytes(&j.parameters);
}

static void backward(const avk_call *call) {
    const job j = job_of(call);
    const avk_tensor *input = &j.op->input;
    write_settings(call, &j.parameters);
    if (has_short_rows(input))
        for_each_short_item(call, input, 80, do_short_items, &j);
    else
        avk_parallel_for(call, j.cutting.items, 2 * item_cost(&j.cutting), do_items, &j);
    finish_sums(call, &j.parameters);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, snake_backward, backward, AVK_FLUSH_SUBNORMALS,
                  .accepts = fits_float, .workspace = workspace);
