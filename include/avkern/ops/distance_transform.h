/* The Euclidean distance to the nearest set pixel. The mask is clamped to [0, 1], a pixel adds
 * (1 - mask)(H^2 + W^2) to the squared distance, and the image's diagonal caps the result. */
#ifndef AVKERN_OPS_DISTANCE_TRANSFORM_H
#define AVKERN_OPS_DISTANCE_TRANSFORM_H

#include <avkern/context.h>

typedef struct avk_distance_transform_desc {
    uint64_t size;
    avk_tensor mask;   /* [N, H, W] */
    avk_tensor output; /* [N, H, W] */
} avk_distance_transform_desc;

AVK_API avk_status avk_distance_transform(avk_context *context,
                                          const avk_distance_transform_desc *desc,
                                          const avk_call_options *options);

#endif
