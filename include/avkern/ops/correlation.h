/* The correlation volume of radius r, `two` being 0 outside the image:
 *     output[n, (dy+r)(2r+1) + dx+r, y, x] = mean over c of one[n,c,y,x] two[n,c,y+dy,x+dx] */
#ifndef AVKERN_OPS_CORRELATION_H
#define AVKERN_OPS_CORRELATION_H

#include <avkern/context.h>

typedef struct avk_correlation_desc {
    uint64_t size;
    avk_tensor one, two; /* [N, C, H, W] */
    avk_tensor output;   /* [N, (2r+1)^2, H, W], which sets r, from 0 to 64 */
} avk_correlation_desc;

AVK_API avk_status avk_correlation(avk_context *context, const avk_correlation_desc *desc,
                                   const avk_call_options *options);

/* Each gradient is optional, and has the shape and type of its input. */
typedef struct avk_correlation_backward_desc {
    uint64_t size;
    avk_tensor grad_output, one, two;
    avk_tensor grad_one, grad_two;
} avk_correlation_backward_desc;

AVK_API avk_status avk_correlation_backward(avk_context *context,
                                            const avk_correlation_backward_desc *desc,
                                            const avk_call_options *options);

#endif
