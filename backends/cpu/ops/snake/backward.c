/* The Snake's gradients, from u = input + bias alone:
 *     du = g (1 + 2 a sin cos / b)      da = 2 sum of g u sin cos / b      db = -sum of g sin^2 /
 * b^2 snake.h gives the tiling. Each segment has its own sums, so their order is fixed. */
#include "backends/cpu/ops/snake/snake.h"

enum { BY_A, BY_B, BY_BIAS, SUMS };

typedef struct job {
    const avk_snake_backward_desc *op;
    cutting cutting;
    float *sums; /* [batch item][segment][SUMS][channel] */
    bool streams;
} job;

/* Adds one vector's terms to the sums. Lanes past the line's end have a gradient of 0. */
INLINE void do_vector(const job *j, const item *at, int64_t t, int64_t i, int64_t count, int64_t c,
                      vec *sums) {
    const cutting *k = &j->cutting;
    const line input = line_of(k, &j->op->input, at, t, false),
               grad = line_of(k, &j->op->grad_output, at, t, false);
    const vec rate = setting(k, RATE, c),
              u = get_strided(input.first, input.stride, i, count) + setting(k, BIAS, c);
    const vec g = get_strided(grad.first, grad.stride, i, count),
              angle = reduce_half_turns(u * rate);
    const vec sine = sin_half_turns(angle), by_sine = g * sine,
              by_both = by_sine * cos_half_turns(angle);
    const vec du = vfma(by_both, rate * setting(k, GAIN, c) * 6.28318531f, g);
    sums[BY_A] = vfma(by_both, u, sums[BY_A]), sums[BY_B] = vfma(by_sine, sine, sums[BY_B]),
    sums[BY_BIAS] += du;
    if (!avk_present(&j->op->grad_input)) return;
    const line to = line_of(k, &j->op->grad_input, at, t, j->streams);
    put_strided(to.first, to.stride, i, count, du);
}

static void do_items(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    job j = *(const job *)argument;
    const avk_snake_backward_desc op = *j.op;
    const cutting *k = &j.cutting;
    j.op = &op;
    for (int64_t index = begin; index < end; index++) {
        const item at = item_at(k, index);
        float *to = j.sums + (at.n * k->segments + at.begin / k->segment) * SUMS * k->pitch;
        for (int64_t c = 0; k->channels_last && c < k->channels; c += LANES) {
            vec sums[SUMS] = {0};
            for (int64_t t = 0; t < at.count; t++) do_vector(&j, &at, t, c, k->channels, c, sums);
            UNROLLED(s, SUMS) store(to + s * k->pitch + c, sums[s]);
        }
        if (k->channels_last) continue;
        double totals[SUMS] = {0};
        for (int64_t first = 0; first < at.count; first += CHANNELS_SEGMENT * LANES) {
            vec sums[SUMS] = {0};
            for (int64_t i = first; i < avk_min(first + CHANNELS_SEGMENT * LANES, at.count);
                 i += LANES)
                do_vector(&j, &at, 0, i, at.count, at.c, sums);
            UNROLLED(s, SUMS) totals[s] += total_of(sums[s]);
        }
        UNROLLED(s, SUMS) to[s * k->pitch + at.c] = (float)totals[s];
    }
}

static void store_at(const avk_tensor *to, int64_t c, double value) {
    if (avk_present(to)) avk_store(to->data, to->dtype, c * to->strides[0], value);
}

static void finish_channels(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    const avk_snake_backward_desc *op = j->op;
    const bool has_beta = avk_present(&op->beta), linear = op->linear_scale;
    for (int64_t c = begin; c < end; c++) {
        double sums[SUMS] = {0};
        for (int64_t i = 0; i < op->input.shape[0] * j->cutting.segments * SUMS; i++)
            sums[i % SUMS] += j->sums[i * j->cutting.pitch + c];
        const double b = scale_of(has_beta ? &op->beta : &op->alpha, linear, c),
                     gain = 1 / (b + AVK_SNAKE_EPSILON);
        const double by_a = 2 * sums[BY_A] * gain * (linear ? 1 : scale_of(&op->alpha, linear, c));
        const double by_b = -sums[BY_B] * gain * gain * (linear ? 1 : b);
        store_at(&op->grad_alpha, c, has_beta ? by_a : by_a + by_b);
        store_at(&op->grad_beta, c, by_b);
        store_at(&op->grad_bias, c, sums[BY_BIAS]);
    }
}

static size_t workspace(const avk_call *call) {
    const avk_snake_backward_desc *op = call->desc;
    const cutting k = cutting_of(call, &op->input);
    return (size_t)((SETTINGS + op->input.shape[0] * k.segments * SUMS) * k.pitch) * sizeof(float);
}

static void backward(const avk_call *call) {
    const avk_snake_backward_desc *op = call->desc;
    const cutting k = cutting_of(call, &op->input);
    const job j = {op, k, k.settings + SETTINGS * k.pitch,
                   worth_streaming(&op->grad_input) && !k.channels_last};
    write_settings(&k, &op->alpha, &op->beta, &op->bias, op->linear_scale);
    avk_parallel_for(call, k.items, 2 * item_cost(&k), do_items, &j);
    avk_parallel_for(call, k.channels, 200 + op->input.shape[0] * k.segments * SUMS,
                     finish_channels, &j);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, snake_backward, backward, AVK_FLUSH_SUBNORMALS,
                  .accepts = fits_float, .workspace = workspace);
