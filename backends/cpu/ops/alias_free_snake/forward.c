/* The alias-free Snake: upsample, s = u + sin^2(a u) / b, downsample. along.h gives the tiling. */
#include "backends/cpu/ops/alias_free_snake/along.h"

enum { COST_PER_VECTOR = 70 };

static void activate(phase_arrays s, int64_t pairs, settings by, row input, row output) {
    for (int64_t p = 0; p < pairs; p += LANES) {
        prefetch_near(address_of(input, p + LEAD));
        prefetch_near(address_of(output, p + BLOCK));
        UNROLLED(phase, PHASES) store(s[phase] + p, activated(load(s[phase] + p), by));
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

static void downsample(row output, int64_t apart, int64_t count, phase_arrays s, const filters *f) {
    const filter down[] = {forwards(f->down[0]), forwards(f->down[1])};
    const float *firsts = s[0] + (f->down_from[0] - f->down_from[1]);
    for (int64_t t = 0; t < count; t += LANES)
        put_strided(output, apart, t, count,
                    apply(&down[0], firsts + t) + apply(&down[1], s[1] + t));
}

static void do_segment(const job *j, const filters *f, const segment *at) {
    const settings by = settings_of(&j->parameters, at->c);
    const channel_rows input = row_in(j->input, at), output = row_in(j->output, at);
    _Alignas(vec) phase_arrays s;
    vec buffer[SPAN / LANES];
    for (int64_t t = at->begin; t < at->end; t += BLOCK) {
        const int64_t count = avk_min(BLOCK, at->end - t);
        const int64_t first = t + f->down_from[1],
                      pairs = avk_round_up(avk_round_up(count, LANES) + TAPS, LANES);
        const float *x = samples_of(&input, first + f->up_from, pairs + TAPS - 1,
                                    (lanes){by.bias}.at[0], f->pads_with_zeros, buffer);
        filter_twice(s, x, pairs, forwards(f->up[0]), forwards(f->up[1]));
        const row to = advanced(output.first, t * output.apart);
        activate(s, pairs, by, advanced(input.first, t * input.apart), to);
        repeat_ends(s, f, first, pairs, input.width);
        downsample(to, output.apart, count, s, f);
    }
}

void forward_along(const avk_call *call, const job *j) {
    for_each_segment(call, j, COST_PER_VECTOR, do_segment);
}
