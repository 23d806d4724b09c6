#include "backends/cpu/reference.h"
#include "core/ops/snake.h"

enum { COST_PER_SAMPLE = 60 };

typedef struct channel {
    double a, b, bias; /* b lacks its epsilon */
} channel;

static channel channel_of(const avk_tensor *alpha, const avk_tensor *beta, const avk_tensor *bias,
                          bool linear, int64_t c) {
    const double a = get(alpha, c, 0, 0, 0), b = avk_present(beta) ? get(beta, c, 0, 0, 0) : a;
    return (channel){linear ? a : exp(a), linear ? b : exp(b),
                     avk_present(bias) ? get(bias, c, 0, 0, 0) : 0};
}

static void forward_at(const void *desc, int64_t n, int64_t c, int64_t t, int64_t zero) {
    const avk_snake_desc *op = desc;
    const channel by = channel_of(&op->alpha, &op->beta, &op->bias, op->linear_scale, c);
    const double u = get(&op->input, n, c, t, zero) + by.bias, sine = sin(by.a * u);
    set(&op->output, n, c, t, zero, u + sine * sine / (by.b + AVK_SNAKE_EPSILON));
}

static avk_status forward(const avk_call *call) {
    avk_for_each(call, &((const avk_snake_desc *)call->desc)->output, 3, COST_PER_SAMPLE,
                 forward_at);
    return AVK_OK;
}

static void backward_at(const void *desc, int64_t c, int64_t zero, int64_t also_zero,
                        int64_t none) {
    (void)zero, (void)also_zero, (void)none;
    const avk_snake_backward_desc *op = desc;
    const channel by = channel_of(&op->alpha, &op->beta, &op->bias, op->linear_scale, c);
    const double b = by.b + AVK_SNAKE_EPSILON;
    double by_a = 0, by_b = 0, by_bias = 0;
    for (int64_t n = 0; n < op->input.shape[0]; n++)
        for (int64_t t = 0; t < op->input.shape[2]; t++) {
            const double u = get(&op->input, n, c, t, 0) + by.bias,
                         grad = get(&op->grad_output, n, c, t, 0);
            const double sine = sin(by.a * u), slope = sin(2 * by.a * u) / b;
            by_a += grad * u * slope, by_b -= grad * sine * sine / (b * b),
                by_bias += grad * (1 + by.a * slope);
            set(&op->grad_input, n, c, t, 0, grad * (1 + by.a * slope));
        }
    if (!op->linear_scale) by_a *= by.a, by_b *= by.b;
    set(&op->grad_alpha, c, 0, 0, 0, avk_present(&op->beta) ? by_a : by_a + by_b);
    set(&op->grad_beta, c, 0, 0, 0, by_b);
    set(&op->grad_bias, c, 0, 0, 0, by_bias);
}

static avk_status backward(const avk_call *call) {
    const avk_snake_backward_desc *op = call->desc;
    avk_for_each(call, &op->alpha, 1, COST_PER_SAMPLE * op->input.shape[0] * op->input.shape[2],
                 backward_at);
    return AVK_OK;
}

const avk_kernel avk_reference_snake = {.name = "reference", .run = forward};
const avk_kernel avk_reference_snake_backward = {.name = "reference", .run = backward};
