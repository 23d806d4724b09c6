/* Planar float images, and the little that the example does to them without avkern. */
#ifndef INTERPOLATE_IMAGE_H
#define INTERPOLATE_IMAGE_H

#include <stddef.h>

/* A frame has four channels from 0 to 1: red, green and blue, each multiplied by alpha, and alpha.
 * So the colour of a transparent pixel, which nobody sees, cannot leak into its neighbours. */
typedef struct image {
    int channels, height, width;
    ptrdiff_t plane_stride, row_stride;
    float *values;
} image;

enum { COLOURS = 3, ALPHA = 3, FRAME_CHANNELS = 4 };

#define FOR_EACH_PIXEL(im, y, x)                                                                   \
    for (int(y) = 0; (y) < (im).height; (y)++)                                                     \
        for (int(x) = 0; (x) < (im).width; (x)++)

#define FOR_EACH_VALUE(im, c, y, x)                                                                \
    for (int(c) = 0; (c) < (im).channels; (c)++) FOR_EACH_PIXEL(im, y, x)

static inline int clamped(int value, int least, int most) {
    return value < least ? least : value < most ? value : most;
}

static inline float *pixel(image im, int c, int y, int x) {
    return im.values + c * im.plane_stride + y * im.row_stride + x;
}

/* A rectangle that shares the image's values. */
static inline image part_of(image im, int top, int left, int height, int width) {
    im.values = pixel(im, 0, top, left);
    im.height = height;
    im.width = width;
    return im;
}

static inline image channel_of(image im, int c) {
    im.values = pixel(im, c, 0, 0);
    im.channels = 1;
    return im;
}

/* Prints the message and exits. */
_Noreturn void fail(const char *format, ...);

/* Each returns a new image, whose values the caller frees. */
image new_image(int channels, int height, int width); /* with no values set */
image zeros(int channels, int height, int width);
/* The rectangle may reach outside the image, where it gets the nearest pixel. */
image copy_of(image im, int top, int left, int height, int width);

/* Of the mean of two frames, over the colour channels, in decibels. */
double psnr_of_mean(image one, image two, image truth);

#endif
