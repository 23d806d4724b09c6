#include "tests/c/support.h"

Test(cpu, compensated_sepconv_costs_at_most_six_plain_ones) {
    const double plain = cpu_seconds(&sepconv_case, "H=32 W=224"),
                 compensated = cpu_seconds(&sepconv_case, "H=32 W=224 compensated=1");
    cr_assert_lt(compensated, 6 * plain, "%g s against %g s", compensated, plain);
}
