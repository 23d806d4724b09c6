/* A blend of two warps with border padding, by the share s = 1 / (1 + exp(-logit)):
 *     output = s warp(one, flow[0:2]) + (1 - s) warp(two, flow[2:4])
 * flow and logit are each float32 or of the data's type. */
#ifndef AVKERN_OPS_WARP_BLEND_H
#define AVKERN_OPS_WARP_BLEND_H

#include <avkern/context.h>

typedef struct avk_warp_blend_desc {
    uint64_t size;
    avk_tensor one, two; /* [N, C, H, W] */
    avk_tensor flow;     /* [N, 4, H, W] */
    avk_tensor logit;    /* [N, 1, H, W] */
    avk_tensor output;   /* [N, C, H, W] */
} avk_warp_blend_desc;

AVK_API avk_status avk_warp_blend(avk_context *context, const avk_warp_blend_desc *desc,
                                  const avk_call_options *options);

#endif
