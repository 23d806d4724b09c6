#include "core/ops/correlation_lookup.h"

#include <inttypes.h>

#include "core/op.h"

enum { MAX_RADIUS = 32, MAX_SIDE = 2 * MAX_RADIUS + 1 };

static avk_status check_windows(const avk_tensor *levels, const char *name,
                                const avk_tensor *windows) {
    const int count = avk_lookup_levels(levels);
    for (int l = count; l < AVK_LOOKUP_LEVELS; l++)
        if (avk_present(&levels[l]))
            return avk_fail(AVK_ERROR_ARGUMENT, "level%d is given, but level%d is absent", l,
                            count);
    const int64_t planes = windows->shape[1];
    const int64_t side = avk_square_side(avk_min(planes / count, (int64_t)MAX_SIDE * MAX_SIDE));
    if (count * side * side != planes || side % 2 == 0)
        return avk_fail(AVK_ERROR_SHAPE,
                        "%s has %" PRId64 " planes, expected %d (2r+1)^2 for a radius r up to %d",
                        name, planes, count, MAX_RADIUS);
    return AVK_OK;
}

/* The multiply-adds of every window's dot products with one level. */
static double level_cost(const avk_tensor *one, const avk_tensor *levels,
                         const avk_tensor *windows) {
    const int cells = avk_lookup_side(levels, windows) + 1;
    return (double)avk_element_count(one) * cells * cells;
}

#define LEVEL(l, sizes)                                                                            \
    {.name = "level" #l,                                                                           \
     .offset = offsetof(DESC, levels[l]),                                                          \
     .shape = (sizes),                                                                             \
     .is_optional = (l) > 0}
#define GRAD_LEVEL(l, sizes)                                                                       \
    {.name = "grad_level" #l,                                                                      \
     .offset = offsetof(DESC, grad_levels[l]),                                                     \
     .shape = (sizes),                                                                             \
     .is_output = 1,                                                                               \
     .is_optional = 1,                                                                             \
     .type_rule = AVK_TYPE_GRADIENT,                                                               \
     .gradient_of = "level" #l}
#define EACH_LEVEL(as)                                                                             \
    as(0, "N C a b"), as(1, "N C c d"), as(2, "N C e f"), as(3, "N C g h"), as(4, "N C i j"),      \
        as(5, "N C k l"), as(6, "N C m n"), as(7, "N C o p")
#define INPUTS AVK_INPUT(one, "N C H W"), AVK_PARAMETER(coords, "N 2 H W"), EACH_LEVEL(LEVEL)

#define DESC avk_correlation_lookup_desc

static avk_status check(const void *desc) {
    const DESC *op = desc;
    return check_windows(op->levels, "output", &op->output);
}

static int64_t planes_of(const void *desc, int64_t radius) {
    return avk_lookup_levels(((const DESC *)desc)->levels) * (2 * radius + 1) * (2 * radius + 1);
}

static double instructions(const void *desc) {
    const DESC *op = desc;
    return avk_lookup_levels(op->levels) * level_cost(&op->one, op->levels, &op->output);
}

AVK_DEFINE_OP(correlation_lookup) = {
    AVK_HEAD(correlation_lookup, output),
    .operands = {INPUTS, AVK_OUTPUT(output, "N P H W")},
    .choices = {AVK_CHOICE(radius, 0, MAX_RADIUS, 'P', .size = planes_of)},
    .check = check,
    .instructions = instructions,
};

#undef DESC
#define DESC avk_correlation_lookup_backward_desc

static avk_status check_backward(const void *desc) {
    const DESC *op = desc;
    return check_windows(op->levels, "grad_output", &op->grad_output);
}

static double backward_instructions(const void *desc) {
    const DESC *op = desc;
    int passes = 0;
    for (int l = 0; l < avk_lookup_levels(op->levels); l++)
        passes += avk_present(&op->grad_one) + avk_present(&op->grad_coords) +
                  avk_present(&op->grad_levels[l]);
    return passes * level_cost(&op->one, op->levels, &op->grad_output);
}

AVK_DEFINE_OP(correlation_lookup_backward) = {
    AVK_HEAD(correlation_lookup_backward, deterministic),
    .operands = {INPUTS, AVK_INPUT(grad_output, "N P H W"), AVK_GRADIENT(one, "N C H W"),
                 AVK_GRADIENT(coords, "N 2 H W"), EACH_LEVEL(GRAD_LEVEL)},
    .scalars = {AVK_FLAG(deterministic)},
    .check = check_backward,
    .instructions = backward_instructions,
};
