/* One run of a problem on a device, under watch. */
#ifndef KIT_TRIAL_H
#define KIT_TRIAL_H

#include "tests/kit/problem.h"

typedef enum layout {
    LAYOUT_DENSE,
    LAYOUT_OFFSET,        /* dense, from odd addresses */
    LAYOUT_PADDED,        /* aligned rows with gaps, and the outer dimensions reversed */
    LAYOUT_RAGGED,        /* rows with odd gaps, as in a cropped view */
    LAYOUT_CHANNELS_LAST, /* dimension 1 runs fastest */
    LAYOUT_SCRAMBLED,     /* each operand in an order of its own, with no unit stride */
    LAYOUT_CROSSED,       /* dense, with the first operand's dimensions reversed */
    LAYOUT_STAGED,        /* every other operand ragged in host memory */
    LAYOUT_COUNT
} layout;

const char *layout_name(layout which);

typedef struct trial {
    const char *kernel; /* NULL: the library's choice */
    layout layout;
    unsigned left_out; /* a bit for each operand: optional outputs not to ask for */
    bool own_workspace;
    bool isolate; /* each operand in an allocation of its own, for memory checkers */
    int threads;
    /* Set by trial_run. An empty batch runs no kernel. */
    bool ran_kernel;
    char fault[512];
} trial;

typedef struct kept_block {
    avk_tensor memory;
    char *images; /* room on the host for two copies of it */
} kept_block;

/* Memory that trials reuse, since allocating it takes longer than running them. */
typedef struct trial_memory {
    kept_block operands, workspace;
} trial_memory;

typedef enum outcome { TRIAL_RAN, TRIAL_DECLINED, TRIAL_FAILED } outcome;

/* Lays the operands out between guard bands, fills outputs and workspace with NaN, runs the op, and
 * stores its results in the problem. It fails if the call does, or if any other byte has changed.
 */
outcome trial_run(trial *t, avk_context *context, trial_memory *kept, problem *p);

void trial_memory_free(avk_context *context, trial_memory *kept);

#endif
