/* The scalar conversions that the reference and the tests rest on. */
#include "tests/c/support.h"

static double decoded(int dtype, uint16_t bits) {
    return avk_load(&bits, dtype, 0);
}

static uint16_t encoded(int dtype, double value) {
    uint16_t bits[4] = {0};
    avk_store(bits, dtype, 0, value);
    return bits[0];
}

Test(half, known_values) {
    cr_assert_eq(decoded(AVK_FLOAT16, 0x3c00), 1);
    cr_assert_eq(decoded(AVK_FLOAT16, 0xfbff), -65504);
    cr_assert_eq(decoded(AVK_FLOAT16, 0x0001), 0x1p-24);
    cr_assert_eq(decoded(AVK_FLOAT16, 0x7c00), INFINITY);
    cr_assert_eq(decoded(AVK_BFLOAT16, 0xc049), -3.140625);
    cr_assert_eq(encoded(AVK_FLOAT16, 65519.999), 0x7bff);
    cr_assert_eq(encoded(AVK_FLOAT16, 65520), 0x7c00);
    cr_assert_eq(encoded(AVK_BFLOAT16, 1e300), 0x7f80);
    for (int dtype = AVK_FLOAT16; dtype <= AVK_BFLOAT16; dtype++)
        cr_assert(isnan(decoded(dtype, encoded(dtype, NAN))));
}

Test(half, every_gap_rounds_once_to_nearest_even) {
    for (int dtype = AVK_FLOAT16; dtype <= AVK_BFLOAT16; dtype++) {
        int wrong = 0;
        for (uint16_t bits = 0; isfinite(decoded(dtype, bits + 1)); bits++) {
            const double low = decoded(dtype, bits), middle = (low + decoded(dtype, bits + 1)) / 2;
            wrong += encoded(dtype, -low) != (bits | 0x8000);
            wrong += encoded(dtype, middle) != bits + bits % 2;
            wrong += encoded(dtype, nextafter(middle, 0)) != bits;
            wrong += encoded(dtype, nextafter(middle, INFINITY)) != bits + 1;
        }
        cr_assert_eq(wrong, 0);
    }
}
