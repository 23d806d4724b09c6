#include <string.h>

#include "core/op.h"

#define DECLARE(name) extern const avk_op_entry avk_entry_##name;
AVK_FOR_EACH_OP(DECLARE)

#define ADDRESS(name) &avk_entry_##name,
static const avk_op_entry *const entries[AVK_OP_COUNT] = {AVK_FOR_EACH_OP(ADDRESS)};

const avk_op_entry *avk_entry_of(const avk_op *op) {
    for (int id = 0; id < AVK_OP_COUNT; id++)
        if (op == &entries[id]->op) return entries[id];
    return NULL;
}

avk_status avk_unknown_op(const char *function) {
    return avk_fail(AVK_ERROR_ARGUMENT, "%s: the op is not from the op table", function);
}

const avk_op *avk_op_at(int index) {
    return index >= 0 && index < AVK_OP_COUNT ? &entries[index]->op : NULL;
}

const avk_op *avk_op_named(const char *name) {
    for (int id = 0; name && id < AVK_OP_COUNT; id++)
        if (!strcmp(name, entries[id]->op.name)) return &entries[id]->op;
    return NULL;
}

const avk_operand *avk_operand_at(const avk_op *op, int index) {
    const avk_op_entry *entry = avk_entry_of(op);
    if (!entry || index < 0 || index >= AVK_MAX_OPERANDS) return NULL;
    return entry->operands[index].name ? &entry->operands[index] : NULL;
}

const avk_scalar *avk_scalar_at(const avk_op *op, int index) {
    const avk_op_entry *entry = avk_entry_of(op);
    if (!entry || index < 0 || index >= AVK_MAX_SCALARS) return NULL;
    return entry->scalars[index].name ? &entry->scalars[index] : NULL;
}

const avk_choice *avk_choice_at(const avk_op *op, int index) {
    const avk_op_entry *entry = avk_entry_of(op);
    if (!entry || index < 0 || index >= AVK_MAX_CHOICES) return NULL;
    return entry->choices[index].choice.name ? &entry->choices[index].choice : NULL;
}

const char *avk_kernel_name(const avk_context *context, const avk_op *op, int index) {
    const avk_op_entry *entry = avk_entry_of(op);
    if (!context || !entry) return NULL;
    const avk_device *device = avk_device_of(context);
    const avk_kernel *kernel = NULL;
    for (int at = 0; at <= index; at++) {
        kernel = device->backend->kernel(device, entry->id, at);
        if (!kernel) break;
    }
    return kernel ? kernel->name : NULL;
}
