/* Zipformer's Balancer. Its forward is the identity. Its backward nudges the gradient of each
 * channel whose mean / std or RMS is outside its limits. Where a pair of limits is crossed, the
 * upper wins. */
#ifndef AVKERN_OPS_BALANCER_H
#define AVKERN_OPS_BALANCER_H

#include <avkern/context.h>

typedef struct avk_balancer_backward_desc {
    uint64_t size;
    avk_tensor input;          /* rank 1 or more, of any type */
    avk_tensor grad_output;    /* the same shape */
    avk_tensor grad_input;     /* grad_output's shape and type; may be grad_output */
    double min_mean, max_mean; /* limits on mean / std; may be infinite */
    double min_rms, max_rms;
    double grad_scale;   /* the nudge's RMS, relative to |grad_output| */
    int64_t channel_dim; /* negative: counted from the end */
} avk_balancer_backward_desc;

AVK_API avk_status avk_balancer_backward(avk_context *context,
                                         const avk_balancer_backward_desc *desc,
                                         const avk_call_options *options);

#endif
