#include "core/op.h"

#define DESC avk_distance_transform_desc

static double instructions(const void *desc) {
    enum { COST = 2 * 8 }; /* a step of the lower envelope along each axis */
    return COST * (double)avk_element_count(&((const DESC *)desc)->mask);
}

AVK_DEFINE_OP(distance_transform) = {
    AVK_HEAD(distance_transform, output),
    .operands = {AVK_INPUT(mask, "N H W"), AVK_OUTPUT(output, "N H W")},
    .instructions = instructions,
};
