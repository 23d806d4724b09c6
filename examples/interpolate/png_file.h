/* Reading and writing PNG files. */
#ifndef INTERPOLATE_PNG_FILE_H
#define INTERPOLATE_PNG_FILE_H

#include <png.h>

#include "image.h"

enum { HAS_COLOUR = 1, HAS_ALPHA = 2, HAS_16_BITS = 4 };

typedef struct png_frame {
    image picture;
    int format;      /* what a file needs to hold it without loss */
    int orientation; /* as Exif numbers them; 1 is upright */
    /* These hold the chunks that say how to show it. */
    png_structp png;
    png_infop info;
} png_frame;

/* Reads any kind of PNG. */
png_frame read_png(const char *path);
void free_frame(png_frame *frame);

/* The file gets the colour profile, the orientation and the pixel size of `like`. */
void write_png(const char *path, image picture, int format, const png_frame *like);

#endif
