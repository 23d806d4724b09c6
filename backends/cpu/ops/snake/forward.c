/* output = u + sin^2(a u) / b, for u = input + bias. snake.h gives the tiling. */
#include "backends/cpu/ops/snake/snake.h"

typedef struct job {
    const avk_snake_desc *op;
    cutting cutting;
    parameters parameters;
    bool streams;
} job;

INLINE void activate_line(line to, line from, int64_t count, const job *j, int64_t c, bool across) {
    enum { AHEAD = 512 };
    settings by = settings_of(&j->parameters, c);
    for (int64_t i = 0; i < count; i += LANES) {
        if (across) by = settings_from(&j->parameters, i);
        prefetch_near(address_of(from.first, i + AHEAD));
        const vec u = get_strided(from.first, from.stride, i, count) + by.bias;
        put_strided(to.first, to.stride, i, count, activated(u, by));
    }
}

/* Dense rows get a loop of their own, with few enough variables for the registers. */
INLINE void do_line(line to, line from, int64_t count, const job *j, int64_t c) {
    if (to.stride == 1 && from.stride == 1 && !j->cutting.channels_last)
        activate_line((line){to.first, 1}, (line){from.first, 1}, count, j, c, /*across=*/false);
    else
        activate_line(to, from, count, j, c, j->cutting.channels_last);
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
                    k->channels_last ? k->channels : at.count, &j, at.c);
    }
}

static void do_short_items(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    for (int64_t index = begin; index < end; index++) {
        const item at = short_item_at(&j->cutting, index);
        const settings by = settings_from(&j->parameters, at.c);
        vec x[SHORT_ROW];
        read_samples(x, &j->op->input, at.n, at.c, 0, at.count);
        for (int64_t t = 0; t < at.count; t++) x[t] = activated(x[t] + by.bias, by);
        write_samples(&j->op->output, at.n, at.c, 0, at.count, x);
    }
}

static job job_of(const avk_call *call) {
    const avk_snake_desc *op = call->desc;
    return (job){op, cutting_of(&op->input), PARAMETERS_OF(op, call),
                 worth_streaming(&op->output) && op->output.data != op->input.data &&
                     (op->output.strides[2] == 1 || fills_lines(op->output.shape[1]))};
}

static size_t workspace(const avk_call *call) {
    const job j = job_of(call);
    return table_bytes(&j.parameters);
}

static void forward(const avk_call *call) {
    const job j = job_of(call);
    const avk_tensor *input = &j.op->input;
    write_settings(call, &j.parameters);
    if (has_short_rows(input))
        for_each_short_item(call, input, 40, do_short_items, &j);
    else
        avk_parallel_for(call, j.cutting.items, item_cost(&j.cutting), do_items, &j);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, snake, forward, AVK_FLUSH_SUBNORMALS, .accepts = fits_float,
                  .workspace = workspace);
