#include "backends/cpu/reference.h"
#include "core/ops/balancer.h"

enum { COST_PER_ELEMENT = 60 };

/* Runs the statement that follows over one channel's elements (a, b, c, i). */
#define FOR_CHANNEL(tensor)                                                                        \
    for (int64_t a = 0; a < (tensor)->shape[0]; a++)                                               \
        for (int64_t b = 0; b < (tensor)->shape[1]; b++)                                           \
            for (int64_t i = 0; i < ((tensor)->rank == 4 ? (tensor)->shape[3] : 1); i++)

static double push(double value, double min, double max) {
    return value > max ? 1 : value < min ? -1 : 0;
}

/* Unlike fmax, keeps a NaN. */
static double floored(double value) {
    return value < AVK_BALANCER_EPSILON ? AVK_BALANCER_EPSILON : value;
}

static void balance_channel(const avk_balancer_backward_desc *op, int64_t c) {
    const avk_tensor *x = &op->input;
    const double count = (double)avk_element_count(x) / (double)x->shape[2];
    const double first = get(x, 0, 0, c, 0); /* a shift that keeps a constant channel exact */
    double mean = 0, variance = 0;
    FOR_CHANNEL(x) mean += get(x, a, b, c, i) - first;
    mean = first + mean / count;
    FOR_CHANNEL(x) variance += (get(x, a, b, c, i) - mean) * (get(x, a, b, c, i) - mean);
    variance /= count;

    const double second = variance + mean * mean, std = sqrt(floored(variance));
    const double mean_push = push(mean / std, op->min_mean, op->max_mean);
    const double rms_push = push(sqrt(floored(second)), op->min_rms, op->max_rms);
    const double by_rms = rms_push / (count * floored(second)) * (second >= AVK_BALANCER_EPSILON);
    const double slope =
        by_rms - mean_push * mean / (count * std * std * std) * (variance >= AVK_BALANCER_EPSILON);
    const double shift = mean_push / (count * std) + by_rms * mean;
    const double scale = op->grad_scale / floored(sqrt(slope * slope * variance + shift * shift));
    FOR_CHANNEL(x) {
        const double grad = get(&op->grad_output, a, b, c, i);
        const double nudge = scale * (slope * (get(x, a, b, c, i) - mean) + shift);
        set(&op->grad_input, a, b, c, i, grad + fabs(grad) * nudge);
    }
}

static void balance_channels(const void *desc, int64_t begin, int64_t end, int thread) {
    (void)thread;
    for (int64_t c = begin; c < end; c++) balance_channel(desc, c);
}

static avk_status backward(const avk_call *call) {
    const avk_balancer_backward_desc *op = call->desc;
    const int64_t channels = op->input.shape[2], count = avk_element_count(&op->input) / channels;
    avk_parallel_for(call, channels, COST_PER_ELEMENT * count, balance_channels, op);
    return AVK_OK;
}

const avk_kernel avk_reference_balancer_backward = {.name = "reference", .run = backward};
