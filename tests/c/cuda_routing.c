/* The kernels that each kind of card gets, found without one: on the stand-in for the driver. */
#include <dlfcn.h>
#include <stdlib.h>

#include "tests/c/routing.h"

/* Each test has a process of its own, in which the library then finds this driver loaded. */
static void check_card(const char *card, device_kind kind) {
    setenv("AVK_STAND_IN_CARDS", card, 1);
    setenv("AVK_STAND_IN_NATIVE", "1", 1);
    cr_assert(dlopen(STAND_IN_DRIVER, RTLD_NOW), "%s", dlerror());
    avk_context *context;
    assert_ok(avk_open("cuda", &context));
    check_benchmark_kernels(context, kind);
    avk_close(context);
}

Test(stand_in, benchmark_rows_get_their_kernels_on_an_h100) {
    check_card("h100", ON_H100);
}

Test(stand_in, benchmark_rows_get_their_kernels_on_geforce_cards) {
    check_card("rtx4090", ON_GEFORCE);
}

Test(stand_in, benchmark_rows_get_their_kernels_on_turing) {
    check_card("t4", ON_TURING);
}
