#include <float.h>

#include "core/op.h"

#define DESC avk_conv_epilogue_desc

static avk_status check(const void *desc) {
    const DESC *op = desc;
    if (avk_present(&op->slopes) && op->slope != 0)
        return avk_fail(AVK_ERROR_ARGUMENT, "slope is %g and slopes is given; set only one",
                        op->slope);
    return AVK_OK;
}

static double instructions(const void *desc) {
    return 3 * (double)avk_element_count(&((const DESC *)desc)->output);
}

AVK_DEFINE_OP(conv_epilogue) = {
    AVK_HEAD(conv_epilogue, slope),
    .operands = {AVK_INPUT(input, "N C H W"), AVK_PARAMETER(bias, "C", .is_optional = 1),
                 AVK_PARAMETER(gain, "C", .is_optional = 1),
                 AVK_INPUT(skip, "N C H W", .is_optional = 1),
                 AVK_PARAMETER(slopes, "C", .is_optional = 1),
                 AVK_OUTPUT(output, "N C H W", .may_be = "input")},
    .scalars = {AVK_REAL(slope, -FLT_MAX, FLT_MAX)},
    .check = check,
    .instructions = instructions,
};
