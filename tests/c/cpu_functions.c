/* The vector sine, cosine and exponential of every instruction set, seen through the ops. */
#include <float.h>

#include "tests/c/support.h"

#define PI 3.14159265358979323846

enum { COUNT = 1 << 16 };

static float x[COUNT], y[COUNT], other[COUNT];

/* Forces the index-th kernel; false once that is the reference. */
static bool force_vector_kernel(avk_context *context, int index, avk_call_options *options) {
    options->kernel = avk_kernel_name(context, avk_op_at(0), index);
    return strcmp(options->kernel, "reference") != 0;
}

static avk_tensor vector_of(float *data, int64_t count) {
    return avk_host_tensor(data, AVK_FLOAT32, 1, &count);
}

static avk_tensor signal_of(float *data) {
    return avk_host_tensor(data, AVK_FLOAT32, 3, (int64_t[]){1, 1, COUNT});
}

/* With these filters u and the output are sample for sample. a / pi rounds to 1, so x counts half
 * turns and the phase is exact. b is so small that the sine's term swamps the other. */
static float up[12] = {[5] = 0.5f}, down[12] = {[5] = 1}, alpha = (float)PI, beta = 0;
static const double gain = 1e9;

static void draw_half_turns(void) {
    for (int i = 0; i < COUNT; i++)
        x[i] = (float)((2 * random_uniform(1, i) - 1) * (i % 2 ? 1 : pow(2, i / 2 % 40 - 15)));
}

Test(cpu, the_sine_is_accurate_at_any_size) {
    avk_context *context = open_or_skip("cpu");
    draw_half_turns();
    const avk_alias_free_snake_desc op = {
        sizeof op,         signal_of(x),        vector_of(&alpha, 1), vector_of(&beta, 1),
        vector_of(up, 12), vector_of(down, 12), signal_of(y),         .linear_scale = 1};
    avk_call_options options = {.size = sizeof options};
    for (int at = 0; force_vector_kernel(context, at, &options); at++) {
        assert_ok(avk_alias_free_snake(context, &op, &options));
        for (int i = 0; i < COUNT; i++) {
            const double sine = sin(PI * remainder(x[i], 1)), term = gain * sine * sine;
            const double allowed = (2 * 2.5e-7 + 3 * ROUNDOFF) * term + ROUNDOFF * fabsf(x[i]);
            if (!(fabs(y[i] - (x[i] + term)) <= allowed))
                cr_assert_fail("%s: %.9g gives %.9g", options.kernel, x[i], y[i]);
        }
    }
}

Test(cpu, the_cosine_is_accurate_at_any_size) {
    avk_context *context = open_or_skip("cpu");
    draw_half_turns();
    for (int i = 0; i < COUNT; i++) other[i] = 1;
    const avk_alias_free_snake_backward_desc op = {
        sizeof op,           signal_of(other),  signal_of(x),        vector_of(&alpha, 1),
        vector_of(&beta, 1), vector_of(up, 12), vector_of(down, 12), signal_of(y),
        .linear_scale = 1};
    avk_call_options options = {.size = sizeof options};
    for (int at = 0; force_vector_kernel(context, at, &options); at++) {
        assert_ok(avk_alias_free_snake_backward(context, &op, &options));
        for (int i = 0; i < COUNT; i++) {
            const double angle = PI * remainder(x[i], 1), factor = 2 * alpha * gain * sin(angle);
            const double allowed = fabs(factor) * (2.5e-7 + (2.5e-7 + 4 * ROUNDOFF) * cos(angle));
            if (!(fabs(y[i] - (1 + factor * cos(angle))) <= allowed + ROUNDOFF))
                cr_assert_fail("%s: %.9g gives %.9g", options.kernel, x[i], y[i]);
        }
    }
}

/* Without flow, and under the rule `clip`, a weight below 1e-7 comes out as 1e7 times itself. */
Test(cpu, the_exponential_is_accurate_down_to_underflow) {
    avk_context *context = open_or_skip("cpu");
    static float flow[2 * COUNT];
    for (int i = 0; i < COUNT; i++) x[i] = (float)(-17 - 70 * random_uniform(1, i)), other[i] = 1;
    x[0] = -INFINITY, x[1] = -FLT_MAX, x[2] = -200;
    const int64_t image[] = {1, 1, 256, COUNT / 256}, field[] = {1, 2, 256, COUNT / 256};
    const avk_softsplat_desc op = {sizeof op,
                                   avk_host_tensor(other, AVK_FLOAT32, 4, image),
                                   avk_host_tensor(flow, AVK_FLOAT32, 4, field),
                                   avk_host_tensor(x, AVK_FLOAT32, 4, image),
                                   avk_host_tensor(y, AVK_FLOAT32, 4, image),
                                   AVK_SPLAT_SOFT,
                                   AVK_SPLAT_EPS_CLIP};
    avk_call_options options = {.size = sizeof options};
    for (int at = 0; force_vector_kernel(context, at, &options); at++) {
        assert_ok(avk_softsplat(context, &op, &options));
        for (int i = 0; i < COUNT; i++) {
            const double exact = 1e7 * exp((double)x[i]);
            if (!(fabs(y[i] - exact) <= (2e-7 + 2 * ROUNDOFF) * exact + FLT_MIN))
                cr_assert_fail("%s: %.9g gives %.9g", options.kernel, x[i], y[i]);
        }
    }
}
