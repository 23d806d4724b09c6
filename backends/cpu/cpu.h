/* What the CPU's kernels share: the parallel loop, and the names that the kernel table expects. */
#ifndef AVK_CPU_CPU_H
#define AVK_CPU_CPU_H

#include "core/backend.h"

/* Does items [begin, end). `thread` is below avk_thread_count, for picking a part of the workspace;
 * results must depend neither on it nor on how the items are cut into ranges. */
typedef void avk_range_body(const void *argument, int64_t begin, int64_t end, int thread);

/* The most threads that this call's loops will use. */
int avk_thread_count(const avk_call *call);

/* Runs `body` over `count` items of about `item_cost` scalar instructions each. Little work stays
 * on the calling thread. */
void avk_parallel_for(const avk_call *call, int64_t count, int64_t item_cost, avk_range_body *body,
                      const void *argument);

/* Each op's plain float64 loops, in reference/. */
#define AVK_DECLARE_REFERENCE(op) extern const avk_kernel avk_reference_##op;
AVK_FOR_EACH_OP(AVK_DECLARE_REFERENCE)

#endif
