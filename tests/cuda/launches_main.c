/* Makes the launches of every CUDA kernel for the cases' specs, with no values and no checks of
 * results. It is for the stand-in driver, whose logs compare_launches.py then reads. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/kit/case.h"

typedef enum arrangement { DENSE, MISALIGNED, CROSSED, ARRANGEMENTS } arrangement;

/* Moves the outline to addresses on the device that are the same in every run. */
static void place(problem *p, arrangement how) {
    uint64_t address = UINT64_C(1) << 47;
    FOR_EACH_OPERAND(operand, p->op) {
        avk_tensor *t = tensor_in(p->desc, operand);
        if (!t->dtype) continue;
        address += UINT64_C(1) << 40;
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        *t = avk_cuda_tensor((void *)(uintptr_t)address, 0, t->dtype, t->rank, t->shape);
        if (how == MISALIGNED) t->offset = avk_dtype_size(t->dtype);
        if (how != CROSSED || operand != avk_operand_at(p->op, 0)) continue;
        for (int d = 0; d < t->rank; d++)
            t->strides[d] = d ? t->strides[d - 1] * t->shape[d - 1] : 1;
    }
}

/* Returns the number of calls that failed. */
static int launch_each_kernel(avk_context *context, problem *p, arrangement how) {
    int failures = 0;
    place(p, how);
    avk_call_options options = {.size = sizeof options};
    for (int i = 0; (options.kernel = avk_kernel_name(context, p->op, i)); i++) {
        const avk_status status = avk_run(context, p->op, p->desc, &options);
        if (status == AVK_OK || status == AVK_ERROR_UNSUPPORTED) continue;
        fprintf(stderr, "%s, kernel %s, %s, %s\n  %s\n", p->op->name, options.kernel,
                avk_dtype_name(p->dtype), p->spec, avk_last_error());
        failures++;
    }
    return failures;
}

static int launch_spec(avk_context *context, const op_case *definition, const char *spec,
                       int every) {
    int failures = 0;
    for (int variant = 0; variant < variant_count(spec); variant += every)
        for (avk_dtype dtype = AVK_FLOAT32; dtype <= AVK_FLOAT64; dtype++) {
            if (!spec_allows_type(spec, dtype)) continue;
            problem p;
            if (!problem_outline(&p, definition, spec, variant, dtype)) return failures + 1;
            for (int how = 0; how < (variant ? 1 : ARRANGEMENTS); how++)
                failures += launch_each_kernel(context, &p, (arrangement)how);
            problem_free(&p);
        }
    return failures;
}

int main(int argc, char **argv) {
    const int every = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 1;
    /* On a real GPU these addresses would fault. */
    if (argc > 2 || every < 1 || !getenv("AVK_STAND_IN_CARDS")) {
        fprintf(stderr, "usage: AVK_STAND_IN_CARDS=CARD avkern-launches [EVERY_NTH_VARIANT]\n");
        return 2;
    }
    avk_context *context;
    must(avk_open("cuda", &context));
    int failures = 0;
    for (int i = 0; avk_op_at(i); i++) {
        const op_case *definition = case_of(avk_op_at(i));
        FOR_EACH_SPEC(spec, definition, CONFORM | BENCHMARK | SWEEP)
            failures += launch_spec(context, definition, spec->text, every);
    }
    avk_close(context);
    return failures != 0;
}
