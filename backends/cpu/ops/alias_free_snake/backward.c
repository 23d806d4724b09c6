/* The alias-free Snake's gradients, from x alone. ds is grad_output through the reversed `down`,
 * periodic.h turns it into du, and grad_input is du through the reversed `up`. Whatever a clamp
 * sends to the end of a row is added there by scalar code.
 *
 * along.h gives the tiling. The sums are float within a block and double within a segment. */
#include "backends/cpu/ops/alias_free_snake/along.h"

enum { COST_PER_VECTOR = 110, REACH = 3 };

/* One block. `grads` holds ds and then du. The arrays run from pair begin - HALO on. */
typedef struct block {
    _Alignas(vec) phase_arrays grads, u;
    int64_t begin, count, length;
    int64_t own; /* the pairs that count towards this block's sums, in whole vectors */
} block;

INLINE filter backwards(const float *taps) {
    filter f;
    UNROLLED(q, TAPS) f.taps[q] = splat(taps[TAPS - 1 - q]);
    return f;
}

static int64_t place_of(const block *b, int64_t pair) {
    return pair - b->begin + HALO;
}

static int64_t pairs_of(const block *b) {
    return b->own + 2 * HALO;
}

static void spread_grad(block *b, const channel_rows *grad, const filters *f, vec *buffer) {
    const int64_t pairs = pairs_of(b), first = b->begin - HALO - (TAPS - 1) - f->down_from[0];
    const float *g = samples_of(grad, first, pairs + TAPS, 0, /*pads_with_zeros=*/true, buffer);
    const filter second = backwards(f->down[1]);
    filter_twice(b->grads, g, pairs, backwards(f->down[0]), second);
    for (int64_t i = 0; f->down_from[0] != f->down_from[1] && i < pairs; i += LANES)
        store(b->grads[1] + i, apply(&second, g + i + 1));
}

/* Gives ds beyond the row's ends to those ends, for which it stands; or with `drops`, forgets it.
 */
static void fold_ends(block *b, const filters *f, bool drops) {
    const int64_t first = b->begin - HALO, begin = 2 * first - f->parity, last = 2 * b->length - 1;
    const int64_t end = begin + 2 * pairs_of(b);
    for (int64_t m = begin; m < 0; m++) {
        if (!drops) *value_of(b->grads, f, first, 0) += *value_of(b->grads, f, first, m);
        *value_of(b->grads, f, first, m) = 0;
    }
    for (int64_t m = last + 1; m < end; m++) {
        if (!drops) *value_of(b->grads, f, first, last) += *value_of(b->grads, f, first, m);
        *value_of(b->grads, f, first, m) = 0;
    }
}

/* Turns ds into du. */
static void pass_activation(block *b, settings by, const row *rows, double *totals) {
    vec sums[SUMS] = {0};
    for (int64_t i = 0, own = b->own; i < own + 2 * HALO; i += LANES) {
        UNROLLED(r, 3) prefetch_near(address_of(rows[r], b->begin + LEAD + i));
        vec with[SUMS] = {sums[BY_A], sums[BY_B]};
        UNROLLED(phase, PHASES)
            store(b->grads[phase] + i,
                  pulled_back(load(b->grads[phase] + i), load(b->u[phase] + i), by, with));
        if (i >= HALO && i < HALO + own) sums[BY_A] = with[BY_A], sums[BY_B] = with[BY_B];
    }
    totals[BY_A] += total_of(sums[BY_A]);
    totals[BY_B] += total_of(sums[BY_B]);
}

/* The gradient of the padded input's samples [begin, end), from the pairs within the row. */
static float padded_gradient(const block *b, const filters *f, int64_t begin, int64_t end) {
    float sum = 0;
    for (int64_t t = begin; !f->pads_with_zeros && t < end; t++)
        for (int64_t p = avk_max(t - 2, 0); p <= avk_min(t + 3, b->length); p++)
            for (int phase = 0; phase < PHASES; phase++)
                sum += f->up[phase][t + 3 - p] * b->grads[phase][place_of(b, p)];
    return sum;
}

static void write_gradient(const block *b, const channel_rows *output, const filters *f) {
    const filter up[] = {backwards(f->up[0]), backwards(f->up[1])};
    const int64_t count = b->count, length = b->length, lead = HALO - (TAPS - 1) - f->up_from;
    const float head = b->begin == 0 ? padded_gradient(b, f, -REACH, 0) : 0;
    const float tail =
        b->begin + count == length ? padded_gradient(b, f, length, length + REACH) : 0;
    const float *grads[] = {b->grads[0] + lead, b->grads[1] + lead};
    for (int64_t t = 0; t < count; t += LANES) {
        vec sum = apply(&up[0], grads[0] + t) + apply(&up[1], grads[1] + t);
        if (t == 0) sum = add_where(equal(lane_numbers(), splat(0)), sum, splat(head));
        if (t + LANES >= count)
            sum = add_where(equal(lane_numbers(), splat((float)(count - 1 - t))), sum, splat(tail));
        put_first(output, b->begin + t, sum);
    }
}

static void do_segment(const job *j, const filters *f, const segment *at) {
    const settings by = settings_of(&j->parameters, at->c);
    const channel_rows input = row_in(j->input, at), grad = row_in(j->grad, at);
    const channel_rows output = avk_present(j->output) ? row_in(j->output, at) : input;
    vec buffer[SPAN / LANES];
    double totals[SUMS] = {0};
    block b;
    b.length = input.width;
    for (b.begin = at->begin; b.begin < at->end; b.begin += BLOCK) {
        b.count = avk_min(BLOCK, at->end - b.begin);
        b.own = avk_round_up(b.count + (b.begin + b.count == b.length), LANES);
        spread_grad(&b, &grad, f, buffer);
        fold_ends(&b, f, /*drops=*/false);
        const float *x = samples_of(&input, b.begin - HALO + f->up_from, pairs_of(&b) + TAPS - 1,
                                    (lanes){by.bias}.at[0], f->pads_with_zeros, buffer);
        filter_twice(b.u, x, pairs_of(&b), forwards(f->up[0]), forwards(f->up[1]));
        pass_activation(&b, by, (row[]){input.first, grad.first, output.first}, totals);
        if (!avk_present(j->output)) continue;
        fold_ends(&b, f, /*drops=*/true); /* 0 times a NaN of x */
        write_gradient(&b, &output, f);
    }
    UNROLLED(s, SUMS) *sum_at(&j->parameters, at->part, s, at->c) = (float)totals[s];
}

void backward_along(const avk_call *call, const job *j) {
    for_each_segment(call, j, COST_PER_VECTOR, do_segment);
}
