/* Backward warping: output[n,c,y,x] is the bilinear sample of input[n,c] at
 * (x + flow[n,0,y,x], y + flow[n,1,y,x]). The flow is float32 or of the data's type. */
#ifndef AVKERN_OPS_WARP_H
#define AVKERN_OPS_WARP_H

#include <avkern/context.h>

typedef enum avk_padding {
    AVK_PADDING_BORDER = 0, /* the position is clamped to the image */
    AVK_PADDING_ZEROS = 1   /* a corner outside the image counts as 0 */
} avk_padding;

typedef struct avk_warp_desc {
    uint64_t size;
    avk_tensor input;  /* [N, C, H, W] */
    avk_tensor flow;   /* [N, 2, H, W] */
    avk_tensor output; /* [N, C, H, W] */
    int64_t padding;   /* an avk_padding */
} avk_warp_desc;

AVK_API avk_status avk_warp(avk_context *context, const avk_warp_desc *desc,
                            const avk_call_options *options);

/* Each gradient is optional, and has the shape and type of its input. */
typedef struct avk_warp_backward_desc {
    uint64_t size;
    avk_tensor grad_output, input, flow;
    avk_tensor grad_input, grad_flow;
    int64_t padding;
    int64_t deterministic; /* 1: grad_input has the same bits on every run, at some cost in time */
} avk_warp_backward_desc;

AVK_API avk_status avk_warp_backward(avk_context *context, const avk_warp_backward_desc *desc,
                                     const avk_call_options *options);

#endif
