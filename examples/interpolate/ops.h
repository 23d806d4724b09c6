/* avkern's ops on images. The tensors are host memory: avkern stages them on a GPU. */
#ifndef INTERPOLATE_OPS_H
#define INTERPOLATE_OPS_H

#include <avkern/avkern.h>

#include "image.h"

/* An odd number of weights, centred on the pixel. */
typedef struct filter {
    int count;
    const float *taps;
} filter;

#define FILTER(taps) ((filter){sizeof(taps) / sizeof *(taps), taps})

/* Each returns a new image, whose values the caller frees. */
/* Bilinear samples, at each pixel plus its flow (x, y). */
image warped(avk_context *context, image im, image flow);
/* Of each pixel of `one` against those of `two` within `radius`, a plane for each offset. */
image cost_volume(avk_context *context, image one, image two, int radius);

/* The output may be the image. */
void filter_into(avk_context *context, image output, image im, filter vertical, filter horizontal);

/* Writes `gain` times the image, resized to fit. Halving takes the mean of each 2 x 2 pixels. */
void resize_into(avk_context *context, image output, image im, float gain);

#endif
