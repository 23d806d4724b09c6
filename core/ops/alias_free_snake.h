/* The constants of alias_free_snake that backends share. */
#ifndef AVK_CORE_OPS_ALIAS_FREE_SNAKE_H
#define AVK_CORE_OPS_ALIAS_FREE_SNAKE_H

#include "core/ops/snake.h"

#define AVK_SNAKE_TAPS 12

/* For an avk_causal: a filter's tap k joins sample t and upsampled value 2t + k - its centre. */
#define AVK_UP_CENTRE(causal) ((causal) == 2 ? 0 : 5)
#define AVK_DOWN_CENTRE(causal) ((causal) == 0 ? 5 : 11)

/* The default filter: a Kaiser-windowed sinc of cutoff 0.25 and half width 0.3, summing to 1. */
#define AVK_KAISER_FILTER                                                                          \
    {0.002028966449896242,  0.009389463944067878,  -0.025543464065294653, -0.057657375475364946,   \
     0.12857260908132875,   0.4432098000653668,    0.4432098000653668,    0.12857260908132875,     \
     -0.057657375475364946, -0.025543464065294653, 0.009389463944067878,  0.002028966449896242}

#endif
