/* An output's shape, from its pattern, the inputs' shapes and the caller's choices. */
#include <inttypes.h>
#include <string.h>

#include "core/validate.h"

enum { NONE = -1 };

/* The input that the output is the gradient of, else the first of the data type and of its
 * pattern, else the first. */
static int model_of(const avk_op_entry *entry, const avk_operand *output) {
    for (int i = 0; !entry->operands[i].is_output; i++) {
        const avk_operand *input = &entry->operands[i];
        if (output->gradient_of
                ? !strcmp(input->name, output->gradient_of)
                : input->type_rule == AVK_TYPE_DATA && !strcmp(input->shape, output->shape))
            return i;
    }
    return 0;
}

static int dimension_of(const char *pattern, char letter) {
    for (int d = 0; *pattern; d += *pattern++ == ' ')
        if (*pattern == letter) return d;
    return NONE;
}

static const avk_tensor *input_at(const avk_op_entry *entry, const void *desc, int index) {
    return desc ? avk_field(desc, &entry->operands[index]) : NULL;
}

/* Fills in dimension `d`, whose word in the pattern starts at `word`. */
static void find_size(const avk_op_entry *entry, const void *desc, const int64_t *choices,
                      const char *word, int d, avk_output_shape *shape) {
    if (*word < 'A') {
        for (shape->sizes[d] = 0; *word >= '0'; word++)
            shape->sizes[d] = shape->sizes[d] * 10 + (*word - '0');
        return;
    }
    for (int c = 0; entry->choices[c].choice.name; c++) {
        const avk_choice_entry *choice = &entry->choices[c];
        if (choice->letter != *word) continue;
        if (!choice->size) shape->from_choice[d] = c;
        if (desc) shape->sizes[d] = choice->size ? choice->size(desc, choices[c]) : choices[c];
        return;
    }
    int source = shape->like;
    for (int i = 0; dimension_of(entry->operands[source].shape, *word) == NONE; i++) source = i;
    shape->from_operand[d] = source;
    shape->from_dimension[d] = dimension_of(entry->operands[source].shape, *word);
    if (desc) shape->sizes[d] = input_at(entry, desc, source)->shape[shape->from_dimension[d]];
}

static avk_output_shape find_shape(const avk_op_entry *entry, const void *desc,
                                   const int64_t *choices, const avk_operand *output) {
    avk_output_shape shape = {.like = model_of(entry, output)};
    for (int d = 0; d < AVK_MAX_RANK; d++) {
        shape.sizes[d] = NONE;
        shape.from_operand[d] = shape.from_dimension[d] = shape.from_choice[d] = NONE;
    }
    if (*output->shape == '*') {
        const avk_tensor *model = input_at(entry, desc, shape.like);
        shape.rank = model ? model->rank : NONE;
        for (int d = 0; model && d < model->rank; d++) {
            shape.sizes[d] = model->shape[d];
            shape.from_operand[d] = shape.like;
            shape.from_dimension[d] = d;
        }
        return shape;
    }
    for (const char *at = output->shape; *at; at++)
        if (at == output->shape || at[-1] == ' ')
            find_size(entry, desc, choices, at, shape.rank++, &shape);
    return shape;
}

static avk_status check_choices(const avk_op_entry *entry, const int64_t *choices) {
    for (int c = 0; entry->choices[c].choice.name; c++) {
        const avk_choice *choice = &entry->choices[c].choice;
        if (!choices) return avk_fail(AVK_ERROR_ARGUMENT, "%s is missing", choice->name);
        if (choices[c] < choice->min || choices[c] > choice->max)
            return avk_fail(AVK_ERROR_ARGUMENT,
                            "%s is %" PRId64 ", expected a number from %" PRId64 " to %" PRId64,
                            choice->name, choices[c], choice->min, choice->max);
    }
    return AVK_OK;
}

static avk_status query(const avk_op_entry *entry, const void *given, const int64_t *choices,
                        int operand, avk_output_shape *to) {
    const avk_operand *output = avk_operand_at(&entry->op, operand);
    if (!output || !output->is_output)
        return avk_fail(AVK_ERROR_ARGUMENT, "operand %d is not an output", operand);
    avk_any_desc desc;
    if (given) {
        AVK_TRY(avk_read_sized(&desc, entry->op.desc_size, entry->op.first_desc_size, given,
                               "the descriptor"));
        AVK_TRY(avk_check_input_shapes(entry, &desc));
        AVK_TRY(check_choices(entry, choices));
        const avk_operand *model = &entry->operands[model_of(entry, output)];
        if (!avk_present(avk_field(&desc, model)))
            return avk_fail(AVK_ERROR_ARGUMENT, "%s is asked for, but %s is absent", output->name,
                            model->name);
    }
    const avk_output_shape shape = find_shape(entry, given ? &desc : NULL, choices, output);
    return avk_write_sized(to, &shape, sizeof shape,
                           AVK_SIZE_THROUGH(avk_output_shape, from_choice), "the shape");
}

avk_status avk_query_shape(const avk_op *op, const void *desc, const int64_t *choices, int operand,
                           avk_output_shape *shape) {
    const avk_op_entry *entry = avk_entry_of(op);
    if (!entry) return avk_unknown_op("avk_query_shape");
    return avk_blame(query(entry, desc, choices, operand, shape), op->name);
}
