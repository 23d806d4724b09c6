#include "core/op.h"

#define DESC avk_warp_blend_desc

static double instructions(const void *desc) {
    enum { CORNERS_OF_BOTH = 8 };
    return CORNERS_OF_BOTH * (double)avk_element_count(&((const DESC *)desc)->output);
}

AVK_DEFINE_OP(warp_blend) = {
    AVK_HEAD(warp_blend, output),
    .operands = {AVK_INPUT(one, "N C H W"), AVK_INPUT(two, "N C H W"),
                 AVK_PARAMETER(flow, "N 4 H W"), AVK_PARAMETER(logit, "N 1 H W"),
                 AVK_OUTPUT(output, "N C H W")},
    .instructions = instructions,
};
