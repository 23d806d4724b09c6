/* What the warp's two directions share. */
#ifndef AVK_CPU_OPS_WARP_H
#define AVK_CPU_OPS_WARP_H

#include "backends/cpu/vector/bilinear.h"

/* Samples jump between rows, which the hardware's prefetchers do not follow. So the pixels ask for
 * the line that lies some rows under them, before most flows can reach it. */
INLINE void prefetch_below(const avk_tensor *image, int64_t c, pixels p) {
    enum { ROWS_AHEAD = 20 };
    prefetch_far(address_of(row_of(image, p.n, c, p.y),
                            ROWS_AHEAD * image->strides[2] + p.x * image->strides[3]));
}

#endif
