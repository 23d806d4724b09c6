/* Forward warping: each pixel of the input adds itself, bilinearly, to the four output pixels
 * around (x + flow[0], y + flow[1]). flow and metric are each float32 or of the data's type. */
#ifndef AVKERN_OPS_SOFTSPLAT_H
#define AVKERN_OPS_SOFTSPLAT_H

#include <avkern/context.h>

/* The weight of a source pixel. Every mode but SUM divides by the total weight that lands. */
typedef enum avk_splat_mode {
    AVK_SPLAT_SUM = 0,
    AVK_SPLAT_AVG = 1,    /* 1 */
    AVK_SPLAT_LINEAR = 2, /* metric */
    AVK_SPLAT_SOFT = 3    /* exp(metric) */
} avk_splat_mode;

/* How that division is guarded. */
typedef enum avk_splat_eps {
    AVK_SPLAT_EPS_ADD = 0,  /* total + 1e-7 */
    AVK_SPLAT_EPS_ZERO = 1, /* 1 where the total is 0 */
    AVK_SPLAT_EPS_CLIP = 2  /* max(total, 1e-7) */
} avk_splat_eps;

typedef struct avk_softsplat_desc {
    uint64_t size;
    avk_tensor input;      /* [N, C, H, W] */
    avk_tensor flow;       /* [N, 2, H, W] */
    avk_tensor metric;     /* [N, 1, H, W] in the modes LINEAR and SOFT; absent in the others */
    avk_tensor output;     /* [N, C, H, W] */
    int64_t mode;          /* an avk_splat_mode */
    int64_t eps;           /* an avk_splat_eps */
    int64_t deterministic; /* 1: the same bits on every run, at some cost in time */
} avk_softsplat_desc;

AVK_API avk_status avk_softsplat(avk_context *context, const avk_softsplat_desc *desc,
                                 const avk_call_options *options);

/* Each gradient is optional, and has the shape and type of its input. */
typedef struct avk_softsplat_backward_desc {
    uint64_t size;
    avk_tensor grad_output, input, flow, metric;
    avk_tensor grad_input, grad_flow, grad_metric;
    int64_t mode, eps, deterministic;
} avk_softsplat_backward_desc;

AVK_API avk_status avk_softsplat_backward(avk_context *context,
                                          const avk_softsplat_backward_desc *desc,
                                          const avk_call_options *options);

#endif
