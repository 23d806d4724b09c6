/* BigVGAN's anti-aliased activation: each row is upsampled twofold, passed through
 *     u + sin^2(a u) / (b + 1e-9)
 * and downsampled again. alpha, beta, bias and the filters are each float32 or of the data's type.
 */
#ifndef AVKERN_OPS_ALIAS_FREE_SNAKE_H
#define AVKERN_OPS_ALIAS_FREE_SNAKE_H

#include <avkern/context.h>

/* Which filters look only backward. */
typedef enum avk_causal {
    AVK_CAUSAL_NONE = 0,
    AVK_CAUSAL_DOWN = 1,
    AVK_CAUSAL_BOTH = 2 /* and the input is 0 before the row, where otherwise its end repeats */
} avk_causal;

typedef struct avk_alias_free_snake_desc {
    uint64_t size;
    avk_tensor input;     /* [N, C, T] */
    avk_tensor alpha;     /* [C] */
    avk_tensor beta;      /* [C]; absent: alpha */
    avk_tensor up, down;  /* [12] each; absent: the standard Kaiser filter */
    avk_tensor output;    /* [N, C, T] */
    int64_t linear_scale; /* 0: a, b = exp(alpha), exp(beta); 1: the values as they are */
    int64_t causal;       /* an avk_causal */
    avk_tensor bias;      /* [C], added to the input; absent: 0 */
} avk_alias_free_snake_desc;

AVK_API avk_status avk_alias_free_snake(avk_context *context, const avk_alias_free_snake_desc *desc,
                                        const avk_call_options *options);

/* Each gradient is optional, and has the shape and type of its input. Without beta, grad_alpha
 * covers both of alpha's roles. */
typedef struct avk_alias_free_snake_backward_desc {
    uint64_t size;
    avk_tensor grad_output, input, alpha, beta, up, down;
    avk_tensor grad_input, grad_alpha, grad_beta;
    int64_t linear_scale, causal;
    avk_tensor bias;
} avk_alias_free_snake_backward_desc;

AVK_API avk_status avk_alias_free_snake_backward(avk_context *context,
                                                 const avk_alias_free_snake_backward_desc *desc,
                                                 const avk_call_options *options);

#endif
