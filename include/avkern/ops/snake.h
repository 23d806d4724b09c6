/* The Snake activation of audio codecs. With u = input + bias:
 *     output = u + sin^2(a u) / (b + 1e-9)
 * alpha, beta and bias are each float32 or of the data's type. */
#ifndef AVKERN_OPS_SNAKE_H
#define AVKERN_OPS_SNAKE_H

#include <avkern/context.h>

typedef struct avk_snake_desc {
    uint64_t size;
    avk_tensor input;     /* [N, C, T] */
    avk_tensor alpha;     /* [C] */
    avk_tensor beta;      /* [C]; absent: alpha */
    avk_tensor bias;      /* [C]; absent: 0 */
    avk_tensor output;    /* [N, C, T]; may be the input */
    int64_t linear_scale; /* 0: a, b = exp(alpha), exp(beta); 1: the values as they are */
} avk_snake_desc;

AVK_API avk_status avk_snake(avk_context *context, const avk_snake_desc *desc,
                             const avk_call_options *options);

/* Each gradient is optional, and has the shape and type of its input. Without beta, grad_alpha
 * covers both of alpha's roles. */
typedef struct avk_snake_backward_desc {
    uint64_t size;
    avk_tensor grad_output, input, alpha, beta, bias;
    avk_tensor grad_input, grad_alpha, grad_beta, grad_bias;
    int64_t linear_scale;
} avk_snake_backward_desc;

AVK_API avk_status avk_snake_backward(avk_context *context, const avk_snake_backward_desc *desc,
                                      const avk_call_options *options);

#endif
