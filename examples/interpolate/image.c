#include "image.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("interpolate: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    exit(1);
}

image zeros(int channels, int height, int width) {
    const image im = {channels, height, width,
                      calloc((size_t)channels * height * width, sizeof(float))};
    if (!im.values) fail("out of memory for an image of %d x %d", width, height);
    return im;
}

image padded(image im, int margin) {
    const image out = zeros(im.channels, im.height + 2 * margin, im.width + 2 * margin);
    FOR_EACH_VALUE(out, c, y, x) *pixel(out, c, y, x) = *pixel(im, c, y - margin, x - margin);
    return out;
}

/* Smooths as it goes: a fine pattern that aliased would seem to move. */
image halved(image im) {
    static const float taps[] = {1 / 32.f, 5 / 32.f, 10 / 32.f, 10 / 32.f, 5 / 32.f, 1 / 32.f};
    const image out = zeros(im.channels, (im.height + 1) / 2, (im.width + 1) / 2);
    FOR_EACH_VALUE(out, c, y, x)
        for (int i = 0; i < 6; i++)
            for (int j = 0; j < 6; j++)
                *pixel(out, c, y, x) +=
                    taps[i] * taps[j] * *pixel(im, c, 2 * y + i - 2, 2 * x + j - 2);
    return out;
}

image mean_of(image a, image b) {
    const image out = zeros(a.channels, a.height, a.width);
    FOR_EACH_VALUE(out, c, y, x)
        *pixel(out, c, y, x) = (*pixel(a, c, y, x) + *pixel(b, c, y, x)) / 2;
    return out;
}

double psnr(image im, image truth) {
    double sum = 0;
    im.channels = 3;
    FOR_EACH_VALUE(im, c, y, x) sum += pow(*pixel(im, c, y, x) - *pixel(truth, c, y, x), 2);
    return -10 * log10(sum / (3.0 * im.height * im.width));
}
