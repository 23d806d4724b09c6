#include <string.h>

#include "backends/cpu/reference.h"
#include "core/ops/correlation_lookup.h"

enum { CORNERS = 4, COST_PER_TERM = 12 };

/* One of a sample's corners. `right` and `down` are its share's slopes by the position. */
typedef struct corner {
    bool counts;
    int64_t y, x;
    double share, right, down;
} corner;

typedef struct query {
    const avk_tensor *one, *coords, *levels;
    int side;
    int64_t n, y, x;
} query;

#define QUERY(op, windows, n, y, x)                                                                \
    (query) {                                                                                      \
        &(op)->one, &(op)->coords, (op)->levels, avk_lookup_side((op)->levels, &(op)->windows), n, \
            y, x                                                                                   \
    }

static int level_of(const query *q, int64_t plane) {
    return (int)(plane / q->side / q->side);
}

static bool is_nan(const query *q) {
    return isnan(get(q->coords, q->n, 0, q->y, q->x)) || isnan(get(q->coords, q->n, 1, q->y, q->x));
}

static corner corner_of(const query *q, int64_t plane, int k) {
    const int level = level_of(q, plane);
    const int64_t offsets[] = {plane / q->side % q->side - q->side / 2 + k % 2,
                               plane % q->side - q->side / 2 + k / 2};
    double at[2], shares[2], signs[2];
    for (int d = 0; d < 2; d++) {
        const double centre = ldexp(get(q->coords, q->n, d, q->y, q->x), -level),
                     whole = floor(centre);
        const bool is_second = d ? k / 2 : k % 2;
        at[d] = whole + (double)offsets[d];
        if (!(at[d] >= 0 && at[d] < (double)q->levels[level].shape[3 - d])) return (corner){0};
        shares[d] = is_second ? centre - whole : whole + 1 - centre;
        signs[d] = ldexp(is_second ? 1 : -1, -level);
    }
    return (corner){true,
                    (int64_t)at[1],
                    (int64_t)at[0],
                    shares[0] * shares[1],
                    signs[0] * shares[1],
                    signs[1] * shares[0]};
}

static double scale_of(const query *q) {
    return 1 / sqrt((double)q->one->shape[1]);
}

static double dot(const query *q, int64_t plane, corner at) {
    double sum = 0;
    for (int64_t c = 0; at.counts && c < q->one->shape[1]; c++)
        sum += get(q->one, q->n, c, q->y, q->x) *
               get(&q->levels[level_of(q, plane)], q->n, c, at.y, at.x);
    return sum * scale_of(q);
}

static void forward_at(const void *desc, int64_t n, int64_t plane, int64_t y, int64_t x) {
    const avk_correlation_lookup_desc *op = desc;
    const query q = QUERY(op, output, n, y, x);
    double sum = is_nan(&q) ? NAN : 0;
    for (int k = 0; k < CORNERS; k++) {
        const corner at = corner_of(&q, plane, k);
        sum += at.share * dot(&q, plane, at);
    }
    set(&op->output, n, plane, y, x, sum);
}

static avk_status forward(const avk_call *call) {
    const avk_correlation_lookup_desc *op = call->desc;
    avk_for_each(call, &op->output, 4, op->one.shape[1] * CORNERS * COST_PER_TERM, forward_at);
    return AVK_OK;
}

static void coords_at(const void *desc, int64_t n, int64_t d, int64_t y, int64_t x) {
    const avk_correlation_lookup_backward_desc *op = desc;
    const query q = QUERY(op, grad_output, n, y, x);
    double sum = is_nan(&q) ? NAN : 0;
    for (int64_t plane = 0; plane < op->grad_output.shape[1]; plane++)
        for (int k = 0; k < CORNERS; k++) {
            const corner at = corner_of(&q, plane, k);
            sum += get(&op->grad_output, n, plane, y, x) * (d ? at.down : at.right) *
                   dot(&q, plane, at);
        }
    set(&op->grad_coords, n, d, y, x, sum);
}

/* The sums of `one`'s gradient, and then each level's, as [y, x, channel] of one batch item. */
static int64_t sums_before(const avk_correlation_lookup_backward_desc *op, int level) {
    int64_t count = avk_element_count(&op->one);
    for (int l = 0; l < level; l++) count += avk_element_count(&op->levels[l]);
    return count / op->one.shape[0];
}

static void add_query(const query *q, const avk_tensor *grad, double *own, double *const *others) {
    const int64_t channels = q->one->shape[1];
    for (int64_t plane = 0; plane < grad->shape[1]; plane++)
        for (int k = 0; k < CORNERS; k++) {
            const corner at = corner_of(q, plane, k);
            const avk_tensor *level = &q->levels[level_of(q, plane)];
            const double weight = get(grad, q->n, plane, q->y, q->x) * at.share * scale_of(q);
            double *other = others[level_of(q, plane)] + (at.y * level->shape[3] + at.x) * channels;
            for (int64_t c = 0; at.counts && c < channels; c++) {
                own[c] += weight * get(level, q->n, c, at.y, at.x);
                other[c] += weight * get(q->one, q->n, c, q->y, q->x);
            }
        }
}

static void store_sums(const avk_tensor *to, int64_t n, const double *sums) {
    for (int64_t y = 0; avk_present(to) && y < to->shape[2]; y++)
        for (int64_t x = 0; x < to->shape[3]; x++)
            for (int64_t c = 0; c < to->shape[1]; c++) set(to, n, c, y, x, *sums++);
}

static void features_of_items(const void *argument, int64_t begin, int64_t end, int thread) {
    const avk_call *call = argument;
    const avk_correlation_lookup_backward_desc *op = call->desc;
    const int levels = avk_lookup_levels(op->levels);
    const int64_t *shape = op->one.shape, count = sums_before(op, levels);
    double *own = (double *)call->workspace + thread * count, *others[AVK_LOOKUP_LEVELS];
    for (int l = 0; l < AVK_LOOKUP_LEVELS; l++)
        others[l] = own + sums_before(op, (int)avk_min(l, levels));
    for (int64_t n = begin; n < end; n++) {
        memset(own, 0, (size_t)count * sizeof(double));
        for (int64_t pixel = 0; pixel < shape[2] * shape[3]; pixel++)
            add_query(&QUERY(op, grad_output, n, pixel / shape[3], pixel % shape[3]),
                      &op->grad_output, own + pixel * shape[1], others);
        store_sums(&op->grad_one, n, own);
        for (int l = 0; l < levels; l++) store_sums(&op->grad_levels[l], n, others[l]);
    }
}

static size_t workspace(const avk_call *call) {
    const avk_correlation_lookup_backward_desc *op = call->desc;
    return (size_t)(avk_min(avk_thread_count(call), op->one.shape[0]) *
                    sums_before(op, avk_lookup_levels(op->levels))) *
           sizeof(double);
}

static avk_status backward(const avk_call *call) {
    const avk_correlation_lookup_backward_desc *op = call->desc;
    const int64_t *shape = op->one.shape,
                  cost = op->grad_output.shape[1] * CORNERS * shape[1] * COST_PER_TERM;
    avk_for_each(call, &op->grad_coords, 4, cost, coords_at);
    if (avk_lookup_trains_features(op))
        avk_parallel_for(call, shape[0], cost * shape[2] * shape[3], features_of_items, call);
    return AVK_OK;
}

const avk_kernel avk_reference_correlation_lookup = {.name = "reference", .run = forward};
const avk_kernel avk_reference_correlation_lookup_backward = {
    .name = "reference", .workspace = workspace, .run = backward};
