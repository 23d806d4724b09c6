#include "tests/kit/case.h"

#include <stdio.h>
#include <string.h>

#include "tests/kit/spec.h"

const op_case *case_of(const avk_op *op) {
#define CASE_ADDRESS(name) &name##_case,
    static const op_case *const cases[] = {AVK_FOR_EACH_OP(CASE_ADDRESS)};
    for (int id = 0; op && id < AVK_OP_COUNT; id++)
        if (!strcmp(cases[id]->op, op->name)) return cases[id];
    return NULL;
}

static size_t stem_length(const char *op) {
    const char *suffix = strstr(op, "_backward");
    return suffix ? (size_t)(suffix - op) : strlen(op);
}

const op_case *forward_of(const op_case *backward) {
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)stem_length(backward->op), backward->op);
    return strcmp(name, backward->op) ? case_of(avk_op_named(name)) : NULL;
}

const tagged_spec *next_spec(const op_case *definition, unsigned tags, const tagged_spec *last) {
    const size_t stem = stem_length(definition->op);
    const unsigned other_direction = definition->op[stem] ? FORWARD : BACKWARD;
    for (const tagged_spec *spec = last ? last + 1 : definition->specs; spec->text; spec++) {
        const unsigned uses = spec->tags & ~(unsigned)(FORWARD | BACKWARD);
        if (!((uses ? uses : CONFORM) & tags) || spec->tags & other_direction) continue;
        if (!spec->op || (strlen(spec->op) == stem && !strncmp(spec->op, definition->op, stem)))
            return spec;
    }
    return NULL;
}

unsigned tag_named(const char *name) {
    static const struct {
        const char *name;
        spec_tag tag;
    } tags[] = {
        {"conform", CONFORM},     {"smoke", SMOKE},         {"oclgrind", OCLGRIND},
        {"gradcheck", GRADCHECK}, {"threaded", THREADED},   {"streamed", STREAMED},
        {"large", LARGE},         {"benchmark", BENCHMARK}, {"sweep", SWEEP},
        {"scaling", SCALING},
    };
    for (size_t i = 0; i < sizeof tags / sizeof *tags; i++)
        if (!strcmp(name, tags[i].name)) return tags[i].tag;
    return 0;
}

void spec_of_row(char *to, const tagged_spec *row, int variant, bool on_cpu) {
    spec_append(to, row->text, variant);
    if (on_cpu && row->on_cpu) spec_append(to, row->on_cpu, 0);
}

static void allow_solved(problem *allowed, double roundings) {
    problem_solve(allowed);
    FOR_EACH_OPERAND(operand, allowed->op)
        if (operand->is_output)
            scale_magnitudes(tensor_in(allowed->desc, operand), roundings * ROUNDOFF);
}

void allow_roundings(problem *allowed, double roundings) {
    FOR_EACH_OPERAND(operand, allowed->op)
        if (!operand->is_output) scale_magnitudes(tensor_in(allowed->desc, operand), 1);
    allow_solved(allowed, roundings);
}

void allow_sampling(problem *allowed, double roundings) {
    FOR_EACH_OPERAND(operand, allowed->op)
        if (!operand->is_output && strncmp(operand->name, "flow", 4) != 0 &&
            strcmp(operand->name, "logit") != 0 && strcmp(operand->name, "coords") != 0)
            scale_magnitudes(tensor_in(allowed->desc, operand), 1);
    const avk_scalar *scalar;
    for (int i = 0; (scalar = avk_scalar_at(allowed->op, i)); i++) {
        double *gain = (double *)((char *)allowed->desc + scalar->offset);
        if (!scalar->is_integer) *gain = fabs(*gain);
    }
    allow_solved(allowed, roundings);
}
