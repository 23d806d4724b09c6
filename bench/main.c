/* avkern-bench: its command line, and the loop over rows. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

#include "bench/bench.h"
#include "tests/kit/spec.h"

static const char usage[] =
    "usage: avkern-bench [options]\n"
    "Checks each op's result against float64, then times it with cold caches, by default at the\n"
    "shapes of real models (smaller ones on a CPU) on the automatically chosen device.\n"
    "\n"
    "  --list           list the devices, the ops and their kernels\n"
    "  --device NAME    cuda, cuda:1, opencl, cpu; repeat it to compare devices\n"
    "  --only PATTERN   the rows whose \"<case> <type>\" matches this regular expression\n"
    "                   (on Windows, plain texts with | between them)\n"
    "  --op NAME        this op's rows\n"
    "  --shape SPEC     with --op, changes its first row: \"C=3 H=720 W=1280\". It may be "
    "repeated,\n"
    "                   and W=64/65/66 gives a row for each\n"
    "  --type NAME      float32, float16, bfloat16 or float64; may be repeated\n"
    "  --kernel NAME    force a kernel; may be repeated; \"all\" tries each\n"
    "  --full           the GPU's shapes on a CPU too\n"
    "  --no-check       time without checking\n"
    "  --json FILE      also write the results there\n";

enum { MAX_VALUES = 32, BAD_USAGE = 2 };

typedef struct list {
    const char *at[MAX_VALUES];
    int count;
} list;

typedef struct bench {
    list devices, shapes, types, kernels;
    const char *only, *op, *json_path;
    bool listing, full, unchecked;
    target targets[MAX_VALUES];
    FILE *json;
    int rows, results, failures;
} bench;

static void refuse(const char *what, const char *value) {
    fprintf(stderr, "avkern-bench: %s%s (see --help)\n", what, value);
    exit(BAD_USAGE);
}

static void append(list *l, const char *value) {
    if (l->count == MAX_VALUES) refuse("too many values of one option, at ", value);
    l->at[l->count++] = value;
}

static void read_arguments(bench *b, int argc, char **argv) {
    static const struct option options[] = {
        {"list", 0, NULL, 'l'},   {"device", 1, NULL, 'd'}, {"only", 1, NULL, 'p'},
        {"op", 1, NULL, 'o'},     {"shape", 1, NULL, 's'},  {"type", 1, NULL, 't'},
        {"kernel", 1, NULL, 'k'}, {"full", 0, NULL, 'f'},   {"no-check", 0, NULL, 'n'},
        {"json", 1, NULL, 'j'},   {"help", 0, NULL, 'h'},   {0},
    };
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'l':
            b->listing = true;
            break;
        case 'd':
            append(&b->devices, optarg);
            break;
        case 'p':
            b->only = optarg;
            break;
        case 'o':
            b->op = optarg;
            break;
        case 's':
            append(&b->shapes, optarg);
            break;
        case 't':
            append(&b->types, optarg);
            break;
        case 'k':
            append(&b->kernels, optarg);
            break;
        case 'f':
            b->full = true;
            break;
        case 'n':
            b->unchecked = true;
            break;
        case 'j':
            b->json_path = optarg;
            break;
        default:
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? 0 : BAD_USAGE);
        }
    }
    if (optind < argc) refuse("unexpected argument ", argv[optind]);
    if (b->op && !avk_op_named(b->op)) refuse("--list has no op named ", b->op);
    if (b->shapes.count && !b->op) refuse("--shape needs --op", "");
    for (int i = 0; i < b->types.count; i++)
        if (!dtype_named(b->types.at[i])) refuse("unknown type ", b->types.at[i]);
    if (match_pattern(b->only, "") == BAD_PATTERN) refuse("bad pattern ", b->only);
    if (!b->devices.count) append(&b->devices, NULL);
    if (!b->kernels.count) append(&b->kernels, NULL);
}

static void print_ops(const bench *b) {
    const avk_op *op;
    for (int i = 0; (op = avk_op_at(i)); i++) {
        printf("\n%s\n  settings: %s\n", op->name, case_of(op)->defaults);
        for (const target *t = b->targets; t < b->targets + b->devices.count; t++) {
            printf("  kernels on %s:", t->info.name);
            for (int k = 0; avk_kernel_name(t->context, op, k); k++)
                printf(" %s", avk_kernel_name(t->context, op, k));
            printf("\n");
        }
    }
}

static void run_kernel(bench *b, result r, problem *p, const problem *exact, const char *kernel) {
    print_progress(r.name, r.target->info.name);
    if (!measure(r.target, p, exact, kernel, &r)) {
        print_skipped(&r, avk_last_error());
        return;
    }
    print_result(&r);
    if (b->json) write_json(b->json, &r, b->results == 0);
    b->results++;
    b->failures += r.wrong;
}

static void run_row(bench *b, const op_case *definition, const char *name, const char *spec,
                    avk_dtype dtype) {
    char label[MAX_SPEC + 16];
    snprintf(label, sizeof label, "%s %s", name, avk_dtype_name(dtype));
    if (match_pattern(b->only, label) != MATCH) return;
    b->rows++;
    print_progress(name, "making the input");
    problem p, exact = {0};
    if (!problem_make(&p, definition, spec, 0, dtype)) exit(BAD_USAGE);
    print_progress(name, "computing it in float64");
    if (!b->unchecked) exact = solve_exactly(&p);
    for (const target *t = b->targets; t < b->targets + b->devices.count; t++)
        for (int k = 0; k < b->kernels.count; k++) {
            const result r = {t, name, definition->op, p.spec, .dtype = dtype};
            const char *kernel = b->kernels.at[k];
            const bool each = kernel && !strcmp(kernel, "all");
            for (int i = 0; each ? (kernel = avk_kernel_name(t->context, p.op, i)) != NULL : i == 0;
                 i++)
                run_kernel(b, r, &p, b->unchecked ? NULL : &exact, kernel);
        }
    problem_free(&exact);
    problem_free(&p);
}

static void run_types(bench *b, const op_case *definition, const char *name, const char *spec,
                      avk_dtype own) {
    for (int i = 0; i < b->types.count; i++)
        run_row(b, definition, name, spec, dtype_named(b->types.at[i]));
    if (!b->types.count) run_row(b, definition, name, spec, own);
}

static void run_op(bench *b, const op_case *definition) {
    FOR_EACH_SPEC(row, definition, BENCHMARK) {
        /* A row in another type repeats the shape of one in float32. */
        if (b->shapes.count || (row->dtype && (b->types.count || !b->full))) continue;
        char spec[MAX_SPEC] = "";
        spec_of_row(spec, row, 0, !b->full);
        run_types(b, definition, row->name, spec, dtype_of(row));
    }
    for (int i = 0; i < b->shapes.count; i++)
        for (int variant = 0; variant < variant_count(b->shapes.at[i]); variant++) {
            char name[MAX_SPEC] = "", spec[MAX_SPEC] = "";
            spec_of_row(spec, next_spec(definition, BENCHMARK, NULL), 0, !b->full);
            if (!spec_append(name, b->shapes.at[i], variant) || !spec_append(spec, name, 0))
                refuse("too long a shape: ", b->shapes.at[i]);
            run_types(b, definition, name, spec, AVK_FLOAT32);
        }
}

int main(int argc, char **argv) {
    static bench b = {.only = ""};
    read_arguments(&b, argc, argv);
    if (b.listing) print_devices();
    bool all_gpus = true;
    for (int i = 0; i < b.devices.count; i++) {
        target *t = &b.targets[i];
        t->info.size = sizeof t->info;
        must(avk_open(b.devices.at[i], &t->context));
        must(avk_context_device(t->context, &t->info));
        all_gpus = all_gpus && t->info.is_gpu;
    }
    if (b.listing) {
        print_ops(&b);
        return 0;
    }
    b.full = b.full || all_gpus;
    if (b.json_path && !(b.json = fopen(b.json_path, "w"))) {
        fprintf(stderr, "avkern-bench: cannot write %s: %s\n", b.json_path, strerror(errno));
        return 1;
    }
    if (b.json) fputs("[", b.json);
    for (int i = 0; i < b.devices.count; i++) {
        print_progress(b.targets[i].info.name, "measuring its floor");
        measure_rates(&b.targets[i]);
    }
    print_heading(b.targets, b.devices.count);
    for (int i = 0; avk_op_at(i); i++)
        if (!b.op || !strcmp(b.op, avk_op_at(i)->name)) run_op(&b, case_of(avk_op_at(i)));
    if (b.json && (fputs("\n]\n", b.json) < 0 || fclose(b.json))) {
        fprintf(stderr, "avkern-bench: cannot write %s: %s\n", b.json_path, strerror(errno));
        return 1;
    }
    if (!b.rows) refuse("no row matches", "");
    return b.failures || !b.results;
}
