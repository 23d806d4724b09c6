/* Adaptive separable convolution:
 *     output[n,c,y,x] = sum over i, j of input[n,c,y+i,x+j] vertical[n,i,y,x] horizontal[n,j,y,x]
 */
#ifndef AVKERN_OPS_SEPCONV_H
#define AVKERN_OPS_SEPCONV_H

#include <avkern/context.h>

typedef struct avk_sepconv_desc {
    uint64_t size;
    avk_tensor input;      /* [N, C, at least H+I-1, at least W+J-1] */
    avk_tensor vertical;   /* [N, I, H, W]; I is at most 1024 */
    avk_tensor horizontal; /* [N, J, H, W]; J is at most 1024 */
    avk_tensor output;     /* [N, C, H, W] */
    int64_t compensated;   /* 1: slower sums that are accurate to the last bit or two */
} avk_sepconv_desc;

AVK_API avk_status avk_sepconv(avk_context *context, const avk_sepconv_desc *desc,
                               const avk_call_options *options);

/* Each gradient is optional, and has the shape and type of its input. */
typedef struct avk_sepconv_backward_desc {
    uint64_t size;
    avk_tensor grad_output, input, vertical, horizontal;
    avk_tensor grad_input, grad_vertical, grad_horizontal;
    int64_t compensated;
} avk_sepconv_backward_desc;

AVK_API avk_status avk_sepconv_backward(avk_context *context, const avk_sepconv_backward_desc *desc,
                                        const avk_call_options *options);

#endif
