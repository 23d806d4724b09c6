/* The alias-free Snake's gradients, from x alone. With ds the gradient of s:
 *     du = ds (1 + a sin(2 a u) / b)
 *     da = sum of ds u sin(2 a u) / b        db = -sum of ds sin^2(a u) / b^2
 * ds is grad_output through the reversed `down`, and grad_input is du through the reversed `up`.
 * Whatever a clamp sends to the end of a row is added there by scalar code.
 *
 * alias_free_snake.h gives the tiling. The sums for a and b are float within a block and double
 * beyond, and each segment has its own, so their order is fixed. */
#include "backends/cpu/ops/alias_free_snake/alias_free_snake.h"
#include "core/ops/alias_free_snake.h"

enum { COST_PER_VECTOR = 110, REACH = 3 };

/* The sums of ds u sin cos and of ds sin^2. */
typedef struct sums {
    double by_a, by_b;
} sums;

typedef struct job {
    const avk_alias_free_snake_backward_desc *op;
    filters filters;
    sums *of_segments; /* NULL if neither parameter's gradient is wanted */
} job;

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

static void spread_grad(block *b, row grad, const filters *f, vec *buffer) {
    const int64_t pairs = pairs_of(b), first = b->begin - HALO - (TAPS - 1) - f->down_from[0];
    const float *g =
        samples_of(grad, b->length, first, pairs + TAPS, 0, /*pads_with_zeros=*/true, buffer);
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
static void pass_activation(block *b, scales by, const row *rows, sums *total) {
    const vec rate = splat((float)(by.a / PI));
    const vec gain = splat((float)(2 * by.a / (by.b + AVK_SNAKE_EPSILON)));
    vec by_a = splat(0), by_b = splat(0);
    for (int64_t i = 0, own = b->own; i < own + 2 * HALO; i += LANES) {
        UNROLLED(r, 3) prefetch_near(address_of(rows[r], b->begin + LEAD + i));
        const vec u[] = {load(b->u[0] + i), load(b->u[1] + i)};
        UNROLLED(phase, PHASES) {
            const vec angle = reduce_half_turns(u[phase] * rate), ds = load(b->grads[phase] + i);
            const vec sine = sin_half_turns(angle), by_sine = ds * sine;
            const vec by_both = by_sine * cos_half_turns(angle);
            store(b->grads[phase] + i, vfma(by_both, gain, ds));
            if (i < HALO || i >= HALO + own) continue;
            by_a = vfma(by_both, u[phase], by_a);
            by_b = vfma(by_sine, sine, by_b);
        }
    }
    total->by_a += total_of(by_a);
    total->by_b += total_of(by_b);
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

static void write_gradient(const block *b, row output, const filters *f) {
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
        put_until(output, t, count, sum);
    }
}

static void do_stretch(const void *argument, const stretch *at) {
    const job *j = argument;
    const avk_alias_free_snake_backward_desc *op = j->op;
    const filters *f = &j->filters;
    const scales by = scales_of(&op->alpha, &op->beta, &op->bias, op->linear_scale, at->c);
    const row input = at->input, grad = at->grad, output = at->output;
    vec buffer[SPAN / LANES];
    sums total = j->of_segments ? j->of_segments[at->segment] : (sums){0};
    block b;
    b.length = at->length;
    for (b.begin = at->begin; b.begin < at->end; b.begin += BLOCK) {
        b.count = avk_min(BLOCK, at->end - b.begin);
        b.own = avk_round_up(b.count + (b.begin + b.count == b.length), LANES);
        prefetch_some(at->ahead);
        spread_grad(&b, grad, f, buffer);
        fold_ends(&b, f, /*drops=*/false);
        const float *x = samples_of(input, b.length, b.begin - HALO + f->up_from,
                                    pairs_of(&b) + TAPS - 1, by.bias, f->pads_with_zeros, buffer);
        filter_twice(b.u, x, pairs_of(&b), forwards(f->up[0]), forwards(f->up[1]));
        pass_activation(&b, by, (row[]){input, grad, output}, &total);
        if (!avk_present(&op->grad_input)) continue;
        fold_ends(&b, f, /*drops=*/true); /* 0 times a NaN of x */
        write_gradient(&b, advanced(output, b.begin), f);
    }
    if (j->of_segments) j->of_segments[at->segment] = total;
}

static void finish_channels(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    const avk_alias_free_snake_backward_desc *op = j->op;
    const int64_t *shape = op->input.shape, segments = avk_ceil_div(shape[2], SEGMENT);
    for (int64_t c = begin; c < end; c++) {
        sums total = {0};
        for (int64_t n = 0; n < shape[0]; n++)
            for (int64_t s = 0; s < segments; s++) {
                const sums *part = &j->of_segments[(n * shape[1] + c) * segments + s];
                total = (sums){total.by_a + part->by_a, total.by_b + part->by_b};
            }
        const scales by = scales_of(&op->alpha, &op->beta, &op->bias, op->linear_scale, c);
        const double b = by.b + AVK_SNAKE_EPSILON;
        const double by_alpha = 2 * total.by_a / b * (op->linear_scale ? 1 : by.a);
        const double by_beta = -total.by_b / (b * b) * (op->linear_scale ? 1 : by.b);
        if (avk_present(&op->grad_alpha))
            avk_store(op->grad_alpha.data, op->grad_alpha.dtype, c,
                      avk_present(&op->beta) ? by_alpha : by_alpha + by_beta);
        if (avk_present(&op->grad_beta))
            avk_store(op->grad_beta.data, op->grad_beta.dtype, c, by_beta);
    }
}

static walk walk_of(const avk_alias_free_snake_backward_desc *op, const job *j) {
    return (walk){&op->input, &op->grad_output, &op->grad_input, COST_PER_VECTOR, do_stretch, j};
}

static size_t sums_bytes(const avk_alias_free_snake_backward_desc *op) {
    const int64_t *shape = op->input.shape;
    if (!avk_present(&op->grad_alpha) && !avk_present(&op->grad_beta)) return 0;
    return (size_t)(shape[0] * shape[1] * avk_ceil_div(shape[2], SEGMENT)) * sizeof(sums);
}

/* The sums follow what the walk needs. */
static size_t workspace(const avk_call *call) {
    const walk w = walk_of(call->desc, NULL);
    return walk_workspace(call, &w) + sums_bytes(call->desc);
}

static void backward(const avk_call *call) {
    enum { COST_PER_CHANNEL = 200 };
    const avk_alias_free_snake_backward_desc *op = call->desc;
    const int64_t *shape = op->input.shape;
    job j = {op, read_filters(&op->up, &op->down, op->causal)};
    const walk w = walk_of(op, &j);
    if (sums_bytes(op))
        j.of_segments =
            memset((char *)call->workspace + walk_workspace(call, &w), 0, sums_bytes(op));
    for_each_stretch(call, &w, call->workspace);
    if (j.of_segments)
        avk_parallel_for(call, shape[1], COST_PER_CHANNEL + shape[0] * shape[2] / SEGMENT,
                         finish_channels, &j);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, alias_free_snake_backward, backward, AVK_FLUSH_SUBNORMALS,
                  .accepts = fits_float, .workspace = workspace, .except = dense_parameters);
