/* Reading and writing PNG files. */
#include <errno.h>
#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "image.h"

static void on_error(png_structp png, const char *message) {
    fail("%s: %s", (const char *)png_get_error_ptr(png), message);
}

static void on_warning(png_structp png, const char *message) {
    (void)png, (void)message;
}

static FILE *open_file(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (!file) fail("%s: %s", path, strerror(errno));
    return file;
}

image read_png(const char *path, int *format) {
    FILE *file = open_file(path, "rb");
    png_byte signature[8];
    if (fread(signature, sizeof signature, 1, file) != 1 ||
        png_sig_cmp(signature, 0, sizeof signature))
        fail("%s is not a PNG file", path);
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, (void *)path, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    if (!info) fail("out of memory");
    png_init_io(png, file);
    png_set_sig_bytes(png, sizeof signature);
    png_read_png(png, info, PNG_TRANSFORM_EXPAND, NULL); /* to 8 or 16 bits, with no palette */

    const int stored = png_get_channels(png, info), bytes = png_get_bit_depth(png, info) / 8;
    const int colours = stored >= 3 ? 3 : 1;
    *format |= (colours == 3 ? HAS_COLOUR : 0) | (stored > colours ? HAS_ALPHA : 0) |
               (bytes == 2 ? HAS_16_BITS : 0);
    const image im =
        zeros(4, (int)png_get_image_height(png, info), (int)png_get_image_width(png, info));
    png_bytepp rows = png_get_rows(png, info);
    FOR_EACH_VALUE(im, c, y, x) {
        const int source = c == 3 ? colours : c % colours;
        const png_byte *sample = rows[y] + ((size_t)x * stored + source) * bytes;
        *pixel(im, c, y, x) =
            source == stored ? 1 : (float)(sample[0] * 256 + sample[bytes - 1]) / 65535;
    }
    png_destroy_read_struct(&png, &info, NULL);
    fclose(file);
    return im;
}

void write_png(const char *path, image im, int format) {
    const int colours = format & HAS_COLOUR ? 3 : 1,
              stored = colours + (format & HAS_ALPHA ? 1 : 0);
    const int bytes = format & HAS_16_BITS ? 2 : 1;
    FILE *file = open_file(path, "wb");
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, (void *)path, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_byte *row = malloc((size_t)im.width * stored * bytes);
    if (!info || !row) fail("out of memory");
    png_init_io(png, file);
    png_set_IHDR(png, info, im.width, im.height, 8 * bytes,
                 (colours == 3 ? PNG_COLOR_MASK_COLOR : 0) |
                     (stored > colours ? PNG_COLOR_MASK_ALPHA : 0),
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    for (int y = 0; y < im.height; y++) {
        png_byte *to = row;
        for (int i = 0; i < im.width * stored; i++) {
            const float value = *pixel(im, i % stored < colours ? i % stored : 3, y, i / stored);
            const long level = lrintf(fminf(fmaxf(value, 0), 1) * (bytes == 2 ? 65535 : 255));
            if (bytes == 2) *to++ = (png_byte)(level >> 8);
            *to++ = (png_byte)level;
        }
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    free(row);
    if (fclose(file)) fail("%s: %s", path, strerror(errno));
}
