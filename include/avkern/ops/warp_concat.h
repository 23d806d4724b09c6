/* Assembles the input of one level of a pyramid. Each image is brought to the first one's size,
 * Y x X, by a warp with border padding if it has a flow, and otherwise by a resize. The results are
 * multiplied by their gains, joined along the channels, and resized to the output's H x W.
 * Channels of the output beyond theirs are 0. Resizes are bilinear, with half-pixel centres.
 * All but the first image, and the flows, are each float32 or of the data's type. */
#ifndef AVKERN_OPS_WARP_CONCAT_H
#define AVKERN_OPS_WARP_CONCAT_H

#include <avkern/context.h>

#define AVK_WARP_CONCAT_IMAGES 8

typedef struct avk_warp_concat_desc {
    uint64_t size;
    /* [N, any, any, any]; with a flow, [N, any, Y, X]. All but the first are optional. */
    avk_tensor images[AVK_WARP_CONCAT_IMAGES];
    avk_tensor flows[AVK_WARP_CONCAT_IMAGES]; /* [N, 2, Y, X], or absent */
    avk_tensor output;                        /* [N, C, H, W] */
    double gains[AVK_WARP_CONCAT_IMAGES];
} avk_warp_concat_desc;

AVK_API avk_status avk_warp_concat(avk_context *context, const avk_warp_concat_desc *desc,
                                   const avk_call_options *options);

#endif
