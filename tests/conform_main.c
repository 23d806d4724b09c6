/* The conformance run without Criterion, in one process: for emulators, memory checkers and ports.
 */
#include <stdio.h>
#include <string.h>

#include "tests/kit/conform.h"

static bool is_listed(const char *name, int count, char **names) {
    for (int i = 0; i < count; i++)
        if (!strcmp(name, names[i])) return true;
    return count == 0;
}

int main(int argc, char **argv) {
    bool understood = argc >= 2 && argv[1][0] != '-';
    for (int i = 2; i < argc; i++) understood = understood && avk_op_named(argv[i]);
    if (!understood) {
        fprintf(stderr, "usage: avkern-conform DEVICE [OP...]\n");
        return 2;
    }
    avk_context *context;
    must(avk_open(argv[1], &context));
    int passed = 0, failed = 0;
    const avk_op *op;
    for (int i = 0; (op = avk_op_at(i)); i++) {
        if (!is_listed(op->name, argc - 2, argv + 2)) continue;
        const tally t = conform(context, case_of(op));
        if (!t.specs && !t.failures) {
            printf("%-26s skipped: it has no spec with that tag\n", op->name);
            continue;
        }
        printf("%-26s %5d runs, %d failed; float32 errors reach %.2f of their bound\n", op->name,
               t.runs, t.failures, t.worst);
        fflush(stdout);
        *(t.failures || !t.runs ? &failed : &passed) += 1;
    }
    avk_close(context);
    printf("%d passed, %d failed\n", passed, failed);
    return failed || !passed;
}
