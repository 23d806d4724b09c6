#include "image.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("interpolate: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    exit(1);
}

image new_image(int channels, int height, int width) {
    const ptrdiff_t plane = (ptrdiff_t)height * width;
    const image im = {channels, height, width,
                      plane,    width,  malloc(channels * plane * sizeof(float))};
    if (!im.values) fail("out of memory for an image of %d x %d", width, height);
    return im;
}

image zeros(int channels, int height, int width) {
    const image im = new_image(channels, height, width);
    memset(im.values, 0, channels * im.plane_stride * sizeof *im.values);
    return im;
}

image copy_of(image im, int top, int left, int height, int width) {
    const image out = new_image(im.channels, height, width);
    const int begin = clamped(-left, 0, width), end = clamped(im.width - left, begin, width);
    for (int c = 0; c < im.channels; c++)
        for (int y = 0; y < height; y++) {
            const float *from = pixel(im, c, clamped(top + y, 0, im.height - 1), 0);
            float *to = pixel(out, c, y, 0);
            for (int x = 0; x < begin; x++) to[x] = from[0];
            memcpy(to + begin, from + left + begin, (end - begin) * sizeof *to);
            for (int x = end; x < width; x++) to[x] = from[im.width - 1];
        }
    return out;
}

double psnr_of_mean(image one, image two, image truth) {
    double sum = 0;
    truth.channels = COLOURS;
    FOR_EACH_VALUE(truth, c, y, x) {
        const double error =
            (*pixel(one, c, y, x) + *pixel(two, c, y, x)) / 2 - *pixel(truth, c, y, x);
        sum += error * error;
    }
    return -10 * log10(sum / ((double)COLOURS * truth.height * truth.width));
}
