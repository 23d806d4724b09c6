/* Every op on every backend; tests/kit/conform.h says what that covers. */
#include "tests/c/support.h"

#define CONFORMS(op)                                                                               \
    TEST_ON_EACH_BACKEND(op) {                                                                     \
        const tally t = conform(context, &op##_case);                                              \
        if (!t.specs && !t.failures) cr_skip_test("it has no spec with that tag");                 \
        cr_assert(t.runs > 0 && t.failures == 0, "%d of %d runs failed", t.failures, t.runs);      \
    }

AVK_FOR_EACH_OP(CONFORMS)
