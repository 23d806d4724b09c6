/* avkern-problems: hands the cases' problems to the scripts in this folder. */
#include <errno.h>

#include "bench/json.h"
#include "tests/kit/case.h"
#include "tests/kit/spec.h"

static const char usage[] =
    "usage: avkern-problems list TAG gpu|cpu          a line of JSON for each problem\n"
    "       avkern-problems write OP SPEC TYPE FILE   its inputs' elements, end to end\n";

static void print_shape(const avk_tensor *t) {
    printf("\"shape\": [");
    for (int d = 0; d < t->rank; d++) printf("%s%lld", d ? ", " : "", (long long)t->shape[d]);
    printf("]");
}

/* The operand whose shape labels the row: a plain image if there is one. */
static const avk_tensor *typical_operand(const problem *p) {
    FOR_EACH_OPERAND(operand, p->op)
        if (!strcmp(operand->shape, "N C H W")) return tensor_in(p->desc, operand);
    return tensor_in(p->desc, avk_operand_at(p->op, 0));
}

/* The spec without the words that choose among the gradients. */
static void forward_spec(char *to, const problem *backward) {
    for (const char *word = backward->spec; word; word = strchr(word, ' '), word += word != NULL) {
        char setting[MAX_SPEC];
        snprintf(setting, sizeof setting, "%.*s", (int)strcspn(word, " "), word);
        if (strncmp(setting, "grad_", strlen("grad_")) != 0) spec_append(to, setting, 0);
    }
}

/* What Python calls, and which of that call's inputs `p` computes the gradients of. */
static void print_call(const problem *call, const problem *p) {
    write_text(stdout, "op", call->op->name);
    write_text(stdout, "spec", call->spec);
    printf("\"inputs\": [");
    const char *separator = "";
    FOR_EACH_OPERAND(operand, call->op) {
        if (operand->is_output) continue;
        const avk_tensor *t = tensor_in(call->desc, operand);
        char gradient[64];
        snprintf(gradient, sizeof gradient, "grad_%s", operand->name);
        printf("%s{", separator);
        write_text(stdout, "name", operand->name);
        write_text(stdout, "dtype", t->dtype ? avk_dtype_name(t->dtype) : NULL);
        write_number(stdout, "trained", call != p && tensor_named(p, gradient)->dtype);
        print_shape(t);
        printf("}");
        separator = ", ";
    }
    printf("], \"scalars\": [");
    for (int i = 0; avk_scalar_at(call->op, i); i++)
        printf("%s\"%s\"", i ? ", " : "", avk_scalar_at(call->op, i)->name);
    printf("], ");
}

static bool print_problem(const op_case *definition, const tagged_spec *row, int variant,
                          bool on_cpu) {
    char spec[MAX_SPEC] = "";
    spec_of_row(spec, row, variant, on_cpu);
    problem p, forward = {0};
    if (!problem_outline(&p, definition, spec, 0, dtype_of(row))) return false;
    if (forward_of(definition)) {
        char plain[MAX_SPEC] = "";
        forward_spec(plain, &p);
        if (!problem_outline(&forward, forward_of(definition), plain, 0, p.dtype)) return false;
    }
    avk_plan plan = {.size = sizeof plan};
    must(avk_query(cpu_context(), p.op, p.desc, NULL, &plan));
    printf("{");
    write_text(stdout, "case", row->name);
    write_text(stdout, "own op", p.op->name);
    write_text(stdout, "own spec", p.spec);
    write_text(stdout, "dtype", avk_dtype_name(p.dtype));
    write_number(stdout, "goal", row->goal);
    write_number(stdout, "bytes", (double)plan.operand_bytes);
    write_number(stdout, "instructions", floor_instructions(definition, &plan, !on_cpu));
    write_text(stdout, "cuda", row->cuda);
    write_text(stdout, "geforce", kernel_on_geforce(row));
    write_text(stdout, "turing", kernel_on_turing(row));
    print_call(forward.desc ? &forward : &p, &p);
    print_shape(typical_operand(&p));
    printf("}\n");
    problem_free(&forward);
    problem_free(&p);
    return true;
}

static bool list(unsigned tag, bool on_cpu) {
    for (int id = 0; avk_op_at(id); id++) {
        const op_case *definition = case_of(avk_op_at(id));
        FOR_EACH_SPEC(row, definition, tag) {
            if (on_cpu && row->dtype) continue;
            for (int variant = 0; variant < variant_count(row->text); variant++)
                if (!print_problem(definition, row, variant, on_cpu)) return false;
        }
    }
    return true;
}

static bool write_inputs(const op_case *definition, const char *spec, avk_dtype dtype,
                         const char *path) {
    problem p;
    if (!problem_make(&p, definition, spec, 0, dtype)) return false;
    FILE *file = fopen(path, "wb");
    bool written = file != NULL;
    FOR_EACH_OPERAND(operand, p.op) {
        const avk_tensor *t = tensor_in(p.desc, operand);
        const size_t count = (size_t)avk_element_count(t);
        if (written && t->dtype && !operand->is_output)
            written = fwrite(t->data, avk_dtype_size(t->dtype), count, file) == count;
    }
    if (file && fclose(file)) written = false;
    if (!written) fprintf(stderr, "avkern-problems: cannot write %s: %s\n", path, strerror(errno));
    problem_free(&p);
    return written;
}

int main(int argc, char **argv) {
    if (argc == 4 && !strcmp(argv[1], "list") && tag_named(argv[2]) &&
        (!strcmp(argv[3], "cpu") || !strcmp(argv[3], "gpu")))
        return !list(tag_named(argv[2]), !strcmp(argv[3], "cpu"));
    if (argc == 6 && !strcmp(argv[1], "write") && avk_op_named(argv[2]) && dtype_named(argv[4]))
        return !write_inputs(case_of(avk_op_named(argv[2])), argv[3], dtype_named(argv[4]),
                             argv[5]);
    fputs(usage, stderr);
    return 2;
}
