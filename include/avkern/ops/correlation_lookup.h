/* RAFT's lookup, without its all-pairs volume. With K = 2r + 1, and i and j from -r to r:
 *     output[n, l K^2 + (i+r) K + j+r, y, x] = sum over c of one[n,c,y,x] B / sqrt(C)
 * where B is the bilinear sample of levels[l][n,c] at (cx / 2^l + i, cy / 2^l + j), a corner
 * outside the level counts as 0, and (cx, cy) is coords[n,:,y,x]. */
#ifndef AVKERN_OPS_CORRELATION_LOOKUP_H
#define AVKERN_OPS_CORRELATION_LOOKUP_H

#include <avkern/context.h>

#define AVK_LOOKUP_LEVELS 8

typedef struct avk_correlation_lookup_desc {
    uint64_t size;
    avk_tensor one;                       /* [N, C, H, W] */
    avk_tensor coords;                    /* [N, 2, H, W], float32 or of the data's type */
    avk_tensor levels[AVK_LOOKUP_LEVELS]; /* [N, C, any, any]; the first L are present */
    avk_tensor output;                    /* [N, L K^2, H, W], which sets r, from 0 to 32 */
} avk_correlation_lookup_desc;

AVK_API avk_status avk_correlation_lookup(avk_context *context,
                                          const avk_correlation_lookup_desc *desc,
                                          const avk_call_options *options);

/* Each gradient is optional, and has the shape and type of its input. */
typedef struct avk_correlation_lookup_backward_desc {
    uint64_t size;
    avk_tensor grad_output, one, coords, levels[AVK_LOOKUP_LEVELS];
    avk_tensor grad_one, grad_coords, grad_levels[AVK_LOOKUP_LEVELS];
    int64_t
        deterministic; /* 1: grad_levels have the same bits on every run, at some cost in time */
} avk_correlation_lookup_backward_desc;

AVK_API avk_status avk_correlation_lookup_backward(avk_context *context,
                                                   const avk_correlation_lookup_backward_desc *desc,
                                                   const avk_call_options *options);

#endif
