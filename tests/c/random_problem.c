#include "tests/c/random_problem.h"

#include <stdio.h>

#include "tests/kit/spec.h"

typedef struct writer {
    spec_text spec;
    uint64_t seed;
    int draws;
} writer;

#define ADD(w, ...)                                                                                \
    snprintf((w)->spec.text + strlen((w)->spec.text), sizeof(spec_text) - strlen((w)->spec.text),  \
             __VA_ARGS__)

static int draw(writer *w, int least, int most) {
    return least + (int)(random_bits(w->seed, w->draws++) % (uint64_t)(most - least + 1));
}

static void add_sizes(writer *w, const problem *defaults, int largest) {
    static const char letters[] = "NCIJHWT";
    const int most[] = {3, 9, largest / 2, largest / 2, largest / 2, largest, 12 * largest};
    for (int i = 0; letters[i]; i++)
        if (spec_number(defaults, (char[]){letters[i], 0}, 0) != 0)
            ADD(w, "%c=%d ", letters[i], draw(w, 1, most[i]));
    if (spec_number(defaults, "shape", 0) == 0) return;
    const int rank = draw(w, 1, 5), wide = draw(w, 0, rank - 1);
    for (int d = 0; d < rank; d++)
        ADD(w, d ? "x%d" : "shape=%d", draw(w, 1, d == wide ? 4 * largest : 4));
    ADD(w, " ");
    if (spec_number(defaults, "channel_dim", 0) != 0)
        ADD(w, "channel_dim=%d ", draw(w, -rank, rank - 1));
}

spec_text random_spec(const op_case *definition, uint64_t seed, int largest, bool plain) {
    writer w = {.seed = seed};
    problem defaults = {.op = avk_op_named(definition->op)};
    snprintf(defaults.spec, sizeof defaults.spec, "%s", definition->defaults);
    add_sizes(&w, &defaults, largest);
    const avk_scalar *scalar;
    for (int i = 0; (scalar = avk_scalar_at(defaults.op, i)); i++) {
        if (!scalar->is_integer || scalar->min != 0) continue; /* leaves flags and enumerations */
        ADD(&w, "%s=%d ", scalar->name, draw(&w, 0, (int)scalar->max));
    }
    FOR_EACH_SPEC(spec, definition, RANDOM) {
        char variant[MAX_SPEC] = "";
        spec_append(variant, spec->text, draw(&w, 0, variant_count(spec->text) - 1));
        ADD(&w, "%s ", variant);
    }
    FOR_EACH_OPERAND(operand, defaults.op) {
        if (plain) break;
        if (operand->type_rule == AVK_TYPE_PARAMETER && draw(&w, 0, 1))
            ADD(&w, "%s.type=float32 ", operand->name);
        if (operand->may_be && draw(&w, 0, 1)) ADD(&w, "in_place=1 ");
    }
    return w.spec;
}
