/* Planar float images, and the little that the example does to them without avkern. */
#ifndef INTERPOLATE_IMAGE_H
#define INTERPOLATE_IMAGE_H

#include <stddef.h>

typedef struct image {
    int channels, height, width;
    float *values;
} image;

#define FOR_EACH_VALUE(im, c, y, x)                                                                \
    for (int(c) = 0; (c) < (im).channels; (c)++)                                                   \
        for (int(y) = 0; (y) < (im).height; (y)++)                                                 \
            for (int(x) = 0; (x) < (im).width; (x)++)

static inline int clamped(int value, int least, int most) {
    return value < least ? least : value < most ? value : most;
}

/* Coordinates outside the image give its nearest pixel. */
static inline float *pixel(image im, int c, int y, int x) {
    y = clamped(y, 0, im.height - 1);
    x = clamped(x, 0, im.width - 1);
    return im.values + ((size_t)c * im.height + y) * im.width + x;
}

/* Prints the message and exits. */
_Noreturn void fail(const char *format, ...);

/* Each returns a new image, whose values the caller frees. */
image zeros(int channels, int height, int width);
image padded(image im, int margin);
image halved(image im);
image mean_of(image a, image b);

/* Over the colour channels, in decibels. */
double psnr(image im, image truth);

/* png.c. Any PNG is read as RGBA from 0 to 1, and `format` gathers what writing needs to keep. */
enum { HAS_COLOUR = 1, HAS_ALPHA = 2, HAS_16_BITS = 4 };
image read_png(const char *path, int *format);
void write_png(const char *path, image im, int format);

#endif
