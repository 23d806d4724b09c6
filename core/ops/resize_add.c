#include <float.h>

#include "core/op.h"

#define DESC avk_resize_add_desc

static double instructions(const void *desc) {
    enum { CORNERS = 4 };
    return CORNERS * (double)avk_element_count(&((const DESC *)desc)->output);
}

AVK_DEFINE_OP(resize_add) = {
    AVK_HEAD(resize_add, gain),
    .operands = {AVK_INPUT(base, "N C H W"), AVK_INPUT(input, "N C Y X", .type_rule = AVK_TYPE_ANY),
                 AVK_OUTPUT(output, "N C H W", .may_be = "base")},
    .scalars = {AVK_REAL(gain, -FLT_MAX, FLT_MAX)},
    .instructions = instructions,
};
