#include "backends/cpu/reference.h"
#include "core/ops/alias_free_snake.h"

enum { TAPS = AVK_SNAKE_TAPS, REACH = 6, COST_PER_SAMPLE = 400 };

/* One row of the input, with its channel's parameters. */
typedef struct row {
    const avk_tensor *input;
    int64_t n, c, length;
    double a, b, bias; /* b includes its epsilon */
    int up_centre, down_centre;
    bool pads_with_zeros;
    double up[TAPS], down[TAPS];
} row;

static int64_t clamp(int64_t at, int64_t count) {
    return avk_min(avk_max(at, 0), count - 1);
}

static double scale_of(const avk_tensor *parameter, int64_t c, bool linear) {
    const double value = get(parameter, c, 0, 0, 0);
    return linear ? value : exp(value);
}

static row make_row(const avk_tensor *input, const avk_tensor *alpha, const avk_tensor *beta,
                    const avk_tensor *up, const avk_tensor *down, const avk_tensor *bias,
                    bool linear, int64_t causal, int64_t c) {
    static const double kaiser[TAPS] = AVK_KAISER_FILTER;
    row r = {.input = input,
             .c = c,
             .length = input->shape[2],
             .a = scale_of(alpha, c, linear),
             .b = scale_of(avk_present(beta) ? beta : alpha, c, linear) + AVK_SNAKE_EPSILON,
             .bias = avk_present(bias) ? get(bias, c, 0, 0, 0) : 0,
             .up_centre = AVK_UP_CENTRE(causal),
             .down_centre = AVK_DOWN_CENTRE(causal),
             .pads_with_zeros = causal == AVK_CAUSAL_BOTH};
    for (int k = 0; k < TAPS; k++) {
        r.up[k] = avk_present(up) ? get(up, k, 0, 0, 0) : kaiser[k];
        r.down[k] = avk_present(down) ? get(down, k, 0, 0, 0) : kaiser[k];
    }
    return r;
}

#define ROW_OF(op, c)                                                                              \
    make_row(&(op)->input, &(op)->alpha, &(op)->beta, &(op)->up, &(op)->down, &(op)->bias,         \
             (op)->linear_scale, (op)->causal, c)

/* The sample that tap k joins to upsampled value m; negative if there is none. */
static int64_t sample_of(const row *r, int64_t m, int k) {
    const int64_t twice = m + r->up_centre - k;
    return twice % 2 || (twice < 0 && r->pads_with_zeros) ? -1 : clamp(twice / 2, r->length);
}

static double upsampled(const row *r, int64_t m) {
    double sum = 0;
    for (int k = 0; k < TAPS; k++)
        if (sample_of(r, m, k) >= 0)
            sum += r->up[k] * (get(r->input, r->n, r->c, sample_of(r, m, k), 0) + r->bias);
    return 2 * sum;
}

static double activated(const row *r, int64_t m) {
    const double u = upsampled(r, clamp(m, 2 * r->length)), sine = sin(r->a * u);
    return u + sine * sine / r->b;
}

static void forward_row(const void *desc, int64_t n, int64_t c, int64_t zero, int64_t also_zero) {
    (void)zero, (void)also_zero;
    const avk_alias_free_snake_desc *op = desc;
    row r = ROW_OF(op, c);
    r.n = n;
    double window[TAPS]; /* s[2t + k - centre] */
    for (int k = 2; k < TAPS; k++) window[k] = activated(&r, k - 2 - r.down_centre);
    for (int64_t t = 0; t < r.length; t++) {
        double sum = 0;
        for (int k = 0; k < TAPS; k++) {
            window[k] = k < TAPS - 2 ? window[k + 2] : activated(&r, 2 * t + k - r.down_centre);
            sum += r.down[k] * window[k];
        }
        set(&op->output, n, c, t, 0, sum);
    }
}

static avk_status forward(const avk_call *call) {
    const avk_alias_free_snake_desc *op = call->desc;
    avk_for_each(call, &op->input, 2, COST_PER_SAMPLE * op->input.shape[2], forward_row);
    return AVK_OK;
}

/* The gradient of s[m]: every output that reads it, through the clamp too. */
static double grad_activated(const row *r, const avk_tensor *grad, int64_t m) {
    double sum = 0;
    for (int64_t t = avk_max(m / 2 - 3, 0); t <= avk_min(m / 2 + REACH, r->length - 1); t++)
        for (int k = 0; k < TAPS; k++)
            if (clamp(2 * t + k - r->down_centre, 2 * r->length) == m)
                sum += r->down[k] * get(grad, r->n, r->c, t, 0);
    return sum;
}

/* Scatters each upsampled value's gradient into a ring of the samples that are still open. */
static void backward_row(const row *r, const avk_alias_free_snake_backward_desc *op, double *by_a,
                         double *by_b) {
    enum { RING = 16 };
    double open[RING] = {0};
    for (int64_t t = 0; t < r->length + REACH; t++) {
        for (int64_t m = 2 * t; m < 2 * t + 2 && t < r->length; m++) {
            const double u = upsampled(r, m), grad = grad_activated(r, &op->grad_output, m);
            const double sine = sin(r->a * u), slope = sin(2 * r->a * u) / r->b;
            *by_a += grad * u * slope;
            *by_b -= grad * sine * sine / (r->b * r->b);
            for (int k = 0; k < TAPS; k++)
                if (sample_of(r, m, k) >= 0)
                    open[sample_of(r, m, k) % RING] += 2 * r->up[k] * grad * (1 + r->a * slope);
        }
        if (t < REACH) continue;
        set(&op->grad_input, r->n, r->c, t - REACH, 0, open[(t - REACH) % RING]);
        open[(t - REACH) % RING] = 0;
    }
}

static void backward_channels(const void *desc, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const avk_alias_free_snake_backward_desc *op = desc;
    const bool has_beta = avk_present(&op->beta);
    for (int64_t c = begin; c < end; c++) {
        row r = ROW_OF(op, c);
        double by_a = 0, by_b = 0;
        for (r.n = 0; r.n < op->input.shape[0]; r.n++) backward_row(&r, op, &by_a, &by_b);
        if (!op->linear_scale) {
            by_a *= r.a;
            by_b *= scale_of(has_beta ? &op->beta : &op->alpha, c, false);
        }
        set(&op->grad_alpha, c, 0, 0, 0, has_beta ? by_a : by_a + by_b);
        set(&op->grad_beta, c, 0, 0, 0, by_b);
    }
}

static avk_status backward(const avk_call *call) {
    const avk_alias_free_snake_backward_desc *op = call->desc;
    const int64_t *shape = op->input.shape;
    avk_parallel_for(call, shape[1], COST_PER_SAMPLE * shape[0] * shape[2], backward_channels, op);
    return AVK_OK;
}

const avk_kernel avk_reference_alias_free_snake = {.name = "reference", .run = forward};
const avk_kernel avk_reference_alias_free_snake_backward = {.name = "reference", .run = backward};
