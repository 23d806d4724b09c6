/* Adaptive collaboration of flows, with K x K taps:
 *     output[n,c,y,x] = sum over t = iK + j of weight[n,t,y,x] times the bilinear sample of
 *         input[n,c] at (y + i dilation + offset_y[n,t,y,x], x + j dilation + offset_x[n,t,y,x])
 * Offsets are truncated toward zero, not floored, and each corner is clamped to the input. */
#ifndef AVKERN_OPS_ADACOF_H
#define AVKERN_OPS_ADACOF_H

#include <avkern/context.h>

typedef struct avk_adacof_desc {
    uint64_t size;
    avk_tensor input; /* [N, C, any, any]; usually H + (K-1) dilation rows, and so for W */
    avk_tensor weight, offset_y, offset_x; /* [N, K K, H, W]; K is at most 64 */
    avk_tensor output;                     /* [N, C, H, W] */
    int64_t dilation;                      /* from 1 to 65536 */
} avk_adacof_desc;

AVK_API avk_status avk_adacof(avk_context *context, const avk_adacof_desc *desc,
                              const avk_call_options *options);

/* Each gradient is optional, and has the shape and type of its input. */
typedef struct avk_adacof_backward_desc {
    uint64_t size;
    avk_tensor grad_output, input, weight, offset_y, offset_x;
    avk_tensor grad_input, grad_weight, grad_offset_y, grad_offset_x;
    int64_t dilation;
} avk_adacof_backward_desc;

AVK_API avk_status avk_adacof_backward(avk_context *context, const avk_adacof_backward_desc *desc,
                                       const avk_call_options *options);

#endif
