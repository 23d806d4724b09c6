/* Frame interpolation from warp, costvol, sepconv and resize_add, with no trained weights.
 *
 * `motion` holds, for each cell of 2 x 2 pixels of the middle frame, how far it moves (x, y) by the
 * second frame. From a coarse scale to the full one, both frames are warped to the middle along it,
 * and their cost volume shows what is left to correct. */
#include "motion.h"

#include <math.h>
#include <stdlib.h>

#include "ops.h"

enum {
    RADIUS = 2, /* of the search, in pixels */
    SIDE = 2 * RADIUS + 1,
    PASSES = 2,    /* at each scale */
    SMALLEST = 24, /* no scale has a shorter side */
    BAND = 32      /* rows of cells whose pixels' costs are in memory at once */
};

/* The cost of a correction of one pixel: where nothing stands out, the motion stays. */
#define INERTIA 2e-3f

static const float BINOMIAL[] = {1 / 16.f, 4 / 16.f, 6 / 16.f, 4 / 16.f, 1 / 16.f};
/* The second difference, less a quarter of the fourth, which keeps the finest detail too. */
static const float CURVATURE[] = {-0.25f, 2, -3.5f, 2, -0.25f};
static const float UNCHANGED[] = {1};

static int cells(int pixels) {
    return (pixels + 1) / 2;
}

/* In place, and a plane at a time, which needs little memory. */
static void blur(avk_context *context, image im) {
    for (int c = 0; c < im.channels; c++)
        filter_into(context, channel_of(im, c), channel_of(im, c), FILTER(BINOMIAL),
                    FILTER(BINOMIAL));
}

/* Smooths as it goes: a fine pattern that aliased would seem to move. */
static image halved(avk_context *context, image im) {
    const image out = new_image(im.channels, cells(im.height), cells(im.width));
    for (int c = 0; c < im.channels; c++) {
        const image even = copy_of(channel_of(im, c), 0, 0, 2 * out.height, 2 * out.width);
        filter_into(context, even, even, FILTER(BINOMIAL), FILTER(BINOMIAL));
        resize_into(context, channel_of(out, c), even, 1);
        free(even.values);
    }
    return out;
}

/* `gain` times the motion, for each of the height x width pixels in its cells. */
static image doubled(avk_context *context, image motion, float gain, int height, int width) {
    const image out = new_image(2, 2 * motion.height, 2 * motion.width);
    resize_into(context, out, motion, gain);
    return part_of(out, 0, 0, height, width);
}

static image moved(avk_context *context, image frame, image motion, float direction) {
    const image flow = doubled(context, motion, direction, frame.height, frame.width);
    const image out = warped(context, frame, flow);
    free(flow.values);
    return out;
}

/* Each cell's mean cost for each offset. costvol compares with 0 outside an image, so each band
 * gets a margin. */
static image cell_costs(avk_context *context, image one, image two) {
    const image costs = new_image(SIDE * SIDE, cells(one.height), cells(one.width));
    for (int top = 0; top < costs.height; top += BAND) {
        const image band =
            part_of(costs, top, 0, clamped(costs.height - top, 0, BAND), costs.width);
        const int height = 2 * (band.height + RADIUS), width = 2 * (band.width + RADIUS);
        const image a = copy_of(one, 2 * top - RADIUS, -RADIUS, height, width);
        const image b = copy_of(two, 2 * top - RADIUS, -RADIUS, height, width);
        const image volume = cost_volume(context, a, b, RADIUS);
        resize_into(context, band, part_of(volume, RADIUS, RADIUS, 2 * band.height, 2 * band.width),
                    1);
        free(a.values);
        free(b.values);
        free(volume.values);
    }
    return costs;
}

/* Where the least of three neighbouring L1 costs lies between them: they form a V. */
static float fraction(float before, float at, float after) {
    const float slope = fmaxf(before, after) - at;
    return slope > 0 ? fminf(fmaxf((before - after) / (2 * slope), -0.5f), 0.5f) : 0;
}

static void correct_cell(image motion, image costs, int y, int x) {
    float cost[SIDE * SIDE];
    int best = 0;
    for (int plane = 0; plane < SIDE * SIDE; plane++) {
        const int dx = plane % SIDE - RADIUS, dy = plane / SIDE - RADIUS;
        cost[plane] = *pixel(costs, plane, y, x) + INERTIA * (float)(dx * dx + dy * dy);
        if (cost[plane] < cost[best]) best = plane;
    }
    for (int axis = 0; axis < 2; axis++) {
        const int step = axis ? SIDE : 1, whole = best / step % SIDE - RADIUS;
        const float part =
            abs(whole) < RADIUS ? fraction(cost[best - step], cost[best], cost[best + step]) : 0;
        *pixel(motion, axis, y, x) += ((float)whole + part) / 2; /* each frame moves half the way */
    }
}

static void refine(avk_context *context, image first, image second, image motion) {
    const image one = moved(context, first, motion, -1), two = moved(context, second, motion, 1);
    const image costs = cell_costs(context, one, two);
    free(one.values);
    free(two.values);
    blur(context, costs);
    FOR_EACH_PIXEL(costs, y, x) correct_cell(motion, costs, y, x);
    free(costs.values);
    blur(context, motion);
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each halving */
static image find_motion(avk_context *context, image first, image second) {
    image motion;
    if (first.height >= 2 * SMALLEST && first.width >= 2 * SMALLEST) {
        const image one = halved(context, first), two = halved(context, second);
        const image coarse = find_motion(context, one, two);
        motion = doubled(context, coarse, 2, one.height, one.width);
        /* Errors double with the scale, so motion that this scale can find afresh is dropped. */
        FOR_EACH_VALUE(motion, c, y, x)
            if (fabsf(*pixel(motion, c, y, x)) < RADIUS / 2.f) *pixel(motion, c, y, x) = 0;
        free(one.values);
        free(two.values);
        free(coarse.values);
    } else {
        motion = zeros(2, cells(first.height), cells(first.width));
    }
    for (int pass = 0; pass < PASSES; pass++) refine(context, first, second, motion);
    return motion;
}

/* Adds half of one warped channel. A bilinear sample at t between two pixels is blurred by
 * t (1 - t) / 2 times the curvature along that axis; without that, it is as sharp as a cubic one.
 */
static void add_half(avk_context *context, image sum, image channel, image flow) {
    const image bilinear = warped(context, channel, flow);
    FOR_EACH_PIXEL(sum, y, x) * pixel(sum, 0, y, x) += *pixel(bilinear, 0, y, x) / 2;
    free(bilinear.values);
    for (int axis = 0; axis < 2; axis++) {
        const filter along = FILTER(CURVATURE), across = FILTER(UNCHANGED);
        const image curvature = new_image(1, channel.height, channel.width);
        filter_into(context, curvature, channel, axis ? along : across, axis ? across : along);
        const image sampled = warped(context, curvature, flow);
        FOR_EACH_PIXEL(sum, y, x) {
            const float offset = fabsf(*pixel(flow, axis, y, x)), t = offset - (float)(int)offset;
            *pixel(sum, 0, y, x) -= t * (1 - t) / 4 * *pixel(sampled, 0, y, x);
        }
        free(curvature.values);
        free(sampled.values);
    }
}

image middle_frame(avk_context *context, image first, image second) {
    const image motion = find_motion(context, first, second);
    const image middle = zeros(first.channels, first.height, first.width);
    for (int side = 0; side < 2; side++) {
        const image flow = doubled(context, motion, side ? 1 : -1, first.height, first.width);
        for (int c = 0; c < middle.channels; c++)
            add_half(context, channel_of(middle, c), channel_of(side ? second : first, c), flow);
        free(flow.values);
    }
    free(motion.values);
    return middle;
}
