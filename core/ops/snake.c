#include "core/op.h"

#define INPUTS                                                                                     \
    AVK_INPUT(input, "N C T"), AVK_PARAMETER(alpha, "C"),                                          \
        AVK_PARAMETER(beta, "C", .is_optional = 1), AVK_PARAMETER(bias, "C", .is_optional = 1)

enum { FORWARD_COST = 4, BACKWARD_COST = 10 };

#define DESC avk_snake_desc

static double instructions(const void *desc) {
    return FORWARD_COST * (double)avk_element_count(&((const DESC *)desc)->input);
}

AVK_DEFINE_OP(snake) = {
    AVK_HEAD(snake, linear_scale),
    .operands = {INPUTS, AVK_OUTPUT(output, "N C T", .may_be = "input")},
    .scalars = {AVK_FLAG(linear_scale)},
    .instructions = instructions,
};

#undef DESC
#define DESC avk_snake_backward_desc

static double backward_instructions(const void *desc) {
    return BACKWARD_COST * (double)avk_element_count(&((const DESC *)desc)->input);
}

AVK_DEFINE_OP(snake_backward) = {
    AVK_HEAD(snake_backward, linear_scale),
    .operands = {INPUTS, AVK_INPUT(grad_output, "N C T"), AVK_GRADIENT(input, "N C T"),
                 AVK_GRADIENT(alpha, "C"), AVK_GRADIENT(beta, "C"), AVK_GRADIENT(bias, "C")},
    .scalars = {AVK_FLAG(linear_scale)},
    .instructions = backward_instructions,
};
