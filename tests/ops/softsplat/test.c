#include "tests/c/support.h"

/* Each band of the output must find its sources without a look at every row. */
Test(cpu, a_splat_takes_time_in_proportion_to_its_height) {
    const double low = cpu_seconds(&softsplat_case, "C=1 W=2 H=40000"),
                 tall = cpu_seconds(&softsplat_case, "C=1 W=2 H=2000000");
    cr_assert_lt(tall, 3 * 50 * low, "%g s against %g s", tall, low);
}

Test(cpu, wild_flows_are_no_cliff_for_a_splat) {
    const double calm = cpu_seconds(&softsplat_case, "W=64 H=20000"),
                 wild = cpu_seconds(&softsplat_case, "W=64 H=20000 motion=wild");
    cr_assert_lt(wild, 5 * calm, "%g s against %g s", wild, calm);
}
