/* The choice of instruction set. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/c/support.h"

typedef struct listing {
    char kernels[64];
    avk_device_info info;
} listing;

/* The kernels under a cap, joined by spaces. Every op must have the same ones. */
static listing list_under(const char *cap) {
    setenv("AVK_CPU_ISA", cap, 1);
    avk_context *context;
    assert_ok(avk_open("cpu", &context));
    listing l = {.info.size = sizeof l.info};
    assert_ok(avk_context_device(context, &l.info));
    for (int op = 0; op < AVK_OP_COUNT; op++) {
        char names[sizeof l.kernels] = "";
        const char *name;
        for (int i = 0; (name = avk_kernel_name(context, avk_op_at(op), i)); i++)
            snprintf(names + strlen(names), sizeof names - strlen(names), i ? " %s" : "%s", name);
        if (op == 0) memcpy(l.kernels, names, sizeof names);
        cr_assert_str_eq(names, l.kernels);
    }
    avk_close(context);
    return l;
}

static const char *expected_under(const char *cap) {
#if defined(__x86_64__)
    if (!strcmp(cap, "avx512") && __builtin_cpu_supports("avx512bw"))
        return "avx512 avx2 scalar reference";
    if (!strncmp(cap, "avx", 3) && __builtin_cpu_supports("avx2")) return "avx2 scalar reference";
#elif defined(__aarch64__)
    if (strcmp(cap, "scalar") != 0) return "neon scalar reference";
#endif
    (void)cap;
    return "scalar reference";
}

Test(cpu, the_environment_caps_the_instruction_set) {
    static const char *const caps[] = {"", "avx512", "avx2", "neon", "scalar"};
    for (int i = 0; i < 5; i++) {
        const listing l = list_under(caps[i]);
        cr_assert_str_eq(l.kernels, expected_under(i ? caps[i] : "avx512"));
        const char *named = strrchr(l.info.description, ' ') + 1;
        cr_assert(*named && strstr(l.kernels, named) == l.kernels, "%s", l.info.description);
    }
}

Test(cpu, an_unknown_instruction_set_is_refused) {
    setenv("AVK_CPU_ISA", "sse9", 1);
    avk_context *context;
    assert_refused(avk_open("cpu", &context), AVK_ERROR_NO_DEVICE,
                   "AVK_CPU_ISA is \"sse9\"; expected avx512, avx2, neon or scalar");
    cr_assert_null(context);
}
