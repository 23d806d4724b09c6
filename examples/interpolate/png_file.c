#include "png_file.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* libpng passes these through as they are, whether or not it knows them. */
static const png_byte KEPT[] = "iCCP\0sRGB\0gAMA\0cHRM\0cICP\0mDCV\0cLLI\0eXIf\0pHYs";

static void keep_chunks(png_structp png) {
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS, KEPT, sizeof KEPT / sizeof "iCCP");
}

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

/* A number in an Exif chunk, whose first letter gives the byte order; 0 beyond its end. */
static uint32_t exif_number(const png_unknown_chunk *exif, uint64_t at, int bytes) {
    uint32_t value = 0;
    for (int i = 0; i < bytes && at + bytes <= exif->size; i++)
        value = value << 8 | exif->data[at + (exif->data[0] == 'M' ? i : bytes - 1 - i)];
    return value;
}

static int orientation_of(png_structp png, png_infop info) {
    enum { ORIENTATION_TAG = 0x112, ENTRY_BYTES = 12 };
    png_unknown_chunkp chunks;
    for (int i = png_get_unknown_chunks(png, info, &chunks) - 1; i >= 0; i--) {
        if (strcmp((const char *)chunks[i].name, "eXIf") != 0) continue;
        const uint64_t table = exif_number(&chunks[i], 4, 4);
        for (uint64_t entry = 0; entry < exif_number(&chunks[i], table, 2); entry++) {
            const uint64_t at = table + 2 + entry * ENTRY_BYTES;
            if (exif_number(&chunks[i], at, 2) != ORIENTATION_TAG) continue;
            const int value = (int)exif_number(&chunks[i], at + 8, 2);
            return value >= 1 && value <= 8 ? value : 1;
        }
    }
    return 1;
}

static int format_of(png_structp png, png_infop info) {
    const int type = png_get_color_type(png, info);
    const bool has_alpha = type & PNG_COLOR_MASK_ALPHA || png_get_valid(png, info, PNG_INFO_tRNS);
    return (type & PNG_COLOR_MASK_COLOR ? HAS_COLOUR : 0) | (has_alpha ? HAS_ALPHA : 0) |
           (png_get_bit_depth(png, info) == 16 ? HAS_16_BITS : 0);
}

/* libpng turns every kind into RGBA of 16 bits. */
static image read_pixels(png_structp png, png_infop info) {
    png_set_expand_16(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, UINT16_MAX, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    const image im = new_image(FRAME_CHANNELS, (int)png_get_image_height(png, info),
                               (int)png_get_image_width(png, info));
    const size_t row_bytes = png_get_rowbytes(png, info);
    png_byte *rows = calloc(im.height, row_bytes);
    if (!rows) fail("out of memory for an image of %d x %d", im.width, im.height);
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < im.height; y++) png_read_row(png, rows + y * row_bytes, NULL);
    FOR_EACH_PIXEL(im, y, x) {
        const png_byte *samples = rows + y * row_bytes + (size_t)x * FRAME_CHANNELS * 2;
        float levels[FRAME_CHANNELS];
        for (int c = 0; c < FRAME_CHANNELS; c++, samples += 2)
            levels[c] = (float)png_get_uint_16(samples) / UINT16_MAX;
        for (int c = 0; c < COLOURS; c++) *pixel(im, c, y, x) = levels[c] * levels[ALPHA];
        *pixel(im, ALPHA, y, x) = levels[ALPHA];
    }
    free(rows);
    return im;
}

png_frame read_png(const char *path) {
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
    keep_chunks(png);
    png_read_info(png, info);
    const int format = format_of(png, info);
    const image picture = read_pixels(png, info);
    png_read_end(png, info); /* Exif may follow the pixels */
    fclose(file);
    return (png_frame){picture, format, orientation_of(png, info), png, info};
}

void free_frame(png_frame *frame) {
    png_destroy_read_struct(&frame->png, &frame->info, NULL);
    free(frame->picture.values);
}

static void copy_chunks(png_structp png, png_infop info, const png_frame *from) {
    png_unknown_chunkp chunks = NULL;
    const int count = png_get_unknown_chunks(from->png, from->info, &chunks);
    keep_chunks(png);
    png_set_unknown_chunks(png, info, chunks, count);
    for (int i = 0; i < count; i++) png_set_unknown_chunk_location(png, info, i, PNG_HAVE_IHDR);
}

static void pack_row(png_byte *to, image im, int y, int format) {
    const int colours = format & HAS_COLOUR ? COLOURS : 1;
    const int stored = colours + (format & HAS_ALPHA ? 1 : 0);
    const float most = format & HAS_16_BITS ? UINT16_MAX : UINT8_MAX;
    for (int x = 0; x < im.width; x++) {
        const float alpha = format & HAS_ALPHA ? *pixel(im, ALPHA, y, x) : 1;
        const bool is_seen = alpha * most >= 0.5f;
        for (int c = 0; c < stored; c++) {
            const float value = c == colours ? alpha : is_seen ? *pixel(im, c, y, x) / alpha : 0;
            const long level = lrintf(most * (value < 0 ? 0 : value < 1 ? value : 1));
            if (format & HAS_16_BITS) *to++ = (png_byte)(level >> 8);
            *to++ = (png_byte)level;
        }
    }
}

void write_png(const char *path, image picture, int format, const png_frame *like) {
    enum { COMPRESSION = 3 }; /* zlib's usual 6 would take as long as the interpolation */
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, (void *)path, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_byte *row = malloc((size_t)picture.width * FRAME_CHANNELS * 2);
    if (!info || !row) fail("out of memory");
    png_set_IHDR(png, info, picture.width, picture.height, format & HAS_16_BITS ? 16 : 8,
                 (format & HAS_COLOUR ? PNG_COLOR_MASK_COLOR : 0) |
                     (format & HAS_ALPHA ? PNG_COLOR_MASK_ALPHA : 0),
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_set_compression_level(png, COMPRESSION);
    copy_chunks(png, info, like);
    FILE *file = open_file(path, "wb");
    png_init_io(png, file);
    png_write_info(png, info);
    for (int y = 0; y < picture.height; y++) {
        pack_row(row, picture, y, format);
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    free(row);
    if (fclose(file)) fail("%s: %s", path, strerror(errno));
}
