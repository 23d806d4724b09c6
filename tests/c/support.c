#include "tests/c/support.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

const op_case *next_case(const op_case *last) {
    int id = 0;
    while (last && case_of(avk_op_at(id++)) != last) continue;
    return case_of(avk_op_at(id));
}

avk_context *open_or_skip(const char *backend) {
    static avk_context *opened[16]; /* in reach to the end, so that they are no leaks */
    static size_t count;
    cr_assert_lt(count, sizeof opened / sizeof *opened);
    if (avk_open(backend, &opened[count]) == AVK_OK) return opened[count++];
    const char *required = getenv("AVK_TEST_REQUIRE");
    cr_assert(!required || !strstr(required, backend), "%s is required: %s", backend,
              avk_last_error());
    cr_skip_test("%s", avk_last_error());
    return NULL;
}

double cpu_seconds(const op_case *definition, const char *spec) {
    const avk_call_options options = {.size = sizeof options, .threads = 1};
    problem p;
    cr_assert(problem_make(&p, definition, spec, 0, AVK_FLOAT32));
    double least = INFINITY;
    for (int lap = 0; lap < 4; lap++) {
        const clock_t began = clock();
        assert_ok(avk_run(cpu_context(), p.op, p.desc, &options));
        least = fmin(least, (double)(clock() - began) / CLOCKS_PER_SEC);
    }
    problem_free(&p);
    return least;
}
