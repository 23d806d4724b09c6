/* Writes the frame halfway between two PNG frames. motion.c has the method. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "motion.h"

#define USAGE                                                                                      \
    "usage: interpolate [FIRST.png SECOND.png] [--truth MIDDLE.png] [--output FILE.png]\n"         \
    "Writes the middle frame, by default to middle.png. With no frames it makes a scene of its "   \
    "own."

/* A patterned disc that crosses a panning background, at a time from 0 to 1. */
static image scene_at(float time) {
    const image im = zeros(4, 270, 480);
    FOR_EACH_VALUE(im, c, y, x) {
        const float disc_x = (float)x - 230 - 12 * time, disc_y = (float)y - 140 + 6 * time;
        const float cover = fminf(fmaxf(70 - hypotf(disc_x, disc_y), 0), 1), hue = 2.1f * (float)c;
        const float u = (float)x + 5 * time, v = (float)y + 2 * time;
        const float back = sinf(u / 7 + 3 * sinf(v / 23) + hue) * cosf(v / 9 + 2 * sinf(u / 31));
        const float disc = sinf(hypotf(disc_x, disc_y) / 5 + hue) * cosf(disc_x / 11 + disc_y / 17);
        *pixel(im, c, y, x) = c == 3 ? 1 : 0.5f + 0.3f * (1 - cover) * back + 0.5f * cover * disc;
    }
    return im;
}

static image read_like(const char *path, int *format, image first, const char *first_path) {
    const image im = read_png(path, format);
    if (im.width != first.width || im.height != first.height)
        fail("the frames differ in size: %s is %d x %d, but %s is %d x %d", first_path, first.width,
             first.height, path, im.width, im.height);
    return im;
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

    int format = count ? 0 : HAS_COLOUR, truth_format = 0;
    const image first = count ? read_png(paths[0], &format) : scene_at(0);
    const image second = count ? read_like(paths[1], &format, first, paths[0]) : scene_at(1);
    image truth = count ? (image){0} : scene_at(0.5f);
    if (truth_path) truth = read_like(truth_path, &truth_format, first, paths[0]);

    avk_context *context;
    avk_device_info device = {.size = sizeof device};
    if (avk_open(NULL, &context) != AVK_OK || avk_context_device(context, &device) != AVK_OK)
        fail("%s", avk_last_error());
    const image middle = middle_frame(context, first, second), blend = mean_of(first, second);
    avk_close(context);

    write_png(output, middle, format);
    printf("wrote %s, %d x %d, with %s (%s)\n", output, middle.width, middle.height, device.name,
           device.description);
    if (truth.values)
        printf("PSNR against the true middle frame: %.2f dB; plain blending: %.2f dB\n",
               psnr(middle, truth), psnr(blend, truth));
    const image all[] = {first, second, truth, middle, blend};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) free(all[i].values);
    return 0;
}
