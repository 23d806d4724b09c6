#include "core/op.h"

#define INPUTS                                                                                     \
    AVK_INPUT(input, "N C T"), AVK_PARAMETER(alpha, "C"),                                          \
        AVK_PARAMETER(beta, "C", .is_optional = 1), AVK_PARAMETER(up, "12", .is_optional = 1),     \
        AVK_PARAMETER(down, "12", .is_optional = 1)

#define BIAS AVK_PARAMETER(bias, "C", .is_optional = 1)
#define SCALARS {AVK_FLAG(linear_scale), AVK_INTEGER(causal, AVK_CAUSAL_NONE, AVK_CAUSAL_BOTH)}

/* For each sample: 12 multiply-adds in each filter, and 4 instructions for each of two sines. */
enum { FORWARD_COST = 32, BACKWARD_COST = 52 };

#define DESC avk_alias_free_snake_desc

static double instructions(const void *desc) {
    return FORWARD_COST * (double)avk_element_count(&((const DESC *)desc)->input);
}

AVK_DEFINE_OP(alias_free_snake) = {
    AVK_HEAD(alias_free_snake, linear_scale),
    .operands = {INPUTS, BIAS, AVK_OUTPUT(output, "N C T")},
    .scalars = SCALARS,
    .instructions = instructions,
};

#undef DESC
#define DESC avk_alias_free_snake_backward_desc

static double backward_instructions(const void *desc) {
    return BACKWARD_COST * (double)avk_element_count(&((const DESC *)desc)->input);
}

AVK_DEFINE_OP(alias_free_snake_backward) = {
    AVK_HEAD(alias_free_snake_backward, linear_scale),
    .operands = {INPUTS, AVK_INPUT(grad_output, "N C T"), BIAS, AVK_GRADIENT(input, "N C T"),
                 AVK_GRADIENT(alpha, "C"), AVK_GRADIENT(beta, "C")},
    .scalars = SCALARS,
    .instructions = backward_instructions,
};
