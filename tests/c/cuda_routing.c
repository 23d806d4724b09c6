/* The kernels that each kind of card gets, found without one: on the stand-in for the driver. */
#include <dlfcn.h>
#include <stdlib.h>

#include "tests/c/routing.h"

/* Each test has a process of its own, in which the library then finds this driver loaded. */
static avk_status open_card(const char *card, avk_context **context) {
    setenv("AVK_STAND_IN_CARDS", card, 1);
    setenv("AVK_STAND_IN_NATIVE", "1", 1);
    cr_assert(dlopen(STAND_IN_DRIVER, RTLD_NOW), "%s", dlerror());
    return avk_open("cuda", context);
}

static void check_card(const char *card, device_kind kind) {
    avk_context *context;
    assert_ok(open_card(card, &context));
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

Test(stand_in, channels_last_operands_are_not_copied) {
    avk_context *context;
    assert_ok(open_card("h100", &context));
    check_channels_last_is_not_copied(context);
    avk_close(context);
}

Test(stand_in, a_limit_gives_an_h100_the_kernels_of_a_geforce_card) {
    setenv("AVK_CUDA_LIMIT", "sm_120", 1);
    check_card("h100", ON_GEFORCE);
}

Test(stand_in, a_limit_gives_an_h100_the_kernels_of_turing) {
    setenv("AVK_CUDA_LIMIT", "sm_75", 1);
    check_card("h100", ON_TURING);
}

Test(stand_in, an_unknown_limit_is_refused) {
    setenv("AVK_CUDA_LIMIT", "4090", 1);
    avk_context *context;
    assert_refused(open_card("h100", &context), AVK_ERROR_ARGUMENT, "AVK_CUDA_LIMIT is \"4090\"");
}
