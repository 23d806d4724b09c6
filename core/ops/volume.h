/* What the backends of costvol and correlation share. */
#ifndef AVK_CORE_OPS_VOLUME_H
#define AVK_CORE_OPS_VOLUME_H

#include <avkern/ops/correlation.h>
#include <string.h>

#include "core/tensor.h"

/* Either op's descriptor as correlation's, which has the same fields and then a dilation. */
static inline avk_correlation_desc avk_volume_forward(const void *desc, bool is_correlation) {
    avk_correlation_desc op;
    op.dilation = 1;
    memcpy(&op, desc, is_correlation ? sizeof op : offsetof(avk_correlation_desc, dilation));
    op.dilation = avk_max(op.dilation, 1);
    return op;
}

static inline avk_correlation_backward_desc avk_volume_backward(const void *desc,
                                                                bool is_correlation) {
    avk_correlation_backward_desc op;
    op.dilation = 1;
    memcpy(&op, desc,
           is_correlation ? sizeof op : offsetof(avk_correlation_backward_desc, dilation));
    op.dilation = avk_max(op.dilation, 1);
    return op;
}

/* Narrows an image that a pointer addresses to rows `first`, `first` + `step` and so on. Among the
 * rows that a dilation apart picks, vertical offsets are not dilated. */
static inline void avk_pick_rows(avk_tensor *image, int64_t first, int64_t step) {
    if (!avk_present(image)) return;
    image->data = (char *)image->data +
                  first * image->strides[2] * (int64_t)avk_dtype_size((avk_dtype)image->dtype);
    image->shape[2] = avk_ceil_div(image->shape[2] - first, step);
    image->strides[2] *= image->shape[2] > 1 ? step : 0;
}

#endif
