#include "core/op.h"

#define INPUTS AVK_INPUT(input, "N C H W"), AVK_PARAMETER(flow, "N 2 H W")
#define PADDING AVK_INTEGER(padding, AVK_PADDING_BORDER, AVK_PADDING_ZEROS)

enum { CORNERS = 4 };

#define DESC avk_warp_desc

static double instructions(const void *desc) {
    return CORNERS * (double)avk_element_count(&((const DESC *)desc)->input);
}

AVK_DEFINE_OP(warp) = {
    AVK_HEAD(warp, padding),
    .operands = {INPUTS, AVK_OUTPUT(output, "N C H W")},
    .scalars = {PADDING},
    .instructions = instructions,
};

#undef DESC
#define DESC avk_warp_backward_desc

static double backward_instructions(const void *desc) {
    const DESC *op = desc;
    const int passes = avk_present(&op->grad_input) + avk_present(&op->grad_flow);
    return passes * CORNERS * (double)avk_element_count(&op->input);
}

AVK_DEFINE_OP(warp_backward) = {
    AVK_HEAD(warp_backward, deterministic),
    .operands = {INPUTS, AVK_INPUT(grad_output, "N C H W"), AVK_GRADIENT(input, "N C H W"),
                 AVK_GRADIENT(flow, "N 2 H W")},
    .scalars = {PADDING, AVK_FLAG(deterministic)},
    .instructions = backward_instructions,
};
