/* The host's side of channel_sums.cl. */
#ifndef AVK_OPENCL_CHANNEL_SUMS_H
#define AVK_OPENCL_CHANNEL_SUMS_H

#include "backends/opencl/program.h"

extern const char avk_channel_sums_cl[];

/* Enough items for a team on each channel. */
static inline int64_t avk_cl_channel_items(const avk_tensor *sums) {
    int64_t team = AVK_CL_LARGEST_GROUP;
    while (team / 2 >= sums->shape[1] * sums->shape[2]) team /= 2;
    return sums->shape[0] * team;
}

#endif
