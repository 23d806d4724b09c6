/* output = u + sin^2(a u) / b, for u = input + bias. snake.h gives the tiling. */
#include "backends/cpu/ops/snake/snake.h"

typedef struct job {
    const avk_snake_desc *op;
    cutting cutting;
    bool streams;
} job;

INLINE void do_line(line to, line from, int64_t count, const cutting *k, int64_t c) {
    enum { AHEAD = 512 };
    vec rate = setting(k, RATE, c), gain = setting(k, GAIN, c), bias = setting(k, BIAS, c);
    for (int64_t i = 0; i < count; i += LANES) {
        if (k->channels_last)
            rate = setting(k, RATE, i), gain = setting(k, GAIN, i), bias = setting(k, BIAS, i);
        prefetch_near(address_of(from.first, i + AHEAD));
        const vec u = get_strided(from.first, from.stride, i, count) + bias;
        const vec sine = sin_half_turns(reduce_half_turns(u * rate));
        put_strided(to.first, to.stride, i, count, vfma(sine * gain, sine, u));
    }
}

static void do_items(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job j = *(const job *)argument;
    const cutting *k = &j.cutting;
    for (int64_t index = begin; index < end; index++) {
        const item at = item_at(k, index);
        for (int64_t t = 0; t < (k->channels_last ? at.count : 1); t++)
            do_line(line_of(k, &j.op->output, &at, t, j.streams),
                    line_of(k, &j.op->input, &at, t, false),
                    k->channels_last ? k->channels : at.count, k, at.c);
    }
}

static size_t workspace(const avk_call *call) {
    return (size_t)(SETTINGS *
                    cutting_of(call, &((const avk_snake_desc *)call->desc)->input).pitch) *
           sizeof(float);
}

static void forward(const avk_call *call) {
    const avk_snake_desc *op = call->desc;
    const job j = {op, cutting_of(call, &op->input),
                   worth_streaming(&op->output) && op->output.data != op->input.data};
    write_settings(&j.cutting, &op->alpha, &op->beta, &op->bias, op->linear_scale);
    avk_parallel_for(call, j.cutting.items, item_cost(&j.cutting), do_items, &j);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, snake, forward, AVK_FLUSH_SUBNORMALS, .accepts = fits_float,
                  .workspace = workspace);
