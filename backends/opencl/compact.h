/* Sources that are built twice: as `general`, and as `compact`, in which offsets within a batch
 * item have 32 bits. On a GPU, 64-bit ones cost more instructions than a bilinear sample does. */
#ifndef AVK_OPENCL_COMPACT_H
#define AVK_OPENCL_COMPACT_H

#include "backends/opencl/program.h"

#define COMPACT_CONSTANT CONSTANT_AS(COMPACT, 1)

/* Defines the programs `compact` and `general`. With no constants, pass {0}. */
#define DEFINE_BOTH_PROGRAMS(op, source_list, ...)                                                 \
    static const avk_cl_program compact = {.name = #op "/compact",                                 \
                                           .sources = (source_list),                               \
                                           .constants = CONSTANTS(COMPACT_CONSTANT, __VA_ARGS__)}; \
    static const avk_cl_program general = {                                                        \
        .name = #op "/general", .sources = (source_list), .constants = CONSTANTS(__VA_ARGS__)}

/* Defines the functions of BOTH_KERNELS, from `run(call, program)`. */
#define DEFINE_BOTH_RUNS(op, run)                                                                  \
    static bool op##_is_compact(const avk_call *call) {                                            \
        return avk_cl_is_compact(call, AVK_OP_##op);                                               \
    }                                                                                              \
    static avk_status op##_compact(const avk_call *call) {                                         \
        return run(call, &compact);                                                                \
    }                                                                                              \
    static avk_status op##_general(const avk_call *call) {                                         \
        return run(call, &general);                                                                \
    }

#define BOTH_KERNELS(op, takes, bytes)                                                             \
    {.name = "compact", .accepts = op##_is_compact, .workspace = (bytes), .run = op##_compact}, {  \
        .name = "general", .accepts = (takes), .workspace = (bytes), .run = op##_general           \
    }

/* Whether no operand is float64, and an int spans a batch item of each, and of a workspace that
 * is four times as large. */
static inline bool avk_cl_is_compact(const avk_call *call, avk_op_id op) {
    const avk_operand *operand;
    for (int i = 0; (operand = avk_operand_at(avk_op_at((int)op), i)); i++) {
        const avk_tensor *t = (const avk_tensor *)((const char *)call->desc + operand->offset);
        if (!avk_present(t)) continue;
        if (t->dtype == AVK_FLOAT64 || avk_element_count(t) / t->shape[0] > INT32_MAX / 4 ||
            !avk_cl_have_stacks((const avk_tensor *[]){t, NULL}))
            return false;
    }
    return true;
}

#endif
