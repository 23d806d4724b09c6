/* What the alias-free Snake's kernels share. along.h has the lanes along time, and across.c across
 * the channels. */
#ifndef AVK_CPU_OPS_ALIAS_FREE_SNAKE_H
#define AVK_CPU_OPS_ALIAS_FREE_SNAKE_H

#include "backends/cpu/vector/periodic.h"
#include "core/ops/alias_free_snake.h"

enum { PHASES = 2, TAPS = AVK_SNAKE_TAPS / PHASES };

/* A filter: tap k joins sample t and upsampled value 2t + k - centre. */
typedef struct joining {
    float taps[AVK_SNAKE_TAPS];
    int centre;
} joining;

typedef struct job {
    const avk_tensor *input, *output;
    const avk_tensor *grad; /* NULL in the forward pass; else `output` is grad_input */
    joining up, down;       /* `up` includes the factor 2 */
    bool pads_with_zeros;
    parameters parameters;
} job;

/* across.c */
#define parts_across FOR_ISA(parts_across)
#define run_across FOR_ISA(run_across)
int64_t parts_across(const avk_tensor *input);
void run_across(const avk_call *call, const job *j);

/* forward.c and backward.c */
#define forward_along FOR_ISA(forward_along)
#define backward_along FOR_ISA(backward_along)
void forward_along(const avk_call *call, const job *j);
void backward_along(const avk_call *call, const job *j);

/* An item with lanes along time, and one of periodic.h's parts. */
enum { SEGMENT = 4096 };

#endif
