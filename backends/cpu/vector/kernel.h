/* The frame of a vector kernel: its entry in the table, and its threads' scratch memory. */
#ifndef AVK_CPU_VECTOR_KERNEL_H
#define AVK_CPU_VECTOR_KERNEL_H

#include "backends/cpu/cpu.h"
#include "backends/cpu/vector/lookahead.h"

/* The extra step expands AVK_ISA. */
#define JOIN(isa, name) avk_##isa##_##name
#define QUOTE(isa) #isa
#define WITH(macro, ...) macro(__VA_ARGS__)

/* This build's name for a symbol that every instruction set's build has. */
#define FOR_ISA(name) WITH(JOIN, AVK_ISA, name)

/* Defines this build's kernel for `op`. `body` is a void function of the call, whose operands have
 * the layout `needs`. `subnormals` may be an expression of `call`. The other arguments set
 * `accepts` and `workspace`. */
#define DEFINE_KERNEL_FOR(needs, op, body, subnormals, ...)                                        \
    static avk_status run_##op(const avk_call *call) {                                             \
        return avk_run_in_mode(subnormals, body, call);                                            \
    }                                                                                              \
    const avk_kernel FOR_ISA(op) = {                                                               \
        .name = WITH(QUOTE, AVK_ISA), .layout = (needs), .run = run_##op, __VA_ARGS__}

#define DEFINE_KERNEL(...) DEFINE_KERNEL_FOR(AVK_UNIT_ROWS, __VA_ARGS__)

static inline bool fits_float(const avk_call *call) {
    return call->dtype != AVK_FLOAT64;
}

/* A kernel declines the extreme shapes whose smallest tile would need more than this. */
enum { SCRATCH_LIMIT = 64 << 20 };

/* A parallel loop in which each thread has `floats` of the workspace to itself. */
typedef struct tiling {
    int64_t items, floats;
} tiling;

static inline size_t scratch_bytes(const tiling *t) {
    return (size_t)avk_round_up(t->floats * (int64_t)sizeof(float), AVK_ALIGNMENT);
}

static inline size_t workspace_of(const avk_call *call, const tiling *t) {
    return scratch_bytes(t) * (size_t)avk_min(avk_thread_count(call), t->items);
}

static inline void *scratch_of(void *workspace, const tiling *t, int thread) {
    return (char *)workspace + scratch_bytes(t) * (size_t)thread;
}

/* Takes the fastest-changing index, which is below `count`, off an item's number. */
static inline int64_t split(int64_t *item, int64_t count) {
    const int64_t index = *item % count;
    *item /= count;
    return index;
}

/* How many of `size` rows to give an item, so that each thread gets several of `lots` such runs. */
static inline int64_t rows_per_item(const avk_call *call, int64_t lots, int64_t size, int64_t least,
                                    int64_t most) {
    enum { ITEMS_PER_THREAD = 4 };
    const int64_t threads = avk_thread_count(call);
    const int64_t cuts = threads == 1 ? 1 : avk_ceil_div(ITEMS_PER_THREAD * threads, lots);
    return avk_max(avk_min(avk_ceil_div(size, cuts), most), least);
}

#endif
