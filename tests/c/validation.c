/* Bad descriptors, made by damaging random good ones as the op table suggests. Each must get the
 * right status and a message that names op and operand, with no output touched. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/c/random_problem.h"
#include "tests/c/support.h"

enum { UNTOUCHED = 0x5a, SPARE = 16, ROUNDS = 4 };

typedef struct victim {
    avk_context *context;
    problem good;
    char *desc; /* the copy to damage, with spare room at its end */
    avk_call_options options;
} victim;

static void restore(victim *v) {
    memset(v->desc, 0, v->good.op->desc_size + SPARE);
    memcpy(v->desc, v->good.desc, v->good.op->desc_size);
    v->options = (avk_call_options){.size = sizeof v->options};
}

static size_t bytes_of(const avk_tensor *t) {
    return (size_t)avk_element_count(t) * avk_dtype_size(t->dtype);
}

static void expect(victim *v, avk_status status, const char *text) {
    const avk_op *op = v->good.op;
    assert_refused(avk_run(v->context, op, v->desc, &v->options), status, text);
    cr_assert(!strncmp(avk_last_error(), op->name, strlen(op->name)), "%s", avk_last_error());
    FOR_EACH_OPERAND(operand, op) {
        const avk_tensor *t = tensor_in(v->good.desc, operand);
        for (size_t i = 0; operand->is_output && i < bytes_of(t); i++)
            if (((const char *)t->data)[i] != UNTOUCHED)
                cr_assert_fail("%s: %s was written", avk_last_error(), operand->name);
    }
    restore(v);
}

#define DAMAGE(change, status, text)                                                               \
    do {                                                                                           \
        change;                                                                                    \
        expect(v, status, text);                                                                   \
    } while (0)

static void damage_alone(victim *v, const avk_operand *operand) {
    avk_tensor *t = tensor_in(v->desc, operand);
    const char *name = operand->name;
    const int last = t->rank - 1;
    DAMAGE(t->data = NULL, AVK_ERROR_ARGUMENT, name);
    DAMAGE(t->dtype = 9, AVK_ERROR_TYPE, name);
    DAMAGE(t->dtype = AVK_ABSENT, AVK_ERROR_TYPE, name);
    DAMAGE(t->rank = AVK_MAX_RANK + 1, AVK_ERROR_SHAPE, name);
    DAMAGE(t->rank = -1, AVK_ERROR_SHAPE, name);
    DAMAGE(t->shape[last] = -3, AVK_ERROR_SHAPE, name);
    DAMAGE(t->shape[0] = t->shape[last] = INT64_MAX / 2, AVK_ERROR_SHAPE, "too large");
    DAMAGE((t->shape[last] = 2, t->strides[last] = -1), AVK_ERROR_LAYOUT, name);
    DAMAGE((t->shape[last] = 3, t->strides[last] = INT64_MAX / 2), AVK_ERROR_LAYOUT, name);
    DAMAGE(t->offset = 1, AVK_ERROR_LAYOUT, name);
    DAMAGE(t->offset = UINT64_MAX - 3, AVK_ERROR_LAYOUT, name);
    DAMAGE(t->reserved[1] = 1, AVK_ERROR_ARGUMENT, name);
    DAMAGE(t->memory = 7, AVK_ERROR_ARGUMENT, name);
    DAMAGE((t->memory = AVK_MEMORY_CUDA, t->device = 77), AVK_ERROR_LOCATION,
           "is on cuda:77, but the call runs on");
    if (!operand->is_optional) DAMAGE(*t = (avk_tensor){0}, AVK_ERROR_ARGUMENT, name);
}

static void damage_against_others(victim *v, const avk_operand *operand) {
    avk_tensor *t = tensor_in(v->desc, operand);
    DAMAGE((t->strides[t->rank] = 1, t->shape[t->rank++] = 1), AVK_ERROR_SHAPE, "expected [");
    DAMAGE(t->shape[0]++, AVK_ERROR_SHAPE, "expected [");
    if (operand->type_rule != AVK_TYPE_ANY)
        DAMAGE(t->dtype = AVK_BFLOAT16, AVK_ERROR_TYPE, "bfloat16");
    if (!operand->is_output) return;
    for (int d = 0; d < t->rank; d++)
        if (t->shape[d] > 1) DAMAGE(t->strides[d] = 0, AVK_ERROR_LAYOUT, operand->name);
    FOR_EACH_OPERAND(other, v->good.op) {
        const bool permitted = operand->may_be && !strcmp(operand->may_be, other->name);
        void *data = tensor_in(v->desc, other)->data;
        if (!data || other == operand) continue;
        if (!permitted)
            DAMAGE(t->data = data, AVK_ERROR_LAYOUT, "overlaps");
        else if (avk_element_count(t) > 1)
            DAMAGE(t->data = (float *)data + 1, AVK_ERROR_LAYOUT, "overlaps");
    }
}

static void damage_scalars(victim *v) {
    const avk_scalar *scalar;
    for (int i = 0; (scalar = avk_scalar_at(v->good.op, i)); i++) {
        void *field = v->desc + scalar->offset;
        if (scalar->is_integer) {
            DAMAGE(*(int64_t *)field = (int64_t)scalar->min - 1, AVK_ERROR_ARGUMENT, scalar->name);
            DAMAGE(*(int64_t *)field = (int64_t)scalar->max + 1, AVK_ERROR_ARGUMENT, scalar->name);
            continue;
        }
        DAMAGE(*(double *)field = NAN, AVK_ERROR_ARGUMENT, scalar->name);
        if (isfinite(scalar->min))
            DAMAGE(*(double *)field = 2 * scalar->min - 1, AVK_ERROR_ARGUMENT, scalar->name);
        if (isfinite(scalar->max))
            DAMAGE(*(double *)field = INFINITY, AVK_ERROR_ARGUMENT, scalar->name);
    }
}

static void damage_call(victim *v) {
    uint64_t *size = (uint64_t *)v->desc;
    DAMAGE(*size = 0, AVK_ERROR_ARGUMENT, "sizeof");
    DAMAGE(*size = v->good.op->first_desc_size - 8, AVK_ERROR_ARGUMENT, "sizeof");
    DAMAGE(*size = UINT64_MAX, AVK_ERROR_ARGUMENT, "sizeof");
    DAMAGE((v->desc[*size + 3] = 1, *size += SPARE), AVK_ERROR_ARGUMENT, "does not know");
    DAMAGE(v->options.size = 8, AVK_ERROR_ARGUMENT, "options");
    DAMAGE(v->options.threads = -1, AVK_ERROR_ARGUMENT, "threads");
    DAMAGE(v->options.kernel = "quantum", AVK_ERROR_ARGUMENT, "quantum");
    assert_refused(avk_run(v->context, v->good.op, NULL, NULL), AVK_ERROR_ARGUMENT, "null");
    assert_refused(avk_run(NULL, v->good.op, v->desc, NULL), AVK_ERROR_ARGUMENT, "null");

    avk_plan plan = {.size = sizeof plan};
    assert_ok(avk_query(v->context, v->good.op, v->desc, NULL, &plan));
    if (plan.workspace_size)
        DAMAGE((v->options.workspace = v, v->options.workspace_size = plan.workspace_size - 1),
               AVK_ERROR_WORKSPACE, "needed");
    *size += SPARE; /* from a newer header, with its new fields at their defaults */
    assert_ok(avk_query(v->context, v->good.op, v->desc, NULL, &plan));
}

TEST_ON_EACH_BACKEND(bad_descriptors_are_refused_and_touch_nothing) {
    for (int trial = 0; trial < ROUNDS * AVK_OP_COUNT; trial++) {
        const op_case *definition = case_of(avk_op_at(trial % AVK_OP_COUNT));
        victim v = {context};
        cr_assert(problem_make(&v.good, definition, random_spec(definition, trial, 8, true).text, 0,
                               AVK_FLOAT32));
        v.desc = must_alloc(v.good.op->desc_size + SPARE);
        restore(&v);
        FOR_EACH_OPERAND(operand, v.good.op) {
            const avk_tensor *t = tensor_in(v.desc, operand);
            if (t->data && operand->is_output) memset(t->data, UNTOUCHED, bytes_of(t));
        }
        FOR_EACH_OPERAND(operand, v.good.op) {
            if (!tensor_in(v.desc, operand)->data) continue;
            damage_alone(&v, operand);
            damage_against_others(&v, operand);
        }
        damage_scalars(&v);
        damage_call(&v);
        free(v.desc);
        problem_free(&v.good);
    }
}

Test(validation, each_ops_own_rules_and_limits) {
    cr_redirect_stderr();
    FOR_EACH_CASE(definition)
        FOR_EACH_SPEC(spec, definition, REFUSED) {
            problem p;
            cr_assert_not(problem_make(&p, definition, spec->text, 0, AVK_FLOAT32), "%s: %s",
                          definition->op, spec->text);
            cr_assert(strstr(avk_last_error(), definition->op) == avk_last_error() &&
                          strstr(avk_last_error(), spec->message),
                      "%s", avk_last_error());
        }
}

Test(validation, a_gradient_needs_its_input) {
    int checked = 0;
    FOR_EACH_CASE(definition) {
        const avk_op *op = avk_op_named(definition->op);
        FOR_EACH_OPERAND(gradient, op) {
            const avk_operand *input =
                gradient->gradient_of ? operand_named(op, gradient->gradient_of) : NULL;
            if (!input || !input->is_optional) continue;
            problem p;
            cr_assert(problem_outline(&p, definition, "", 0, AVK_FLOAT32));
            if (tensor_in(p.desc, gradient)->dtype) {
                *tensor_in(p.desc, input) = (avk_tensor){0};
                char message[128];
                snprintf(message, sizeof message, "%s is asked for, but %s is absent",
                         gradient->name, input->name);
                avk_plan plan = {.size = sizeof plan};
                assert_refused(avk_query(cpu_context(), op, p.desc, NULL, &plan),
                               AVK_ERROR_ARGUMENT, message);
                checked++;
            }
            problem_free(&p);
        }
    }
    cr_assert_gt(checked, 0);
}

Test(validation, a_copy_of_an_entry_is_no_op) {
    problem p;
    cr_assert(problem_make(&p, next_case(NULL), "", 0, AVK_FLOAT32));
    const avk_op copy = *p.op;
    assert_refused(avk_run(cpu_context(), &copy, p.desc, NULL), AVK_ERROR_ARGUMENT, "op table");
    problem_free(&p);
}

/* Validation relies on these, and a descriptor can grow only if it has no padding. */
Test(validation, the_table_covers_each_descriptor_with_inputs_first) {
    const avk_op *op;
    for (int id = 0; (op = avk_op_at(id)); id++) {
        uint64_t bytes = sizeof(uint64_t);
        bool after_output = false;
        FOR_EACH_OPERAND(operand, op) {
            cr_assert(operand->is_output || !after_output, "%s", op->name);
            after_output = operand->is_output;
            bytes += sizeof(avk_tensor);
        }
        for (int i = 0; avk_scalar_at(op, i); i++) bytes += sizeof(int64_t);
        cr_assert_eq(bytes, op->desc_size, "%s", op->name);
        cr_assert_eq(avk_op_named(op->name), op);
    }
}
