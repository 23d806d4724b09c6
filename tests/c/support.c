#include "tests/c/support.h"

#include <stdlib.h>

avk_context *open_or_skip(const char *backend) {
    static avk_context *context;
    if (avk_open(backend, &context) == AVK_OK) return context;
    const char *required = getenv("AVK_TEST_REQUIRE");
    cr_assert(!required || !strstr(required, backend), "%s is required: %s", backend,
              avk_last_error());
    cr_skip_test("%s", avk_last_error());
    return NULL;
}
