/* costvol and correlation. */
#include "backends/cpu/reference.h"
#include "core/ops/volume.h"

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

static double mean_of(comparison *compare, const avk_correlation_desc *op, int64_t n, int64_t plane,
                      int64_t y, int64_t x) {
    const int side = avk_square_side(op->output.shape[1]), radius = side / 2;
    const int64_t row = y + (plane / side - radius) * op->dilation,
                  column = x + (plane % side - radius) * op->dilation;
    double sum = 0;
    for (int64_t c = 0; c < op->one.shape[1]; c++)
        sum += compare(get(&op->one, n, c, y, x), padded(&op->two, n, c, row, column));
    return sum / (double)op->one.shape[1];
}

static void set_gradients(comparison *by_one, comparison *by_two,
                          const avk_correlation_backward_desc *op, int64_t n, int64_t c, int64_t y,
                          int64_t x) {
    const avk_tensor *one = &op->one, *two = &op->two, *grad = &op->grad_output;
    const int64_t reach = avk_square_side(grad->shape[1]) / 2 * op->dilation;
    double of_one = 0, of_two = 0;
    for (int64_t dy = -reach, plane = 0; dy <= reach; dy += op->dilation)
        for (int64_t dx = -reach; dx <= reach; dx += op->dilation, plane++) {
            of_one += get(grad, n, plane, y, x) *
                      by_one(get(one, n, c, y, x), padded(two, n, c, y + dy, x + dx));
            if (inside(one, y - dy, x - dx))
                of_two += get(grad, n, plane, y - dy, x - dx) *
                          by_two(get(one, n, c, y - dy, x - dx), get(two, n, c, y, x));
        }
    set(&op->grad_one, n, c, y, x, of_one / (double)one->shape[1]);
    set(&op->grad_two, n, c, y, x, of_two / (double)one->shape[1]);
}

#define DEFINE_VOLUME(op_name, compare, is_correlation)                                            \
    static void op_name##_at(const void *desc, int64_t n, int64_t plane, int64_t y, int64_t x) {   \
        const avk_correlation_desc *op = desc;                                                     \
        set(&op->output, n, plane, y, x, mean_of(compare, op, n, plane, y, x));                    \
    }                                                                                              \
    static avk_status op_name##_forward(const avk_call *call) {                                    \
        const avk_correlation_desc op = avk_volume_forward(call->desc, is_correlation);            \
        avk_for_each(&(avk_call){.desc = &op, .device = call->device, .threads = call->threads},   \
                     &op.output, 4, op.one.shape[1] * COST_PER_TERM, op_name##_at);                \
        return AVK_OK;                                                                             \
    }                                                                                              \
    static void op_name##_backward_at(const void *desc, int64_t n, int64_t c, int64_t y,           \
                                      int64_t x) {                                                 \
        set_gradients(compare##_by_one, compare##_by_two, desc, n, c, y, x);                       \
    }                                                                                              \
    static avk_status op_name##_backward(const avk_call *call) {                                   \
        const avk_correlation_backward_desc op = avk_volume_backward(call->desc, is_correlation);  \
        avk_for_each(&(avk_call){.desc = &op, .device = call->device, .threads = call->threads},   \
                     &op.one, 4, op.grad_output.shape[1] * COST_PER_TERM, op_name##_backward_at);  \
        return AVK_OK;                                                                             \
    }                                                                                              \
    const avk_kernel avk_reference_##op_name = {.name = "reference", .run = op_name##_forward};    \
    const avk_kernel avk_reference_##op_name##_backward = {.name = "reference",                    \
                                                           .run = op_name##_backward}

DEFINE_VOLUME(costvol, distance, false);
DEFINE_VOLUME(correlation, product, true);
