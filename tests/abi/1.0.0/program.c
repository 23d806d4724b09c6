/* A program written against release 1.0.0. It runs every op of that release on the device that
 * AVK_DEVICE names, and prints each result's norm and a weighted sum of it. results.txt is what it
 * printed with that release's library, on the CPU. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "avkern.h"

enum { N = 2, C = 3, H = 9, W = 20, TAPS = 5, ROOM = 1 << 20 };

static avk_context *context;

static void check(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "%s: %s\n", what, avk_last_error());
    exit(1);
}

#define CHECK(call) check((call) == AVK_OK, #call)

/* Between -1 and 1. */
static float draw(void) {
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (float)(state >> 8) * 0x1p-23f - 1;
}

static avk_tensor drawn(int rank, const int64_t *shape) {
    static float room[ROOM];
    static int64_t used;
    const avk_tensor t = avk_host_tensor(room + used, AVK_FLOAT32, rank, shape);
    check(used + avk_element_count(&t) <= ROOM, "out of room");
    for (int64_t left = avk_element_count(&t); left > 0; left--) room[used++] = draw();
    return t;
}

static avk_tensor image(int64_t channels, int64_t margin) {
    return drawn(4, (int64_t[]){N, channels, H + margin, W + margin});
}

static avk_tensor like(avk_tensor t) {
    return drawn(t.rank, t.shape);
}

static void print(const char *op, const char *name, const avk_tensor *t) {
    const float *values = t->data;
    double squares = 0, weighted = 0;
    for (int64_t i = 0; i < avk_element_count(t); i++)
        squares += (double)values[i] * values[i], weighted += (double)values[i] * draw();
    printf("%s.%s %.7e %.7e\n", op, name, sqrt(squares), weighted);
}

/* A copy with ones after it, which a library that read beyond `size` would take for fields. */
static const void *fenced(const void *desc, size_t size) {
    static uint64_t room[1024];
    memset(room, 0xff, sizeof room);
    return memcpy(room, desc, size);
}

/* The route of a binding that knows no op: the table, a query, and a workspace of its own. */
static void run_by_table(const char *name, const void *desc) {
    const avk_op *op = avk_op_named(name);
    avk_plan plan = {.size = sizeof plan};
    avk_tensor workspace = {0};
    CHECK(avk_query(context, op, desc, NULL, &plan));
    CHECK(avk_alloc(context, AVK_FLOAT32, 1, (int64_t[]){(int64_t)plan.workspace_size / 4 + 1},
                    &workspace));
    const avk_call_options options = {
        .size = sizeof options, .workspace = workspace.data, .workspace_size = plan.workspace_size};
    CHECK(avk_run(context, op, desc, &options));
    CHECK(avk_wait(context, NULL));
    avk_free(context, &workspace);
}

static void print_outputs(const char *name, const void *desc) {
    const avk_operand *operand;
    for (int i = 0; (operand = avk_operand_at(avk_op_named(name), i)); i++) {
        const avk_tensor *t = (const avk_tensor *)((const char *)desc + operand->offset);
        if (operand->is_output && t->dtype != AVK_ABSENT) print(name, operand->name, t);
    }
}

#define RUN(op, ...)                                                                               \
    do {                                                                                           \
        const avk_##op##_desc desc = {sizeof desc, __VA_ARGS__};                                   \
        run_by_table(#op, fenced(&desc, sizeof desc));                                             \
        CHECK(avk_##op(context, fenced(&desc, sizeof desc), NULL));                                \
        print_outputs(#op, &desc);                                                                 \
    } while (0)

/* Each tensor is drawn in a statement of its own, since C leaves the order in a list open. */
static void run_frames(void) {
    const avk_tensor x = image(C, 0), other = like(x), grad = like(x), out = like(x);
    const avk_tensor second = like(x), padded = image(C, TAPS - 1), grad_padded = like(padded);
    const avk_tensor ver = image(TAPS, 0), hor = like(ver), d_ver = like(ver), d_hor = like(ver);
    RUN(sepconv, padded, ver, hor, out, 0);
    RUN(sepconv, padded, ver, hor, out, 1);
    RUN(sepconv_backward, grad, padded, ver, hor, grad_padded, d_ver, d_hor, 0);

    const avk_tensor volume = image(81, 0), grad_volume = like(volume);
    RUN(costvol, x, other, volume);
    RUN(costvol_backward, grad_volume, x, other, out, second);
    RUN(correlation, x, other, volume);
    RUN(correlation_backward, grad_volume, x, other, out, second);

    const avk_tensor flow = image(2, 0), metric = image(1, 0);
    const avk_tensor d_flow = like(flow), d_metric = like(metric);
    RUN(softsplat, x, flow, {0}, out, AVK_SPLAT_SUM, AVK_SPLAT_EPS_ADD, 1);
    RUN(softsplat, x, flow, metric, out, AVK_SPLAT_SOFT, AVK_SPLAT_EPS_CLIP, 0);
    RUN(softsplat_backward, grad, x, flow, metric, out, d_flow, d_metric, AVK_SPLAT_SOFT,
        AVK_SPLAT_EPS_ZERO, 0);

    const avk_tensor weight = image(9, 0), down = like(weight), right = like(weight);
    const avk_tensor d_weight = like(weight), d_down = like(weight), d_right = like(weight);
    RUN(adacof, padded, weight, down, right, out, 2);
    RUN(adacof_backward, grad, padded, weight, down, right, grad_padded, d_weight, d_down, d_right,
        2);

    const avk_tensor mask = drawn(3, (int64_t[]){N, H, W}), distances = like(mask);
    float *marks = mask.data;
    for (int i = 0; i < N * H * W; i++) marks[i] = marks[i] > 0.9f;
    RUN(distance_transform, mask, distances);
}

static void run_signals(void) {
    const avk_tensor x = drawn(3, (int64_t[]){N, C, 70}), grad = like(x), out = like(x);
    const avk_tensor alpha = drawn(1, (int64_t[]){C}), beta = like(alpha), second = like(x);
    const avk_tensor d_alpha = like(alpha), d_beta = like(alpha), taps = drawn(1, (int64_t[]){12});
    RUN(alias_free_snake, x, alpha, beta, {0}, {0}, out, 0);
    RUN(alias_free_snake, x, alpha, {0}, taps, taps, out, 1);
    RUN(alias_free_snake_backward, grad, x, alpha, beta, {0}, {0}, out, d_alpha, d_beta, 0);
    RUN(balancer_backward, x, grad, out, -0.01, 0.01, 0.8, 1.2, 0.04, 1);
    RUN(denoise_step, x, grad, {0}, out, 0.9);
    RUN(denoise_step_backward, grad, {0}, out, second, 0.9);
}

int main(void) {
    avk_device_info info = {.size = sizeof info};
    const avk_open_options options = {.size = sizeof options, .threads = 2};
    CHECK(avk_device_at(avk_device_count() - 1, &info));
    CHECK(avk_open_with(fenced(&options, sizeof options), &context));
    CHECK(avk_context_device(context, &info));
    check(info.available && avk_version()[0] == '0' + AVK_VERSION_MAJOR, "the library");
    run_frames();
    run_signals();
    const avk_costvol_desc wrong = {sizeof wrong, image(C, 0), image(C, 1), image(81, 0)};
    check(avk_costvol(context, &wrong, NULL) == AVK_ERROR_SHAPE, "a refusal");
    avk_close(context);
    return 0;
}
