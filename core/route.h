/* Planning a call: its device, its kernel, and the operands that must be copied for that kernel. */
#ifndef AVK_CORE_ROUTE_H
#define AVK_CORE_ROUTE_H

#include "core/context.h"
#include "core/op.h"

/* Where something starts in the device's memory. */
typedef struct avk_place {
    void *handle;
    uint64_t offset;
} avk_place;

typedef struct avk_route {
    const avk_op_entry *entry;
    avk_any_desc given; /* the caller's tensors, folded where their strides allow */
    avk_any_desc seen;  /* what the kernel gets */
    bool folds_late;    /* `given` did not fold, so its packed copy does */
    avk_call call;
    const avk_kernel *kernel; /* NULL where there is nothing to compute */
    /* The workspace holds the copied operands, then the kernel's own part. */
    bool copied[AVK_MAX_OPERANDS], channels_last[AVK_MAX_OPERANDS];
    uint64_t copy_at[AVK_MAX_OPERANDS], copied_bytes, workspace_bytes;
    avk_place copies[AVK_MAX_OPERANDS];
    uint64_t operand_bytes;
    double instructions;
} avk_route;

/* Validates a call and plans it. The context's device has been entered. */
avk_status avk_find_route(avk_context *context, const avk_op_entry *entry, const void *desc,
                          const avk_call_options *options, avk_route *route);

/* The caller's tensor, with its dimensions in the order in which its copy holds them. */
avk_tensor avk_in_copy_order(const avk_route *route, int operand);

/* The dense copy of an operand, in the same order. */
avk_tensor avk_copy_of(const avk_route *route, int operand);

/* Points the kernel's view of each copied operand at `copies`, and its own workspace at `own`. */
void avk_place_route(avk_route *route, avk_place own);

#endif
