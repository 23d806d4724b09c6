/* What the CPU backend's parts share: the parallel loop, and the names in the kernel table. */
#ifndef AVK_CPU_CPU_H
#define AVK_CPU_CPU_H

#include "core/backend.h"

/* Does items [begin, end). `thread` is below both avk_thread_count and the number of items, for
 * picking a part of the workspace; results must depend neither on it nor on how the items are cut
 * into ranges. */
typedef void avk_range_body(const void *argument, int64_t begin, int64_t end, int thread);

/* The most threads that this call's loops will use. */
int avk_thread_count(const avk_call *call);

/* Runs `body` over `count` items of about `item_cost` instructions each, in the calling thread's
 * floating-point mode. Little work stays on that thread. */
void avk_parallel_for(const avk_call *call, int64_t count, int64_t item_cost, avk_range_body *body,
                      const void *argument);

typedef enum avk_subnormals { AVK_KEEP_SUBNORMALS, AVK_FLUSH_SUBNORMALS } avk_subnormals;

/* Runs a kernel with rounding to nearest and no traps, and puts the caller's mode back. */
avk_status avk_run_in_mode(avk_subnormals subnormals, void (*kernel)(const avk_call *call),
                           const avk_call *call);

/* The backend's `copy`: avk_host_copy on several threads. */
avk_status avk_parallel_copy(const avk_call *call, const avk_tensor *to, const avk_tensor *from);

/* Each op's plain float64 loops, and its vector kernel's build for each instruction set. */
#define AVK_DECLARE_KERNELS(op)                                                                    \
    extern const avk_kernel avk_reference_##op, avk_scalar_##op, avk_avx2_##op, avk_avx512_##op,   \
        avk_neon_##op;
AVK_FOR_EACH_OP(AVK_DECLARE_KERNELS)

#endif
