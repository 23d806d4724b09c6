/* A lost kernel changes no result, since the next on its list takes over. These tests notice. */
#include "tests/c/routing.h"

#include <stdio.h>

avk_plan plan_for(avk_context *context, const op_case *definition, const tagged_spec *row) {
    problem p;
    cr_assert(problem_outline(&p, definition, row->text, 0, dtype_of(row)));
    avk_device_info device = {.size = sizeof device};
    assert_ok(avk_context_device(context, &device));
    FOR_EACH_OPERAND(operand, p.op) {
        avk_tensor *t = tensor_in(p.desc, operand);
        /* From the host it would be staged, in whatever layout the first kernel likes. */
        if (t->dtype && device.memory == AVK_MEMORY_OPENCL)
            assert_ok(avk_alloc(context, t->dtype, t->rank, t->shape, t));
        give_layout(&p, operand, t);
        if (t->dtype && device.memory == AVK_MEMORY_CUDA)
            t->memory = AVK_MEMORY_CUDA, t->device = device.index;
    }
    avk_plan plan = {.size = sizeof plan};
    assert_ok(avk_query(context, p.op, p.desc, NULL, &plan));
    FOR_EACH_OPERAND(operand, p.op)
        if (tensor_in(p.desc, operand)->memory == AVK_MEMORY_OPENCL)
            avk_free(context, tensor_in(p.desc, operand));
    problem_free(&p);
    return plan;
}

void check_benchmark_kernels(avk_context *context, device_kind kind) {
    avk_device_info device = {.size = sizeof device};
    assert_ok(avk_context_device(context, &device));
    FOR_EACH_CASE(definition)
        FOR_EACH_SPEC(row, definition, BENCHMARK) {
            cr_assert(row->name && row->cuda && row->opencl,
                      "%s: \"%s\" needs a name, and its kernels'", definition->op, row->text);
            const char *const named[] = {
                [ON_H100] = row->cuda,
                [ON_GEFORCE] = kernel_on_geforce(row),
                [ON_TURING] = kernel_on_turing(row),
                [ON_OPENCL] = row->opencl,
                /* The description ends with the instruction set. */
                [ON_CPU] = kind == ON_CPU ? strrchr(device.description, ' ') + 1 : NULL,
            };
            const char *kernel = plan_for(context, definition, row).kernel;
            cr_expect_str_eq(kernel, named[kind], "%s in %s on %s gets %s, not %s", row->name,
                             avk_dtype_name(dtype_of(row)), device.description, kernel,
                             named[kind]);
        }
}

Test(cpu, benchmark_rows_get_their_kernels) {
    check_benchmark_kernels(cpu_context(), ON_CPU);
}

/* All but an input that is small beside the other operands, as sepconv's is. */
void check_channels_last_is_not_copied(avk_context *context) {
    FOR_EACH_CASE(definition)
        FOR_EACH_SPEC(row, definition, BENCHMARK) {
            if (!strstr(definition->defaults, "C=")) continue;
            char text[MAX_SPEC];
            tagged_spec turned = *row;
            snprintf(text, sizeof text, "%s channels_last=2", row->text);
            turned.text = text;
            const avk_plan plan = plan_for(context, definition, &turned);
            cr_expect_leq(plan.copied_bytes, plan.operand_bytes / 20, "%s: %s", definition->op,
                          text);
        }
}

Test(cpu, channels_last_operands_are_not_copied) {
    check_channels_last_is_not_copied(cpu_context());
}

Test(opencl, benchmark_rows_get_their_kernels) {
    check_benchmark_kernels(open_or_skip("opencl"), ON_OPENCL);
}

Test(cuda, benchmark_rows_get_their_kernels) {
    avk_context *context = open_or_skip("cuda");
    avk_device_info device = {.size = sizeof device};
    assert_ok(avk_context_device(context, &device));
    const char *limit = strstr(device.description, "limited to");
    if (!limit && !is_hopper(&device))
        cr_skip_test("the rows name no kernels for this build on %s", device.description);
    check_benchmark_kernels(context, !limit                   ? ON_H100
                                     : strstr(limit, "sm_75") ? ON_TURING
                                                              : ON_GEFORCE);
}
