/* The sizes of a correlation_lookup, which its descriptor holds only in its tensors. */
#ifndef AVK_CORE_OPS_CORRELATION_LOOKUP_H
#define AVK_CORE_OPS_CORRELATION_LOOKUP_H

#include <avkern/ops/correlation_lookup.h>

#include "core/tensor.h"

static inline int avk_lookup_levels(const avk_tensor *levels) {
    int count = 1;
    while (count < AVK_LOOKUP_LEVELS && avk_present(&levels[count])) count++;
    return count;
}

/* K, for the output or its gradient. A window's samples lie among (K + 1)^2 cells. */
static inline int avk_lookup_side(const avk_tensor *levels, const avk_tensor *windows) {
    return avk_square_side(windows->shape[1] / avk_lookup_levels(levels));
}

static inline bool avk_lookup_trains_features(const avk_correlation_lookup_backward_desc *op) {
    bool any = avk_present(&op->grad_one);
    for (int l = 0; l < AVK_LOOKUP_LEVELS; l++) any = any || avk_present(&op->grad_levels[l]);
    return any;
}

#endif
