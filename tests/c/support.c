#include "tests/c/support.h"

#include <stdlib.h>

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
