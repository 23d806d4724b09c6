/* Frame interpolation from costvol and sepconv, with no trained weights.
 *
 * `motion` holds, for each pixel of the middle frame, how far it moves (x, y) by the second frame.
 * From a coarse scale to the full one, both frames are warped to the middle along it, and their
 * cost volume shows what is left to correct. The tensors are host memory: avkern stages them on a
 * GPU. */
#include "motion.h"

#include <math.h>
#include <stdlib.h>

enum {
    RADIUS = 2, /* of the search, in pixels */
    SIDE = 2 * RADIUS + 1,
    MAX_MOTION = 48,
    SMALLEST = 24 /* no scale has a shorter side */
};

/* The cost of a correction of one pixel: where nothing stands out, the motion stays. */
#define INERTIA 3e-3f

static avk_tensor tensor_of(image im) {
    return avk_host_tensor(im.values, AVK_FLOAT32, 4,
                           (int64_t[]){1, im.channels, im.height, im.width});
}

/* Filters each pixel's surroundings with that pixel's own vertical and horizontal taps. */
static image convolved(avk_context *context, image im, avk_tensor vertical, avk_tensor horizontal) {
    const image input = padded(im, (int)vertical.shape[1] / 2),
                output = zeros(im.channels, im.height, im.width);
    const avk_sepconv_desc op = {
        .size = sizeof op,
        .input = tensor_of(input),
        .vertical = vertical,
        .horizontal = horizontal,
        .output = tensor_of(output),
    };
    if (avk_sepconv(context, &op, NULL) != AVK_OK) fail("%s", avk_last_error());
    free(input.values);
    return output;
}

/* Strides of 0 give every pixel the same taps. */
static void blur(avk_context *context, image *im) {
    static const float tent[] = {.04f, .08f, .12f, .16f, .2f, .16f, .12f, .08f, .04f};
    avk_tensor taps =
        avk_host_tensor(tent, AVK_FLOAT32, 4, (int64_t[]){1, 9, im->height, im->width});
    taps.strides[1] = 1;
    taps.strides[2] = taps.strides[3] = 0;
    const image blurred = convolved(context, *im, taps, taps);
    free(im->values);
    *im = blurred;
}

/* Catmull-Rom's interpolation kernel. */
static float cubic(float distance) {
    const float d = fabsf(distance);
    return d < 1 ? (1.5f * d - 2.5f) * d * d + 1 : d < 2 ? ((2.5f - 0.5f * d) * d - 4) * d + 2 : 0;
}

/* Samples the frame at each pixel plus `direction` times its motion, by taps centred there. */
static image warped(avk_context *context, image frame, image motion, float direction) {
    float farthest = 0;
    FOR_EACH_VALUE(motion, c, y, x) farthest = fmaxf(farthest, fabsf(*pixel(motion, c, y, x)));
    const int reach = (int)farthest + 2;
    const image taps[] = {zeros(2 * reach + 1, frame.height, frame.width),
                          zeros(2 * reach + 1, frame.height, frame.width)};
    FOR_EACH_VALUE(motion, axis, y, x) {
        const float centre = (float)reach + direction * *pixel(motion, axis, y, x);
        for (int tap = (int)centre - 1; tap <= (int)centre + 2 && tap <= 2 * reach; tap++)
            *pixel(taps[axis], tap, y, x) = cubic((float)tap - centre);
    }
    const image out = convolved(context, frame, tensor_of(taps[1]), tensor_of(taps[0]));
    free(taps[0].values);
    free(taps[1].values);
    return out;
}

/* Where the least of three neighbouring L1 costs lies between them: they form a V. */
static float fraction(float before, float at, float after) {
    const float slope = fmaxf(before, after) - at;
    return slope > 0 ? fminf(fmaxf((before - after) / (2 * slope), -0.5f), 0.5f) : 0;
}

static void correct_pixel(image motion, image costs, int y, int x) {
    float cost[SIDE * SIDE];
    int best = 0;
    for (int plane = 0; plane < SIDE * SIDE; plane++) {
        const int dx = plane % SIDE - RADIUS, dy = plane / SIDE - RADIUS;
        cost[plane] =
            *pixel(costs, plane, y + RADIUS, x + RADIUS) + INERTIA * (float)(dx * dx + dy * dy);
        if (cost[plane] < cost[best]) best = plane;
    }
    for (int axis = 0; axis < 2; axis++) {
        const int step = axis ? SIDE : 1, whole = best / step % SIDE - RADIUS;
        const float part =
            abs(whole) < RADIUS ? fraction(cost[best - step], cost[best], cost[best + step]) : 0;
        float *value = pixel(motion, axis, y, x); /* each frame moves half the way */
        *value = fminf(fmaxf(*value + ((float)whole + part) / 2, -MAX_MOTION), MAX_MOTION);
    }
}

/* costvol compares with 0 outside the image, so it gets frames with a margin. */
static image warped_with_margin(avk_context *context, image frame, image motion, float direction) {
    const image moved = warped(context, frame, motion, direction), out = padded(moved, RADIUS);
    free(moved.values);
    return out;
}

static void refine(avk_context *context, image first, image second, image *motion) {
    const image one = warped_with_margin(context, first, *motion, -1);
    const image two = warped_with_margin(context, second, *motion, 1);
    image costs = zeros(SIDE * SIDE, one.height, one.width);
    const avk_costvol_desc op = {
        .size = sizeof op,
        .one = tensor_of(one),
        .two = tensor_of(two),
        .output = tensor_of(costs),
    };
    if (avk_costvol(context, &op, NULL) != AVK_OK) fail("%s", avk_last_error());
    FOR_EACH_VALUE(costs, plane, y, x) /* the margin takes the nearest cost that is sound */
        *pixel(costs, plane, y, x) =
            *pixel(costs, plane, clamped(y, RADIUS, first.height + RADIUS - 1),
                   clamped(x, RADIUS, first.width + RADIUS - 1));
    blur(context, &costs);
    for (int y = 0; y < first.height; y++)
        for (int x = 0; x < first.width; x++) correct_pixel(*motion, costs, y, x);
    blur(context, motion);
    free(one.values);
    free(two.values);
    free(costs.values);
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each halving */
static image find_motion(avk_context *context, image first, image second) {
    image motion = zeros(2, first.height, first.width);
    if (first.height >= 2 * SMALLEST && first.width >= 2 * SMALLEST) {
        const image one = halved(first), two = halved(second),
                    coarse = find_motion(context, one, two);
        /* Errors double with the scale, so motion that this scale can find afresh is dropped. */
        FOR_EACH_VALUE(motion, c, y, x) {
            const float doubled = 2 * *pixel(coarse, c, y / 2, x / 2);
            *pixel(motion, c, y, x) = fabsf(doubled) < RADIUS / 2.f ? 0 : doubled;
        }
        free(one.values);
        free(two.values);
        free(coarse.values);
    }
    for (int pass = 0; pass < 2; pass++) refine(context, first, second, &motion);
    return motion;
}

image middle_frame(avk_context *context, image first, image second) {
    const image motion = find_motion(context, first, second);
    const image one = warped(context, first, motion, -1), two = warped(context, second, motion, 1);
    const image middle = mean_of(one, two);
    free(motion.values);
    free(one.values);
    free(two.values);
    return middle;
}
