
#include "backends/cpu/reference.h"

enum { COST_PER_TERM = 8 };

static void forward_at(const void *desc, int64_t n, int64_t c, int64_t y, int64_t x) {
    const avk_sepconv_desc *op = desc;
    double sum = 0;
    for (int64_t j = 0; j < op->horizontal.shape[1]; j++) {
        double column = 0;
        for (int64_t i = 0; i < op->vertical.shape[1]; i++)
            column += get(&op->input, n, c, y + i, x + j) * get(&op->vertical, n, i, y, x);
        sum += column * get(&op->horizontal, n, j, y, x);
    }
    set(&op->output, n, c, y, x, sum);
}

static avk_status forward(const avk_call *call) {
    const avk_sepconv_desc *op = call->desc;
    const int64_t window = op->vertical.shape[1] * op->horizontal.shape[1];
    avk_for_each(call, &op->output, 4, COST_PER_TERM * window, forward_at);
    return AVK_OK;
}

static void grad_input_at(const void *desc, int64_t n, int64_t c, int64_t row, int64_t column) {
    const avk_sepconv_backward_desc *op = desc;
    const int64_t last_y = avk_min(row, op->vertical.shape[2] - 1);
    const int64_t last_x = avk_min(column, op->vertical.shape[3] - 1);
    double sum = 0;
    for (int64_t y = avk_max(row - op->vertical.shape[1] + 1, 0); y <= last_y; y++)
        for (int64_t x = avk_max(column - op->horizontal.shape[1] + 1, 0); x <= last_x; x++)
            sum += get(&op->grad_output, n, c, y, x) * get(&op->vertical, n, row - y, y, x) *
                   get(&op->horizontal, n, column - x, y, x);
    set(&op->grad_input, n, c, row, column, sum);
}

static void grad_vertical_at(const void *desc, int64_t n, int64_t i, int64_t y, int64_t x) {
    const avk_sepconv_backward_desc *op = desc;
    double sum = 0;
    for (int64_t c = 0; c < op->input.shape[1]; c++) {
        double row = 0;
        for (int64_t j = 0; j < op->horizontal.shape[1]; j++)
            row += get(&op->input, n, c, y + i, x + j) * get(&op->horizontal, n, j, y, x);
        sum += row * get(&op->grad_output, n, c, y, x);
    }
    set(&op->grad_vertical, n, i, y, x, sum);
}

static void grad_horizontal_at(const void *desc, int64_t n, int64_t j, int64_t y, int64_t x) {
    const avk_sepconv_backward_desc *op = desc;
    double sum = 0;
    for (int64_t c = 0; c < op->input.shape[1]; c++) {
        double column = 0;
        for (int64_t i = 0; i < op->vertical.shape[1]; i++)
            column += get(&op->input, n, c, y + i, x + j) * get(&op->vertical, n, i, y, x);
        sum += column * get(&op->grad_output, n, c, y, x);
    }
    set(&op->grad_horizontal, n, j, y, x, sum);
}

static avk_status backward(const avk_call *call) {
    const avk_sepconv_backward_desc *op = call->desc;
    const int64_t tall = op->vertical.shape[1], wide = op->horizontal.shape[1];
    const int64_t per_tap = COST_PER_TERM * op->input.shape[1];
    avk_for_each(call, &op->grad_input, 4, COST_PER_TERM * tall * wide, grad_input_at);
    avk_for_each(call, &op->grad_vertical, 4, per_tap * wide, grad_vertical_at);
    avk_for_each(call, &op->grad_horizontal, 4, per_tap * tall, grad_horizontal_at);
    return AVK_OK;
}

const avk_kernel avk_reference_sepconv = {.name = "reference", .run = forward};
const avk_kernel avk_reference_sepconv_backward = {.name = "reference", .run = backward};
