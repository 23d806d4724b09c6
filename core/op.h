/* An entry of the op table, as the core sees it, and the words that core/ops/ writes entries in. */
#ifndef AVK_CORE_OP_H
#define AVK_CORE_OP_H

#include "core/backend.h"

enum { AVK_MAX_OPERANDS = 22, AVK_MAX_SCALARS = 8, AVK_MAX_CHOICES = 4 };

/* Room for any descriptor. */
typedef struct avk_any_desc {
    _Alignas(avk_tensor) char bytes[sizeof(uint64_t) * (1 + AVK_MAX_SCALARS) +
                                    sizeof(avk_tensor) * AVK_MAX_OPERANDS];
} avk_any_desc;

/* A choice settles a letter that the outputs' patterns have and the inputs' lack. */
typedef struct avk_choice_entry {
    avk_choice choice;
    char letter;
    /* May look at which inputs are present, but not at their sizes. NULL: the value itself. */
    int64_t (*size)(const void *desc, int64_t value);
} avk_choice_entry;

typedef struct avk_op_entry {
    avk_op op;
    avk_op_id id;
    avk_operand operands[AVK_MAX_OPERANDS + 1]; /* each list ends at a null name */
    avk_scalar scalars[AVK_MAX_SCALARS + 1];
    avk_choice_entry choices[AVK_MAX_CHOICES + 1];
    /* The rules that the lists cannot state, for a descriptor that meets theirs. May be NULL. */
    avk_status (*check)(const void *desc);
    /* For ops of any rank: views the "*" operands as core/ops/<op>.h says, or returns false and
     * leaves rubbish where their strides prevent it. Dense operands always fold. */
    bool (*fold)(void *desc);
    /* As in avk_plan, for a descriptor that is not yet folded. */
    double (*instructions)(const void *desc);
} avk_op_entry;

static inline avk_tensor *avk_field(const void *desc, const avk_operand *operand) {
    return (avk_tensor *)((const char *)desc + operand->offset);
}

/* The table's entry behind a caller's pointer; NULL if it is not one. */
const avk_op_entry *avk_entry_of(const avk_op *op);

/* What `function` returns when it is not. */
avk_status avk_unknown_op(const char *function);

/* Defines an op's public function, and opens the definition of its entry. */
#define AVK_DEFINE_OP(name)                                                                        \
    extern const avk_op_entry avk_entry_##name;                                                    \
    avk_status avk_##name(avk_context *context, const avk_##name##_desc *desc,                     \
                          const avk_call_options *options) {                                       \
        return avk_run(context, &avk_entry_##name.op, desc, options);                              \
    }                                                                                              \
    _Static_assert(sizeof(avk_##name##_desc) <= sizeof(avk_any_desc), "descriptor too large");     \
    const avk_op_entry avk_entry_##name

/* `last` is the field that ended the descriptor in its first release. */
#define AVK_HEAD(name, last)                                                                       \
    .op = {#name, sizeof(avk_##name##_desc), AVK_SIZE_THROUGH(avk_##name##_desc, last)},           \
    .id = AVK_OP_##name

/* These describe fields of the type that DESC names where they are used. */
#define AVK_OPERAND(field, ...)                                                                    \
    {.name = #field, .offset = offsetof(DESC, field), .shape = __VA_ARGS__}
#define AVK_INPUT(field, ...) AVK_OPERAND(field, __VA_ARGS__)
#define AVK_PARAMETER(field, ...) AVK_OPERAND(field, __VA_ARGS__, .type_rule = AVK_TYPE_PARAMETER)
#define AVK_OUTPUT(field, ...) AVK_OPERAND(field, __VA_ARGS__, .is_output = 1)
#define AVK_GRADIENT(input, shape)                                                                 \
    AVK_OUTPUT(grad_##input, shape, .is_optional = 1, .type_rule = AVK_TYPE_GRADIENT,              \
               .gradient_of = #input)
#define AVK_INTEGER(field, min, max) {#field, offsetof(DESC, field), 1, min, max}
#define AVK_REAL(field, min, max) {#field, offsetof(DESC, field), 0, min, max}
#define AVK_FLAG(field) AVK_INTEGER(field, 0, 1)
#define AVK_CHOICE(name, min, max, ...) {.choice = {#name, min, max}, .letter = __VA_ARGS__}

#endif
