/* output = base + gain resize(input), by a bilinear resize with half-pixel centres and no
 * antialiasing. The input may have any type, and the output may be the base. */
#ifndef AVKERN_OPS_RESIZE_ADD_H
#define AVKERN_OPS_RESIZE_ADD_H

#include <avkern/context.h>

typedef struct avk_resize_add_desc {
    uint64_t size;
    avk_tensor base;   /* [N, C, H, W] */
    avk_tensor input;  /* [N, C, Y, X] */
    avk_tensor output; /* [N, C, H, W] */
    double gain;
} avk_resize_add_desc;

AVK_API avk_status avk_resize_add(avk_context *context, const avk_resize_add_desc *desc,
                                  const avk_call_options *options);

#endif
