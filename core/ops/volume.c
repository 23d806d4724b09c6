/* costvol and correlation, which differ only in how they compare two values. */
#include <inttypes.h>

#include "core/op.h"

enum {
    MAX_RADIUS = 64,
    MAX_DILATION = 64,
    MAX_PLANES = (2 * MAX_RADIUS + 1) * (2 * MAX_RADIUS + 1)
};

static avk_status check_planes(const char *name, const avk_tensor *volume) {
    const int64_t planes = volume->shape[1];
    const int64_t side = avk_square_side(avk_min(planes, MAX_PLANES));
    if (side * side != planes || side % 2 == 0)
        return avk_fail(AVK_ERROR_SHAPE,
                        "%s has %" PRId64 " planes, expected (2r+1)^2 for a radius r up to %d",
                        name, planes, MAX_RADIUS);
    return AVK_OK;
}

static int64_t planes_of(const void *desc, int64_t radius) {
    (void)desc;
    return (2 * radius + 1) * (2 * radius + 1);
}

static double pairs(const avk_tensor *one, const avk_tensor *volume) {
    return (double)avk_element_count(one) * (double)volume->shape[1];
}

#define FORWARD_OPERANDS                                                                           \
    {AVK_INPUT(one, "N C H W"), AVK_INPUT(two, "N C H W"), AVK_OUTPUT(output, "N P H W")}
#define BACKWARD_OPERANDS                                                                          \
    {AVK_INPUT(one, "N C H W"), AVK_INPUT(two, "N C H W"), AVK_INPUT(grad_output, "N P H W"),      \
     AVK_GRADIENT(one, "N C H W"), AVK_GRADIENT(two, "N C H W")}

/* `cost` is the instructions for one pair of values, forward or for one gradient. The scalars
 * follow it. */
#define DEFINE_FORWARD(name, cost, ...)                                                            \
    static avk_status check_##name(const void *desc) {                                             \
        return check_planes("output", &((const DESC *)desc)->output);                              \
    }                                                                                              \
    static double name##_instructions(const void *desc) {                                          \
        const DESC *op = desc;                                                                     \
        return pairs(&op->one, &op->output) * (cost);                                              \
    }                                                                                              \
    AVK_DEFINE_OP(name) = {AVK_HEAD(name, output),                                                 \
                           .operands = FORWARD_OPERANDS,                                           \
                           .choices = {AVK_CHOICE(radius, 0, MAX_RADIUS, 'P', .size = planes_of)}, \
                           .check = check_##name,                                                  \
                           .instructions = name##_instructions,                                    \
                           .scalars = {__VA_ARGS__}}

#define DEFINE_BACKWARD(name, cost, ...)                                                           \
    static avk_status check_##name(const void *desc) {                                             \
        return check_planes("grad_output", &((const DESC *)desc)->grad_output);                    \
    }                                                                                              \
    static double name##_instructions(const void *desc) {                                          \
        const DESC *op = desc;                                                                     \
        const int passes = avk_present(&op->grad_one) + avk_present(&op->grad_two);                \
        return passes * pairs(&op->one, &op->grad_output) * (cost);                                \
    }                                                                                              \
    AVK_DEFINE_OP(name) = {AVK_HEAD(name, grad_two), .operands = BACKWARD_OPERANDS,                \
                           .check = check_##name, .instructions = name##_instructions,             \
                           .scalars = {__VA_ARGS__}}

#define DESC avk_costvol_desc
DEFINE_FORWARD(costvol, 2, {0});
#undef DESC

#define DESC avk_costvol_backward_desc
DEFINE_BACKWARD(costvol_backward, 2, {0});
#undef DESC

#define DESC avk_correlation_desc
DEFINE_FORWARD(correlation, 1, AVK_INTEGER(dilation, 0, MAX_DILATION));
#undef DESC

#define DESC avk_correlation_backward_desc
DEFINE_BACKWARD(correlation_backward, 1, AVK_INTEGER(dilation, 0, MAX_DILATION));
