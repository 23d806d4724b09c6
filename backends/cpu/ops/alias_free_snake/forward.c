/* The alias-free Snake: upsample, s = u + sin^2(a u) / b, downsample. alias_free_snake.h gives the
 * tiling. */
#include "backends/cpu/ops/alias_free_snake/alias_free_snake.h"
#include "core/ops/alias_free_snake.h"

enum { COST_PER_VECTOR = 70 };

typedef struct job {
    const avk_alias_free_snake_desc *op;
    filters filters;
} job;

static void activate(phase_arrays s, int64_t pairs, scales by, row input, row output) {
    const vec rate = splat((float)(by.a / PI));
    const vec gain = splat((float)(1 / (by.b + AVK_SNAKE_EPSILON)));
    for (int64_t p = 0; p < pairs; p += LANES) {
        prefetch_near(address_of(input, p + LEAD));
        prefetch_near(address_of(output, p + BLOCK));
        UNROLLED(phase, PHASES) {
            const vec u = load(s[phase] + p), sine = sin_half_turns(reduce_half_turns(u * rate));
            store(s[phase] + p, vfma(sine * gain, sine, u));
        }
    }
}

/* Past the ends of a row, s repeats. The arrays start at pair `first`. */
static void repeat_ends(phase_arrays s, const filters *f, int64_t first, int64_t pairs,
                        int64_t length) {
    const int64_t begin = 2 * first - f->parity;
    for (int64_t m = begin; m < 0; m++) *value_of(s, f, first, m) = *value_of(s, f, first, 0);
    for (int64_t m = 2 * length; m < begin + 2 * pairs; m++)
        *value_of(s, f, first, m) = *value_of(s, f, first, 2 * length - 1);
}

static void downsample(row output, int64_t count, phase_arrays s, const filters *f) {
    const filter down[] = {forwards(f->down[0]), forwards(f->down[1])};
    const float *firsts = s[0] + (f->down_from[0] - f->down_from[1]);
    for (int64_t t = 0; t < count; t += LANES)
        put_until(output, t, count, apply(&down[0], firsts + t) + apply(&down[1], s[1] + t));
}

static void do_stretch(const void *argument, const stretch *at) {
    const job *j = argument;
    const avk_alias_free_snake_desc *op = j->op;
    const filters *f = &j->filters;
    const scales by = scales_of(&op->alpha, &op->beta, &op->bias, op->linear_scale, at->c);
    const row input = at->input, output = at->output;
    _Alignas(vec) phase_arrays s;
    vec buffer[SPAN / LANES];
    for (int64_t t = at->begin; t < at->end; t += BLOCK) {
        const int64_t count = avk_min(BLOCK, at->end - t);
        const int64_t first = t + f->down_from[1],
                      pairs = avk_round_up(avk_round_up(count, LANES) + TAPS, LANES);
        const float *x = samples_of(input, at->length, first + f->up_from, pairs + TAPS - 1,
                                    by.bias, f->pads_with_zeros, buffer);
        prefetch_some(at->ahead);
        filter_twice(s, x, pairs, forwards(f->up[0]), forwards(f->up[1]));
        activate(s, pairs, by, advanced(input, t), advanced(output, t));
        repeat_ends(s, f, first, pairs, at->length);
        downsample(advanced(output, t), count, s, f);
    }
}

static walk walk_of(const avk_alias_free_snake_desc *op, const job *j) {
    return (walk){&op->input, NULL, &op->output, COST_PER_VECTOR, do_stretch, j};
}

static size_t workspace(const avk_call *call) {
    const walk w = walk_of(call->desc, NULL);
    return walk_workspace(call, &w);
}

static void forward(const avk_call *call) {
    const avk_alias_free_snake_desc *op = call->desc;
    const job j = {op, read_filters(&op->up, &op->down, op->causal)};
    const walk w = walk_of(op, &j);
    for_each_stretch(call, &w, call->workspace);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, alias_free_snake, forward, AVK_FLUSH_SUBNORMALS,
                  .accepts = fits_float, .workspace = workspace, .except = dense_parameters);
