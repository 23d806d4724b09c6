/* What both Snakes add to b. */
#ifndef AVK_CORE_OPS_SNAKE_H
#define AVK_CORE_OPS_SNAKE_H

#define AVK_SNAKE_EPSILON 1e-9

#endif
