#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/kit/case.h"
#include "tests/kit/spec.h"

void *must_alloc(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    if (memory) return memory;
    fprintf(stderr, "cannot allocate %zu bytes\n", bytes);
    exit(1);
}

void must(avk_status status) {
    if (status == AVK_OK) return;
    fprintf(stderr, "%s\n", avk_last_error());
    exit(1);
}

avk_context *cpu_context(void) {
    static avk_context *context;
    if (!context) must(avk_open("cpu", &context));
    return context;
}

const avk_operand *next_operand(const avk_op *op, const avk_operand *operand) {
    int index = 0;
    while (avk_operand_at(op, index) != operand) index++;
    return avk_operand_at(op, index + 1);
}

const avk_operand *operand_named(const avk_op *op, const char *name) {
    const avk_operand *operand;
    for (int index = 0; (operand = avk_operand_at(op, index)); index++)
        if (!strcmp(operand->name, name)) break;
    return operand;
}

avk_tensor *tensor_named(const problem *p, const char *name) {
    static avk_tensor absent;
    const avk_operand *operand = operand_named(p->op, name);
    return operand ? tensor_in(p->desc, operand) : &absent;
}

avk_dtype dtype_named(const char *name) {
    const size_t length = strcspn(name, " ");
    for (avk_dtype dtype = AVK_FLOAT32; dtype <= AVK_FLOAT64; dtype++)
        if (strlen(avk_dtype_name(dtype)) == length &&
            !strncmp(name, avk_dtype_name(dtype), length))
            return dtype;
    return AVK_ABSENT;
}

static int read_any_shape(const problem *p, int64_t *shape) {
    int rank = 0;
    char *end;
    for (const char *at = spec_find(p->spec, "shape"); at && *at > ' '; at = end + (*end == 'x')) {
        const int64_t size = *at == '0' ? (end = (char *)at + 1, 0) : strtoll(at, &end, 10);
        if (end == at || rank == AVK_MAX_RANK) return -1;
        shape[rank++] = size;
    }
    return rank;
}

static int64_t size_of_letter(const problem *p, char letter) {
    const char *given = spec_find(p->spec, (char[]){letter, 0});
    if (given) return strtoll(given, NULL, 10);
    int64_t shape[AVK_MAX_RANK];
    if (letter == 'N') return read_any_shape(p, shape) > 0 ? shape[0] : 1;
    return p->definition->derive(p, letter);
}

static int read_shape(const problem *p, const char *pattern, int64_t *shape) {
    if (*pattern == '*') return read_any_shape(p, shape);
    int rank = 0;
    for (const char *word = pattern; word; word = strchr(word, ' '), word += word != NULL)
        shape[rank++] = *word >= 'A' ? size_of_letter(p, *word) : strtoll(word, NULL, 10);
    return rank;
}

static avk_dtype type_of(const problem *p, const avk_operand *operand) {
    if (operand->is_optional && spec_number(p, operand->name, 1) == 0) return AVK_ABSENT;
    if (operand->type_rule == AVK_TYPE_GRADIENT)
        return tensor_named(p, operand->gradient_of)->dtype;
    char key[64];
    snprintf(key, sizeof key, "%s.type", operand->name);
    const char *own = spec_find(p->spec, key);
    return own && dtype_named(own) ? dtype_named(own) : p->dtype;
}

static bool is_known_key(const problem *p, const char *key) {
    static const char common[] = "in_place= crossed= channels_last= cropped= types= l2=",
                      own[] = "type= scale= nan= inf= broadcast=";
    if (spec_find(p->definition->defaults, key) || spec_find(common, key)) return true;
    for (int i = 0; avk_scalar_at(p->op, i); i++)
        if (!strcmp(key, avk_scalar_at(p->op, i)->name)) return true;
    FOR_EACH_OPERAND(operand, p->op) {
        const size_t length = strlen(operand->name);
        if (*key >= 'A' && !key[1] && strchr(operand->shape, *key)) return true;
        if (strncmp(key, operand->name, length) != 0) continue;
        if (key[length] == '.' ? spec_find(own, key + length + 1) != NULL : !key[length])
            return true;
    }
    return false;
}

static bool check_keys(const problem *p) {
    for (const char *word = p->spec; word; word = strchr(word, ' '), word += word != NULL) {
        char key[MAX_SPEC];
        snprintf(key, sizeof key, "%.*s", (int)strcspn(word, "="), word);
        if (is_known_key(p, key)) continue;
        fprintf(stderr, "%s has no setting \"%s\"; its defaults are: %s\n", p->op->name, key,
                p->definition->defaults);
        return false;
    }
    return true;
}

static void set_scalars(problem *p) {
    const avk_scalar *scalar;
    for (int i = 0; (scalar = avk_scalar_at(p->op, i)); i++) {
        void *field = (char *)p->desc + scalar->offset;
        const double value = spec_number(p, scalar->name, 0);
        if (scalar->is_integer)
            *(int64_t *)field = (int64_t)fmax(fmin(value, 1e18), -1e18);
        else
            *(double *)field = value;
    }
}

void give_layout(const problem *p, const avk_operand *operand, avk_tensor *t) {
    const avk_operand *model =
        operand->gradient_of ? operand_named(p->op, operand->gradient_of) : operand;
    if (t->rank < 3 || model->type_rule != AVK_TYPE_DATA ||
        spec_number(p, "channels_last", 0) < (strstr(model->name, "output") ? 2 : 1))
        return;
    for (int d = 2; d < t->rank; d++) t->strides[d] *= t->shape[1];
    t->strides[1] = 1;
}

static void allocate(avk_tensor *t) {
    if (t->dtype) t->data = must_alloc((size_t)avk_element_count(t) * avk_dtype_size(t->dtype));
}

/* Applies an input's scale, nan, inf and broadcast settings. */
static void disturb(problem *p, const avk_operand *operand) {
    const avk_tensor *t = tensor_in(p->desc, operand);
    const int64_t count = avk_element_count(t);
    if (count == 0) return;
    const double scale = operand_setting(p, operand, "scale");
    for (int64_t i = 0; scale != 0 && i < count; i++) set_value(t, i, value_at(t, i) * scale);
    const int64_t victim = (int64_t)(random_bits(++p->seed, 0) % (uint64_t)count);
    if (operand_setting(p, operand, "nan") != 0) set_value(t, victim, NAN);
    if (operand_setting(p, operand, "inf") != 0) set_value(t, victim, INFINITY);
    const int repeated = (int)operand_setting(p, operand, "broadcast");
    for (int64_t i = 0; repeated && i < count; i++) {
        int64_t source = i;
        for (int d = 0; d < t->rank; d++)
            if (repeated >> d & 1) source -= i / t->strides[d] % t->shape[d] * t->strides[d];
        set_value(t, i, value_at(t, source));
    }
}

bool problem_outline(problem *p, const op_case *definition, const char *spec, int variant,
                     avk_dtype dtype) {
    *p = (problem){.definition = definition,
                   .op = avk_op_named(definition->op),
                   .dtype = dtype,
                   .is_outline = true};
    if (!spec_append(p->spec, definition->defaults, 0) || !spec_append(p->spec, spec, variant)) {
        fprintf(stderr, "the settings are too long\n");
        return false;
    }
    if (!check_keys(p)) return false;
    for (const char *at = p->spec; *at; at++) p->seed = random_bits(p->seed, *at);
    p->desc = memset(must_alloc(p->op->desc_size), 0, p->op->desc_size);
    *(uint64_t *)p->desc = p->op->desc_size;
    set_scalars(p);
    FOR_EACH_OPERAND(operand, p->op) {
        const avk_dtype type = type_of(p, operand);
        if (type == AVK_ABSENT) continue;
        int64_t shape[AVK_MAX_RANK];
        const int rank = read_shape(p, operand->shape, shape);
        const uintptr_t address = (uintptr_t)operand->offset << 40;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        *tensor_in(p->desc, operand) = avk_host_tensor((void *)address, type, rank, shape);
    }
    avk_plan plan = {.size = sizeof plan};
    if (avk_query(cpu_context(), p->op, p->desc, NULL, &plan) != AVK_OK) {
        fprintf(stderr, "%s\n", avk_last_error());
        problem_free(p);
        return false;
    }
    return true;
}

bool problem_make(problem *p, const op_case *definition, const char *spec, int variant,
                  avk_dtype dtype) {
    if (!problem_outline(p, definition, spec, variant, dtype)) return false;
    p->is_outline = false;
    FOR_EACH_OPERAND(operand, p->op) allocate(tensor_in(p->desc, operand));
    definition->fill(p);
    FOR_EACH_OPERAND(operand, p->op)
        if (!operand->is_output) disturb(p, operand);
    return true;
}

void problem_free(problem *p) {
    if (!p->desc) return;
    FOR_EACH_OPERAND(operand, p->op)
        if (!p->is_outline) free(tensor_in(p->desc, operand)->data);
    free(p->desc);
    p->desc = NULL;
}

problem problem_widened(const problem *p) {
    problem wide = *p;
    wide.dtype = AVK_FLOAT64;
    wide.desc = memcpy(must_alloc(p->op->desc_size), p->desc, p->op->desc_size);
    FOR_EACH_OPERAND(operand, p->op) {
        avk_tensor *t = tensor_in(wide.desc, operand);
        if (!t->dtype) continue;
        t->dtype = AVK_FLOAT64;
        allocate(t);
        if (!operand->is_output) convert_values(t, tensor_in(p->desc, operand));
    }
    return wide;
}

void problem_solve(problem *p) {
    const avk_call_options options = {.size = sizeof options, .kernel = "reference"};
    must(avk_run(cpu_context(), p->op, p->desc, &options));
}
