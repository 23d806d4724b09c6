/* Writes the frame halfway between two PNG frames. motion.c has the method. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "motion.h"
#include "png_file.h"

#define USAGE                                                                                      \
    "usage: interpolate [FIRST.png SECOND.png] [--truth MIDDLE.png] [--output FILE.png]\n"         \
    "Writes the middle frame, by default to middle.png. With no frames it makes a scene of its "   \
    "own."

/* A patterned disc that crosses a panning background, at a time from 0 to 1. */
static image scene_at(float time) {
    const image im = new_image(FRAME_CHANNELS, 270, 480);
    FOR_EACH_VALUE(im, c, y, x) {
        const float disc_x = (float)x - 230 - 12 * time, disc_y = (float)y - 140 + 6 * time;
        const float cover = fminf(fmaxf(70 - hypotf(disc_x, disc_y), 0), 1), hue = 2.1f * (float)c;
        const float u = (float)x + 5 * time, v = (float)y + 2 * time;
        const float back = sinf(u / 7 + 3 * sinf(v / 23) + hue) * cosf(v / 9 + 2 * sinf(u / 31));
        const float disc = sinf(hypotf(disc_x, disc_y) / 5 + hue) * cosf(disc_x / 11 + disc_y / 17);
        *pixel(im, c, y, x) =
            c == ALPHA ? 1 : 0.5f + 0.3f * (1 - cover) * back + 0.5f * cover * disc;
    }
    return im;
}

static png_frame read_like(const char *path, const png_frame *first, const char *first_path) {
    const png_frame frame = read_png(path);
    const image a = first->picture, b = frame.picture;
    if (a.width != b.width || a.height != b.height)
        fail("the frames differ in size: %s is %d x %d, but %s is %d x %d", first_path, a.width,
             a.height, path, b.width, b.height);
    if (first->orientation != frame.orientation)
        fail("the frames differ in their Exif orientation: %s has %d, but %s has %d", first_path,
             first->orientation, path, frame.orientation);
    return frame;
}

static png_frame scene_frame(float time) {
    return (png_frame){.picture = scene_at(time), .format = HAS_COLOUR};
}

int main(int argc, char **argv) {
    const char *paths[2], *truth_path = NULL, *output = "middle.png";
    int count = 0;
    for (int i = 1; i < argc; i++)
        if (!strcmp(argv[i], "--help"))
            return puts(USAGE) < 0;
        else if (!strcmp(argv[i], "--truth") && i + 1 < argc)
            truth_path = argv[++i];
        else if (!strcmp(argv[i], "--output") && i + 1 < argc)
            output = argv[++i];
        else if (argv[i][0] != '-' && count < 2)
            paths[count++] = argv[i];
        else
            fail("unexpected argument %s\n" USAGE, argv[i]);
    if (count == 1 || (count == 0 && truth_path)) fail("two frames are needed\n" USAGE);

    png_frame first = count ? read_png(paths[0]) : scene_frame(0);
    png_frame second = count ? read_like(paths[1], &first, paths[0]) : scene_frame(1);
    png_frame truth = count ? (png_frame){0} : scene_frame(0.5f);
    if (truth_path) truth = read_like(truth_path, &first, paths[0]);

    avk_context *context;
    avk_device_info device = {.size = sizeof device};
    if (avk_open(NULL, &context) != AVK_OK || avk_context_device(context, &device) != AVK_OK)
        fail("%s", avk_last_error());
    const image middle = middle_frame(context, first.picture, second.picture);
    avk_close(context);

    /* A grey file's profile is not valid in a colour file. */
    const int format = first.format | second.format;
    write_png(output, middle, format, (first.format ^ format) & HAS_COLOUR ? &second : &first);
    printf("wrote %s, %d x %d, with %s (%s)\n", output, middle.width, middle.height, device.name,
           device.description);
    if (truth.picture.values)
        printf("PSNR against the true middle frame: %.2f dB; plain blending: %.2f dB\n",
               psnr_of_mean(middle, middle, truth.picture),
               psnr_of_mean(first.picture, second.picture, truth.picture));
    free_frame(&first);
    free_frame(&second);
    free_frame(&truth);
    free(middle.values);
    return 0;
}
