#include "backends/cpu/reference_bilinear.h"

static void forward_at(const void *desc, int64_t n, int64_t c, int64_t y, int64_t x) {
    const avk_warp_desc *op = desc;
    const sample s = warped_sample(&op->flow, n, 0, y, x, op->padding);
    set(&op->output, n, c, y, x, sample_of(&op->input, n, c, &s));
}

static avk_status forward(const avk_call *call) {
    enum { COST = 100 };
    avk_for_each(call, &((const avk_warp_desc *)call->desc)->output, 4, COST, forward_at);
    return AVK_OK;
}

const avk_kernel avk_reference_warp = {.name = "reference", .run = forward};

enum { COST_PER_ELEMENT = 100 };

static void flow_gradient_at(const void *desc, int64_t n, int64_t along, int64_t y, int64_t x) {
    const avk_warp_backward_desc *op = desc;
    const sample s = warped_sample(&op->flow, n, 0, y, x, op->padding);
    double sum = s.is_nan ? NAN : 0;
    FOR_EACH_CORNER(s, i, j) {
        const double slope = along ? s.down.slope[i] : s.across.slope[j];
        const double share = along ? s.across.share[j] : s.down.share[i];
        for (int64_t c = 0; slope != 0 && c < op->input.shape[1]; c++)
            sum += slope * share * get(&op->grad_output, n, c, y, x) *
                   get(&op->input, n, c, s.down.at[i], s.across.at[j]);
    }
    set(&op->grad_flow, n, along, y, x, sum);
}

static int64_t plane_count(const avk_warp_backward_desc *op) {
    return avk_present(&op->grad_input) ? op->input.shape[0] * op->input.shape[1] : 0;
}

static void scatter_planes(const void *argument, int64_t begin, int64_t end, int thread) {
    const avk_call *call = argument;
    const avk_warp_backward_desc *op = call->desc;
    const int64_t *shape = op->input.shape, pixels = shape[2] * shape[3];
    double *sums = (double *)call->workspace + thread * pixels;
    for (int64_t plane = begin; plane < end; plane++) {
        const int64_t n = plane / shape[1], c = plane % shape[1];
        for (int64_t at = 0; at < pixels; at++) sums[at] = 0;
        for (int64_t at = 0; at < pixels; at++) {
            const int64_t y = at / shape[3], x = at % shape[3];
            const sample s = warped_sample(&op->flow, n, 0, y, x, op->padding);
            FOR_EACH_CORNER(s, i, j)
            sums[s.down.at[i] * shape[3] + s.across.at[j]] +=
                s.down.share[i] * s.across.share[j] * get(&op->grad_output, n, c, y, x);
        }
        for (int64_t at = 0; at < pixels; at++)
            set(&op->grad_input, n, c, at / shape[3], at % shape[3], sums[at]);
    }
}

static size_t workspace(const avk_call *call) {
    const avk_warp_backward_desc *op = call->desc;
    const int64_t threads = avk_min(avk_thread_count(call), plane_count(op));
    return (size_t)(threads * op->input.shape[2] * op->input.shape[3]) * sizeof(double);
}

static avk_status backward(const avk_call *call) {
    const avk_warp_backward_desc *op = call->desc;
    const int64_t *shape = op->input.shape;
    avk_for_each(call, &op->grad_flow, 4, COST_PER_ELEMENT * shape[1], flow_gradient_at);
    if (plane_count(op))
        avk_parallel_for(call, plane_count(op), COST_PER_ELEMENT * shape[2] * shape[3],
                         scatter_planes, call);
    return AVK_OK;
}

const avk_kernel avk_reference_warp_backward = {
    .name = "reference", .workspace = workspace, .run = backward};
