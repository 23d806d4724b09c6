#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "core/op.h"

#define DESC avk_balancer_backward_desc

static avk_status check(const void *desc) {
    const DESC *op = desc;
    const int rank = op->input.rank;
    if (op->channel_dim < -rank || op->channel_dim >= rank)
        return avk_fail(AVK_ERROR_ARGUMENT, "channel_dim is %" PRId64 ", but input has shape %s",
                        op->channel_dim, avk_format_shape(&op->input).text);
    return AVK_OK;
}

static bool fold(void *desc) {
    enum { CHANNELS = 2 };
    DESC *op = desc;
    avk_tensor *tensors[] = {&op->grad_input, &op->grad_output, &op->input};
    const int given = (int)op->channel_dim + (op->channel_dim < 0 ? op->input.rank : 0);
    const int channels = avk_merge_dims(tensors, 3, given), rank = op->input.rank;
    const int leading = channels == rank - 1 ? rank - 1 : rank - 2;
    if (leading > CHANNELS) return false;
    for (int t = 0; t < 3; t++) {
        avk_move_dim(tensors[t], channels, leading);
        for (int d = leading; d < CHANNELS; d++) avk_insert_dim(tensors[t], 0);
    }
    op->channel_dim = CHANNELS;
    return true;
}

static double instructions(const void *desc) {
    enum { COST = 3 + 3 }; /* the moments, then the nudge */
    return COST * (double)avk_element_count(&((const DESC *)desc)->input);
}

AVK_DEFINE_OP(balancer_backward) = {
    AVK_HEAD(balancer_backward, channel_dim),
    .operands = {AVK_INPUT(input, "*", .type_rule = AVK_TYPE_ANY), AVK_INPUT(grad_output, "*"),
                 AVK_OUTPUT(grad_input, "*", .may_be = "grad_output")},
    .scalars = {AVK_REAL(min_mean, -INFINITY, INFINITY), AVK_REAL(max_mean, -INFINITY, INFINITY),
                AVK_REAL(min_rms, -INFINITY, INFINITY), AVK_REAL(max_rms, -INFINITY, INFINITY),
                AVK_REAL(grad_scale, -FLT_MAX, FLT_MAX),
                AVK_INTEGER(channel_dim, -AVK_MAX_RANK, AVK_MAX_RANK - 1)},
    .check = check,
    .fold = fold,
    .instructions = instructions,
};
