#include "backends/cpu/reference.h"

enum { COST_PER_TAP = 150 };

/* One axis of a tap: the two clamped coordinates, and the second one's share. */
typedef struct span {
    int64_t at[2];
    double fraction;
} span;

/* A non-finite offset gets a NaN fraction, and stays inside the input. */
static span span_of(int64_t origin, double offset, int64_t size) {
    const double whole = trunc(offset);
    span s = {.fraction = offset - whole};
    for (int k = 0; k < 2; k++) {
        const double at = (double)(origin + k) + whole;
        s.at[k] = at > 0 ? (int64_t)fmin(at, (double)(size - 1)) : 0;
    }
    return s;
}

typedef struct tap {
    span rows, columns;
} tap;

static tap make_tap(const avk_tensor *input, const avk_tensor *offset_y, const avk_tensor *offset_x,
                    int64_t dilation, int64_t n, int64_t t, int64_t y, int64_t x) {
    const int side = avk_square_side(offset_y->shape[1]);
    return (tap){span_of(y + t / side * dilation, get(offset_y, n, t, y, x), input->shape[2]),
                 span_of(x + t % side * dilation, get(offset_x, n, t, y, x), input->shape[3])};
}

#define TAP_OF(op, n, t, y, x)                                                                     \
    make_tap(&(op)->input, &(op)->offset_y, &(op)->offset_x, (op)->dilation, n, t, y, x)

static double mix(double first, double second, double fraction) {
    return (1 - fraction) * first + fraction * second;
}

/* The bilinear sample, and its slopes along each offset. */
typedef struct sample {
    double value, by_y, by_x;
} sample;

static sample sample_of(const avk_tensor *input, int64_t n, int64_t c, const tap *t) {
    double v[2][2];
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) v[i][j] = get(input, n, c, t->rows.at[i], t->columns.at[j]);
    const double upper = mix(v[0][0], v[0][1], t->columns.fraction);
    const double lower = mix(v[1][0], v[1][1], t->columns.fraction);
    return (sample){mix(upper, lower, t->rows.fraction), lower - upper,
                    mix(v[0][1] - v[0][0], v[1][1] - v[1][0], t->rows.fraction)};
}

static void forward_at(const void *desc, int64_t n, int64_t c, int64_t y, int64_t x) {
    const avk_adacof_desc *op = desc;
    double sum = 0;
    for (int64_t t = 0; t < op->weight.shape[1]; t++) {
        const tap at = TAP_OF(op, n, t, y, x);
        sum += get(&op->weight, n, t, y, x) * sample_of(&op->input, n, c, &at).value;
    }
    set(&op->output, n, c, y, x, sum);
}

static avk_status forward(const avk_call *call) {
    const avk_adacof_desc *op = call->desc;
    avk_for_each(call, &op->output, 4, COST_PER_TAP * op->weight.shape[1], forward_at);
    return AVK_OK;
}

static void tap_gradients_at(const void *desc, int64_t n, int64_t t, int64_t y, int64_t x) {
    const avk_adacof_backward_desc *op = desc;
    const tap at = TAP_OF(op, n, t, y, x);
    sample sum = {0};
    for (int64_t c = 0; c < op->input.shape[1]; c++) {
        const double grad = get(&op->grad_output, n, c, y, x);
        const sample s = sample_of(&op->input, n, c, &at);
        sum.value += grad * s.value;
        sum.by_y += grad * s.by_y;
        sum.by_x += grad * s.by_x;
    }
    const double weight = get(&op->weight, n, t, y, x);
    set(&op->grad_weight, n, t, y, x, sum.value);
    set(&op->grad_offset_y, n, t, y, x, sum.by_y * weight);
    set(&op->grad_offset_x, n, t, y, x, sum.by_x * weight);
}

static void scatter_pixel(const avk_adacof_backward_desc *op, int64_t n, int64_t c, int64_t y,
                          int64_t x, double *sums) {
    for (int64_t t = 0; t < op->weight.shape[1]; t++) {
        const tap at = TAP_OF(op, n, t, y, x);
        const double grad = get(&op->grad_output, n, c, y, x) * get(&op->weight, n, t, y, x);
        for (int i = 0; i < 2; i++)
            for (int j = 0; j < 2; j++)
                sums[at.rows.at[i] * op->input.shape[3] + at.columns.at[j]] +=
                    grad * (i ? at.rows.fraction : 1 - at.rows.fraction) *
                    (j ? at.columns.fraction : 1 - at.columns.fraction);
    }
}

static void grad_input_planes(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const avk_call *call = argument;
    const avk_adacof_backward_desc *op = call->desc;
    const int64_t width = op->input.shape[3], pixels = op->input.shape[2] * width;
    for (int64_t plane = begin; plane < end; plane++) {
        const int64_t n = plane / op->input.shape[1], c = plane % op->input.shape[1];
        double *sums = (double *)call->workspace + plane * pixels;
        memset(sums, 0, (size_t)pixels * sizeof *sums);
        for (int64_t y = 0; y < op->weight.shape[2]; y++)
            for (int64_t x = 0; x < op->weight.shape[3]; x++) scatter_pixel(op, n, c, y, x, sums);
        for (int64_t i = 0; i < pixels; i++)
            set(&op->grad_input, n, c, i / width, i % width, sums[i]);
    }
}

static size_t backward_workspace(const avk_call *call) {
    const avk_adacof_backward_desc *op = call->desc;
    return (size_t)avk_element_count(&op->grad_input) * sizeof(double);
}

static avk_status backward(const avk_call *call) {
    const avk_adacof_backward_desc *op = call->desc;
    const int64_t batch = op->input.shape[0], channels = op->input.shape[1];
    if (avk_present(&op->grad_weight) || avk_present(&op->grad_offset_y) ||
        avk_present(&op->grad_offset_x))
        avk_for_each(call, &op->weight, 4, COST_PER_TAP * channels, tap_gradients_at);
    if (avk_present(&op->grad_input))
        avk_parallel_for(call, batch * channels,
                         avk_element_count(&op->weight) / batch * COST_PER_TAP, grad_input_planes,
                         call);
    return AVK_OK;
}

const avk_kernel avk_reference_adacof = {.name = "reference", .run = forward};
const avk_kernel avk_reference_adacof_backward = {
    .name = "reference", .workspace = backward_workspace, .run = backward};
