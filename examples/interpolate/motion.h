#ifndef INTERPOLATE_MOTION_H
#define INTERPOLATE_MOTION_H

#include <avkern/avkern.h>

#include "image.h"

/* The frame halfway between two of the same size. */
image middle_frame(avk_context *context, image first, image second);

#endif
