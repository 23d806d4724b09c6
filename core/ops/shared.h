/* What every backend needs to know of the ops beyond their public headers.
 *
 * Ops that take any rank reach a kernel folded, with the output's fastest dimension last:
 *   denoise_step       [batch, rows, columns]. Without batch_alpha the first is just more rows.
 *   balancer_backward  [outer, rows, channels] or [outer, rows, channels, columns], with
 *                      channel_dim 2 in both.
 * The height and width of any image are at most AVK_MAX_SIDE, so coordinates fit an int. */
#ifndef AVK_CORE_OPS_SHARED_H
#define AVK_CORE_OPS_SHARED_H

#include <stdint.h>

#define AVK_MAX_SIDE (1 << 30)

#define AVK_DENOISE_EPSILON 1e-8
#define AVK_SNAKE_EPSILON 1e-9
#define AVK_SPLAT_EPSILON 1e-7
#define AVK_BALANCER_EPSILON 1e-20

#define AVK_SNAKE_TAPS 12

/* The default filter: a Kaiser-windowed sinc of cutoff 0.25 and half width 0.3, summing to 1. */
#define AVK_KAISER_FILTER                                                                          \
    {0.002028966449896242,  0.009389463944067878,  -0.025543464065294653, -0.057657375475364946,   \
     0.12857260908132875,   0.4432098000653668,    0.4432098000653668,    0.12857260908132875,     \
     -0.057657375475364946, -0.025543464065294653, 0.009389463944067878,  0.002028966449896242}

/* The side of a square of `planes` offsets or taps, rounded down. */
static inline int avk_square_side(int64_t planes) {
    int side = 1;
    while ((int64_t)(side + 1) * (side + 1) <= planes) side++;
    return side;
}

#endif
