/* A diffusion denoise step:
 *     output = (latent - (1 - alpha) noise) / sqrt(alpha + 1e-8) */
#ifndef AVKERN_OPS_DENOISE_STEP_H
#define AVKERN_OPS_DENOISE_STEP_H

#include <avkern/context.h>

typedef struct avk_denoise_step_desc {
    uint64_t size;
    avk_tensor latent, noise; /* any one shape */
    avk_tensor batch_alpha;   /* optional, [latent.shape[0]], float32 or the data's type */
    avk_tensor output;        /* may be latent */
    double alpha;             /* finite and not negative; 0 where batch_alpha is given */
} avk_denoise_step_desc;

AVK_API avk_status avk_denoise_step(avk_context *context, const avk_denoise_step_desc *desc,
                                    const avk_call_options *options);

/* Each gradient is optional, and has the shape and type of grad_output. */
typedef struct avk_denoise_step_backward_desc {
    uint64_t size;
    avk_tensor grad_output, batch_alpha;
    avk_tensor grad_latent, grad_noise;
    double alpha;
} avk_denoise_step_backward_desc;

AVK_API avk_status avk_denoise_step_backward(avk_context *context,
                                             const avk_denoise_step_backward_desc *desc,
                                             const avk_call_options *options);

#endif
