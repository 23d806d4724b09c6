#include "backends/cpu/reference.h"
#include "core/ops/softsplat.h"

enum { CORNERS = 4, COST_PER_PIXEL = 200 };

/* The inputs and settings that forward and backward share. */
typedef struct splat {
    const avk_tensor *input, *flow, *metric;
    int64_t mode, eps, channels, height, width;
} splat;

#define SPLAT_OF(op)                                                                               \
    ((splat){&(op)->input, &(op)->flow, &(op)->metric, (op)->mode, (op)->eps,                      \
             (op)->input.shape[1], (op)->input.shape[2], (op)->input.shape[3]})

/* A pixel that a source lands on, its share, and the share's slopes along the flow. */
typedef struct corner {
    int64_t y, x;
    double share, by_x, by_y;
} corner;

/* Returns how many of the corners are inside the image: none where the flow is not finite. */
static int land(const splat *s, int64_t n, int64_t y, int64_t x, corner *corners) {
    const double flow_x = get(s->flow, n, 0, y, x), flow_y = get(s->flow, n, 1, y, x);
    const double left = floor(flow_x), top = floor(flow_y);
    int count = 0;
    for (int down = 0; down < 2; down++)
        for (int right = 0; right < 2; right++) {
            const double row = (double)(y + down) + top, column = (double)(x + right) + left;
            if (!(row >= 0 && row < (double)s->height && column >= 0 && column < (double)s->width))
                continue;
            const double tall = down ? flow_y - top : top + 1 - flow_y;
            const double wide = right ? flow_x - left : left + 1 - flow_x;
            corners[count++] = (corner){(int64_t)row, (int64_t)column, tall * wide,
                                        right ? tall : -tall, down ? wide : -wide};
        }
    return count;
}

static double weight_of(const splat *s, int64_t n, int64_t y, int64_t x) {
    if (!avk_present(s->metric)) return 1;
    const double metric = get(s->metric, n, 0, y, x);
    return s->mode == AVK_SPLAT_SOFT ? exp(metric) : metric;
}

/* The workspace holds, for each batch item, the sums of its channels and then of its weights. */
static double *sum_at(const splat *s, double *sums, int64_t n, int64_t c, int64_t y, int64_t x) {
    return sums + ((n * (s->channels + 1) + c) * s->height + y) * s->width + x;
}

static size_t sums_size(const avk_tensor *input) {
    const int64_t *shape = input->shape;
    return (size_t)(shape[0] * (shape[1] + 1) * shape[2] * shape[3]) * sizeof(double);
}

typedef struct job {
    splat splat;
    double *sums;
    const void *desc;
} job;

static void splat_planes(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    const splat *s = &j->splat;
    for (int64_t plane = begin; plane < end; plane++) {
        const int64_t n = plane / (s->channels + 1), c = plane % (s->channels + 1);
        memset(sum_at(s, j->sums, n, c, 0, 0), 0, (size_t)(s->height * s->width) * sizeof(double));
        for (int64_t y = 0; y < s->height; y++)
            for (int64_t x = 0; x < s->width; x++) {
                corner corners[CORNERS];
                const int count = land(s, n, y, x, corners);
                const double value =
                    weight_of(s, n, y, x) * (c < s->channels ? get(s->input, n, c, y, x) : 1);
                for (int k = 0; k < count; k++)
                    *sum_at(s, j->sums, n, c, corners[k].y, corners[k].x) +=
                        value * corners[k].share;
            }
    }
}

static void splat_all(const avk_call *call, const job *j) {
    const splat *s = &j->splat;
    avk_parallel_for(call, s->input->shape[0] * (s->channels + 1),
                     COST_PER_PIXEL * s->height * s->width, splat_planes, j);
}

/* What a pixel's sums are divided by; `moves` tells whether that follows the total weight. */
static double divisor_at(const job *j, int64_t n, int64_t y, int64_t x, bool *moves) {
    const splat *s = &j->splat;
    *moves = false;
    if (s->mode == AVK_SPLAT_SUM) return 1;
    const double total = *sum_at(s, j->sums, n, s->channels, y, x);
    if (s->eps == AVK_SPLAT_EPS_ZERO && total == 0) return 1;
    if (s->eps == AVK_SPLAT_EPS_CLIP && total < AVK_SPLAT_EPSILON) return AVK_SPLAT_EPSILON;
    *moves = true;
    return s->eps == AVK_SPLAT_EPS_ADD ? total + AVK_SPLAT_EPSILON : total;
}

static void divide_at(const void *argument, int64_t n, int64_t c, int64_t y, int64_t x) {
    const job *j = argument;
    const avk_softsplat_desc *op = j->desc;
    bool moves;
    set(&op->output, n, c, y, x,
        *sum_at(&j->splat, j->sums, n, c, y, x) / divisor_at(j, n, y, x, &moves));
}

/* Runs `body` over a tensor's indices with the job in place of the descriptor. */
static void for_each_of_job(const avk_call *call, const job *j, const avk_tensor *t, int64_t cost,
                            element_body *body) {
    avk_call with_job = *call;
    with_job.desc = j;
    avk_for_each(&with_job, t, 4, cost, body);
}

static size_t forward_workspace(const avk_call *call) {
    return sums_size(&((const avk_softsplat_desc *)call->desc)->input);
}

static avk_status forward(const avk_call *call) {
    const avk_softsplat_desc *op = call->desc;
    const job j = {SPLAT_OF(op), call->workspace, op};
    splat_all(call, &j);
    for_each_of_job(call, &j, &op->output, COST_PER_PIXEL, divide_at);
    return AVK_OK;
}

static void backward_at(const void *argument, int64_t n, int64_t zero, int64_t y, int64_t x) {
    const job *j = argument;
    const splat *s = &j->splat;
    const avk_softsplat_backward_desc *op = j->desc;
    corner corners[CORNERS];
    const int count = land(s, n, y, x, corners);
    const double weight = count ? weight_of(s, n, y, x) : 0;
    double by_x = 0, by_y = 0, by_weight = 0;
    for (int64_t c = 0; c < s->channels; c++) {
        double by_input = 0;
        for (int k = 0; k < count; k++) {
            const corner *to = &corners[k];
            bool moves;
            const double divisor = divisor_at(j, n, to->y, to->x, &moves);
            const double grad = get(&op->grad_output, n, c, to->y, to->x) / divisor;
            const double output = moves ? *sum_at(s, j->sums, n, c, to->y, to->x) / divisor : 0;
            const double pull = grad * (get(s->input, n, c, y, x) - output);
            by_input += grad * to->share * weight;
            by_weight += pull * to->share;
            by_x += pull * to->by_x * weight;
            by_y += pull * to->by_y * weight;
        }
        set(&op->grad_input, n, c, y, x, by_input);
    }
    set(&op->grad_flow, n, 0, y, x, by_x);
    set(&op->grad_flow, n, 1, y, x, by_y);
    set(&op->grad_metric, n, zero, y, x,
        s->mode == AVK_SPLAT_SOFT ? by_weight * weight : by_weight);
}

static size_t backward_workspace(const avk_call *call) {
    const avk_softsplat_backward_desc *op = call->desc;
    return op->mode == AVK_SPLAT_SUM ? 0 : sums_size(&op->input);
}

static avk_status backward(const avk_call *call) {
    const avk_softsplat_backward_desc *op = call->desc;
    const job j = {SPLAT_OF(op), call->workspace, op};
    if (op->mode != AVK_SPLAT_SUM) splat_all(call, &j);
    avk_tensor pixels = op->input;
    pixels.shape[1] = 1;
    for_each_of_job(call, &j, &pixels, COST_PER_PIXEL * j.splat.channels, backward_at);
    return AVK_OK;
}

const avk_kernel avk_reference_softsplat = {
    .name = "reference", .workspace = forward_workspace, .run = forward};
const avk_kernel avk_reference_softsplat_backward = {
    .name = "reference", .workspace = backward_workspace, .run = backward};
