/* softsplat's gradients, gathered from each source pixel's four corners:
 *     grad_input[c] = sum of grad[c] share weight / divisor
 *     pull          = (sum over c of grad[c] input[c] - drag) / divisor
 * The weight's gradient is the sum of share x pull, and the flow's follows from the shares' slopes.
 * splat.c computes divisor and drag; in the mode `sum` they are 1 and 0. An item is a row.
 *
 * weight / divisor may overflow at a corner whose share is 0, so the share always comes first. */
#include "backends/cpu/vector/splat.h"

typedef struct job {
    const avk_softsplat_backward_desc *op;
    splatting splat;
} job;

/* Where a vector of pixels lands. Corners outside the image have no share, and look at pixel 0. */
typedef struct landing {
    straddle down, across;
    mask inside[CORNERS];
    ivec rows[CORNERS], columns[CORNERS];
} landing;

INLINE mask within(vec at, int64_t size) {
    return at_least(at, splat(0)) & below(at, splat((float)size));
}

INLINE landing landing_of(const avk_tensor *flow, int64_t n, int64_t y, int64_t x) {
    const int64_t height = flow->shape[2], width = flow->shape[3];
    landing l = {land(get_pixels(flow, 1, (pixels){n, y, x}), splat((float)y)),
                 land(get_pixels(flow, 0, (pixels){n, y, x}), lane_numbers() + (float)x)};
    UNROLLED(k, CORNERS) {
        const vec to_y = l.down.first + (float)(k >> 1), to_x = l.across.first + (float)(k & 1);
        l.inside[k] = within(to_y, height) & within(to_x, width);
        l.rows[k] = to_int(pick(l.inside[k], to_y, splat(0)));
        l.columns[k] = to_int(pick(l.inside[k], to_x, splat(0)));
    }
    return l;
}

/* One plane of a tensor at corner k; 0 where that is outside. */
static vec at_corner(const avk_tensor *t, int64_t n, int64_t c, const landing *l, int k) {
    const lanes at = {.ints = l->rows[k] * (int32_t)t->strides[2] +
                              l->columns[k] * (int32_t)t->strides[3]};
    return pick(l->inside[k], gather(row_of(t, n, c, 0), &at), splat(0));
}

static void put_if_wanted(const avk_tensor *t, int64_t n, int64_t c, int64_t y, int64_t x, vec a) {
    if (avk_present(t)) put_pixels(t, c, (pixels){n, y, x}, a);
}

static void do_vector(const job *j, int64_t n, int64_t y, int64_t x) {
    const avk_softsplat_backward_desc *op = j->op;
    const bool divides = op->mode != AVK_SPLAT_SUM;
    const landing l = landing_of(&op->flow, n, y, x);
    const vec weight = weight_of(&j->splat, n, y, x);
    reciprocal gains[CORNERS];
    vec factors[CORNERS], dots[CORNERS];
    UNROLLED(k, CORNERS) {
        const vec share = l.down.shares[k >> 1] * l.across.shares[k & 1];
        gains[k] = divides ? reciprocal_of(pick(
                                 l.inside[k], at_corner(&j->splat.divisors, n, 0, &l, k), splat(1)))
                           : (reciprocal){.scale = splat(1), .rest = splat(1)};
        factors[k] = pick(l.inside[k], divided(share * weight, gains[k]), splat(0));
        dots[k] = divides && j->splat.grad ? -at_corner(&j->splat.drag, n, 0, &l, k) : splat(0);
    }
    for (int64_t c = 0; c < op->input.shape[1]; c++) {
        const vec input = get_pixels(&op->input, c, (pixels){n, y, x});
        vec by_input = splat(0);
        UNROLLED(k, CORNERS) {
            const vec grad = at_corner(&op->grad_output, n, c, &l, k);
            by_input = vfma(grad, factors[k], by_input);
            dots[k] = vfma(grad, input, dots[k]);
        }
        put_if_wanted(&op->grad_input, n, c, y, x, by_input);
    }
    vec by_x = splat(0), by_y = splat(0), by_metric = splat(0);
    UNROLLED(k, CORNERS) {
        const vec tall = l.down.shares[k >> 1], wide = l.across.shares[k & 1];
        const vec slope_x = divided((k & 1 ? tall : -tall) * weight, gains[k]);
        const vec slope_y = divided((k >> 1 ? wide : -wide) * weight, gains[k]);
        const vec slope_metric =
            op->mode == AVK_SPLAT_SOFT ? factors[k] : divided(tall * wide, gains[k]);
        by_x = add_where(l.inside[k], by_x, dots[k] * slope_x);
        by_y = add_where(l.inside[k], by_y, dots[k] * slope_y);
        by_metric = add_where(l.inside[k], by_metric, dots[k] * slope_metric);
    }
    put_if_wanted(&op->grad_flow, n, 0, y, x, by_x);
    put_if_wanted(&op->grad_flow, n, 1, y, x, by_y);
    put_if_wanted(&op->grad_metric, n, 0, y, x, by_metric);
}

static void do_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    const int64_t height = j->op->input.shape[2], width = j->op->input.shape[3];
    for (int64_t item = begin; item < end; item++)
        for (int64_t x = 0; x < width; x += LANES) do_vector(j, item / height, item % height, x);
}

/* The workspace holds the divisors and drag, and then what the splat needs. */
static size_t plane_bytes(const avk_tensor *input) {
    const int64_t count = avk_element_count(input) / input->shape[1];
    return (size_t)avk_round_up(count * (int64_t)sizeof(float), AVK_ALIGNMENT);
}

static size_t workspace(const avk_call *call) {
    const avk_softsplat_backward_desc *op = call->desc;
    if (op->mode == AVK_SPLAT_SUM) return 0;
    return 2 * plane_bytes(&op->input) + splat_workspace(call, &op->input);
}

static void backward(const avk_call *call) {
    enum { COST_PER_ELEMENT = 12 };
    const avk_softsplat_backward_desc *op = call->desc;
    const int64_t *shape = op->input.shape;
    job j = {.op = op,
             .splat = {.input = &op->input,
                       .flow = &op->flow,
                       .metric = &op->metric,
                       .mode = op->mode,
                       .eps = op->eps}};
    if (op->mode != AVK_SPLAT_SUM) {
        const int64_t plane[] = {shape[0], 1, shape[2], shape[3]};
        const size_t bytes = plane_bytes(&op->input);
        char *memory = call->workspace;
        j.splat.divisors = avk_host_tensor(memory, AVK_FLOAT32, 4, plane);
        j.splat.drag = avk_host_tensor(memory + bytes, AVK_FLOAT32, 4, plane);
        if (avk_present(&op->grad_flow) || avk_present(&op->grad_metric))
            j.splat.grad = &op->grad_output;
        splat_all(call, &j.splat, memory + 2 * bytes);
    }
    avk_parallel_for(call, shape[0] * shape[2], COST_PER_ELEMENT * shape[1] * shape[3], do_rows,
                     &j);
}

/* Places within a plane are 32-bit. */
static bool accepts(const avk_call *call) {
    const avk_tensor *grad = &((const avk_softsplat_backward_desc *)call->desc)->grad_output;
    return fits_float(call) && can_cut_bands(grad) && fits_image(grad) &&
           grad->shape[3] <= INT32_MAX / grad->shape[2];
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, softsplat_backward, backward,
                  subnormals_with(&((const avk_softsplat_backward_desc *)call->desc)->metric),
                  .accepts = accepts, .workspace = workspace);
