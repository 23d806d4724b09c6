/* The conformance run: an op's cases x a device's kernels x types x layouts x subsets of gradients,
 * held element by element to the float64 reference and to the CPU's result.
 *
 * The environment narrows it, for slow tools and for work on one kernel:
 *   AVK_TEST_TAG       runs the specs with this tag (case.h), as in smoke or oclgrind
 *   AVK_TEST_SPEC      runs this spec in place of the cases' own
 *   AVK_TEST_KERNEL    only this kernel
 *   AVK_TEST_TYPE      only this type
 *   AVK_TEST_EVERY     only every n-th problem, and the first that each kernel takes
 *   AVK_TEST_MAX_WORK  only problems of at most this many instructions
 *   AVK_TEST_ISOLATE   1: no guard bands, but an exact allocation for each operand
 *
 * A kernel that takes no problem fails the run, unless the device is a card that may lack it, or
 * the run is narrowed by tag, spec, type or work. */
#ifndef KIT_CONFORM_H
#define KIT_CONFORM_H

#include "tests/kit/case.h"

typedef struct tally {
    int specs, runs, failures;
    double worst; /* the largest error in float32, as a share of what is allowed */
} tally;

/* Each failure is described on stderr. */
tally conform(avk_context *context, const op_case *definition);

/* The same for one spec and all its variants. */
tally conform_spec(avk_context *context, const op_case *definition, const char *spec);

/* Whether this is an H100 or H200 in a build for sm_90a, which has every CUDA kernel. */
bool is_hopper(const avk_device_info *device);

#endif
