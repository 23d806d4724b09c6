/* costvol and correlation. The two ops' descriptors have the same fields. */
#include "backends/cpu/reference.h"

enum { COST_PER_TERM = 12 };

typedef double comparison(double one, double two);

static double distance(double one, double two) {
    return fabs(one - two);
}

/* The slope is +1 at a tie, and -1 where the difference is NaN. */
static double distance_by_one(double one, double two) {
    return one - two >= 0 ? 1 : -1;
}

static double distance_by_two(double one, double two) {
    return -distance_by_one(one, two);
}

static double product(double one, double two) {
    return one * two;
}

static double product_by_one(double one, double two) {
    (void)one;
    return two;
}

static double product_by_two(double one, double two) {
    (void)two;
    return one;
}

static bool inside(const avk_tensor *image, int64_t y, int64_t x) {
    return y >= 0 && y < image->shape[2] && x >= 0 && x < image->shape[3];
}

static double padded(const avk_tensor *image, int64_t n, int64_t c, int64_t y, int64_t x) {
    return inside(image, y, x) ? get(image, n, c, y, x) : 0;
}

static double mean_of(comparison *compare, const avk_tensor *one, const avk_tensor *two,
                      const avk_tensor *volume, int64_t n, int64_t plane, int64_t y, int64_t x) {
    const int side = avk_square_side(volume->shape[1]), radius = side / 2;
    const int64_t row = y + plane / side - radius, column = x + plane % side - radius;
    double sum = 0;
    for (int64_t c = 0; c < one->shape[1]; c++)
        sum += compare(get(one, n, c, y, x), padded(two, n, c, row, column));
    return sum / (double)one->shape[1];
}

static double gradient_of_one(comparison *slope, const avk_tensor *one, const avk_tensor *two,
                              const avk_tensor *grad, int64_t n, int64_t c, int64_t y, int64_t x) {
    const int radius = avk_square_side(grad->shape[1]) / 2;
    double sum = 0;
    for (int dy = -radius, plane = 0; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++, plane++)
            sum += get(grad, n, plane, y, x) *
                   slope(get(one, n, c, y, x), padded(two, n, c, y + dy, x + dx));
    return sum / (double)one->shape[1];
}

static double gradient_of_two(comparison *slope, const avk_tensor *one, const avk_tensor *two,
                              const avk_tensor *grad, int64_t n, int64_t c, int64_t y, int64_t x) {
    const int radius = avk_square_side(grad->shape[1]) / 2;
    double sum = 0;
    for (int dy = -radius, plane = 0; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++, plane++)
            if (inside(one, y - dy, x - dx))
                sum += get(grad, n, plane, y - dy, x - dx) *
                       slope(get(one, n, c, y - dy, x - dx), get(two, n, c, y, x));
    return sum / (double)one->shape[1];
}

#define DEFINE_VOLUME(op_name, compare)                                                            \
    static void op_name##_at(const void *desc, int64_t n, int64_t plane, int64_t y, int64_t x) {   \
        const avk_##op_name##_desc *op = desc;                                                     \
        set(&op->output, n, plane, y, x,                                                           \
            mean_of(compare, &op->one, &op->two, &op->output, n, plane, y, x));                    \
    }                                                                                              \
    static avk_status op_name##_forward(const avk_call *call) {                                    \
        const avk_##op_name##_desc *op = call->desc;                                               \
        avk_for_each(call, &op->output, 4, op->one.shape[1] * COST_PER_TERM, op_name##_at);        \
        return AVK_OK;                                                                             \
    }                                                                                              \
    static void op_name##_backward_at(const void *desc, int64_t n, int64_t c, int64_t y,           \
                                      int64_t x) {                                                 \
        const avk_##op_name##_backward_desc *op = desc;                                            \
        const avk_tensor *one = &op->one, *two = &op->two, *grad = &op->grad_output;               \
        if (avk_present(&op->grad_one))                                                            \
            set(&op->grad_one, n, c, y, x,                                                         \
                gradient_of_one(compare##_by_one, one, two, grad, n, c, y, x));                    \
        if (avk_present(&op->grad_two))                                                            \
            set(&op->grad_two, n, c, y, x,                                                         \
                gradient_of_two(compare##_by_two, one, two, grad, n, c, y, x));                    \
    }                                                                                              \
    static avk_status op_name##_backward(const avk_call *call) {                                   \
        const avk_##op_name##_backward_desc *op = call->desc;                                      \
        avk_for_each(call, &op->one, 4, op->grad_output.shape[1] * COST_PER_TERM,                  \
                     op_name##_backward_at);                                                       \
        return AVK_OK;                                                                             \
    }                                                                                              \
    const avk_kernel avk_reference_##op_name = {.name = "reference", .run = op_name##_forward};    \
    const avk_kernel avk_reference_##op_name##_backward = {.name = "reference",                    \
                                                           .run = op_name##_backward}

DEFINE_VOLUME(costvol, distance);
DEFINE_VOLUME(correlation, product);
