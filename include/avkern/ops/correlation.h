/* The correlation volume of radius r and dilation d, `two` being 0 outside the image:
 *     output[n, (i+r)(2r+1) + j+r, y, x] = mean over c of one[n,c,y,x] two[n,c,y+di,x+dj] */
#ifndef AVKERN_OPS_CORRELATION_H
#define AVKERN_OPS_CORRELATION_H

#include <avkern/context.h>

typedef struct avk_correlation_desc {
    uint64_t size;
    avk_tensor one, two; /* [N, C, H, W] */
    avk_tensor output;   /* [N, (2r+1)^2, H, W], which sets r, from 0 to 64 */
    int64_t dilation;    /* up to 64; 0 means 1 */
} avk_correlation_desc;

AVK_API avk_status avk_correlation(avk_context *context, const avk_correlation_desc *desc,
                                   const avk_call_options *options);

/* Each gradient is optional, and has the shape and type of its input. */
typedef struct avk_correlation_backward_desc {
    uint64_t size;
    avk_tensor grad_output, one, two;
    avk_tensor grad_one, grad_two;
    int64_t dilation;
} avk_correlation_backward_desc;

AVK_API avk_status avk_correlation_backward(avk_context *context,
                                            const avk_correlation_backward_desc *desc,
                                            const avk_call_options *options);

#endif
