/* What the Criterion tests share. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <criterion/criterion.h>
#include <criterion/redirect.h>

#include "tests/kit/conform.h"

/* Opens a backend's device for the rest of the test. Where it is missing the test is skipped, or
 * fails if AVK_TEST_REQUIRE names the backend, as in AVK_TEST_REQUIRE=cuda,opencl. */
avk_context *open_or_skip(const char *backend);

/* Defines the test once for each backend; its body gets `context`. */
#define TEST_ON_EACH_BACKEND(name)                                                                 \
    static void name##_on(avk_context *context);                                                   \
    Test(cpu, name) {                                                                              \
        name##_on(open_or_skip("cpu"));                                                            \
    }                                                                                              \
    Test(cuda, name) {                                                                             \
        name##_on(open_or_skip("cuda"));                                                           \
    }                                                                                              \
    Test(opencl, name) {                                                                           \
        name##_on(open_or_skip("opencl"));                                                         \
    }                                                                                              \
    static void name##_on(avk_context *context)

#define FOR_EACH_CASE(definition)                                                                  \
    for (const op_case *(definition) = next_case(NULL); definition;                                \
         (definition) = next_case(definition))

const op_case *next_case(const op_case *last);

/* The least processor time of a few runs of a float32 problem, on one thread of the CPU. */
double cpu_seconds(const op_case *definition, const char *spec);

#define assert_ok(call) cr_assert_eq(call, AVK_OK, "%s", avk_last_error())

/* Asserts that a call fails with `status`, and that the message holds `text`. */
#define assert_refused(call, status, text)                                                         \
    do {                                                                                           \
        const avk_status got_ = (call);                                                            \
        cr_assert(got_ == (status) && strstr(avk_last_error(), text),                              \
                  "expected %s with \"%s\", got %s: %s", avk_status_name(status), text,            \
                  avk_status_name(got_), got_ ? avk_last_error() : "");                            \
    } while (0)

#endif
