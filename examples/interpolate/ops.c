#include "ops.h"

#include <stdlib.h>

static void check(avk_status status) {
    if (status != AVK_OK) fail("%s", avk_last_error());
}

static avk_tensor tensor_of(image im) {
    avk_tensor tensor = avk_host_tensor(im.values, AVK_FLOAT32, 4,
                                        (int64_t[]){1, im.channels, im.height, im.width});
    tensor.strides[1] = im.plane_stride;
    tensor.strides[2] = im.row_stride;
    return tensor;
}

/* sepconv takes taps for each pixel. One row of them, with a stride of 0, serves every row. */
static image taps_for(image im, filter f) {
    image taps = new_image(f.count, 1, im.width);
    FOR_EACH_VALUE(taps, tap, y, x) *pixel(taps, tap, y, x) = f.taps[tap];
    taps.height = im.height;
    taps.row_stride = 0;
    return taps;
}

void filter_into(avk_context *context, image output, image im, filter vertical, filter horizontal) {
    const image input = copy_of(im, -(vertical.count / 2), -(horizontal.count / 2),
                                im.height + vertical.count - 1, im.width + horizontal.count - 1);
    const image columns = taps_for(im, vertical), rows = taps_for(im, horizontal);
    const avk_sepconv_desc op = {
        .size = sizeof op,
        .input = tensor_of(input),
        .vertical = tensor_of(columns),
        .horizontal = tensor_of(rows),
        .output = tensor_of(output),
    };
    check(avk_sepconv(context, &op, NULL));
    free(input.values);
    free(columns.values);
    free(rows.values);
}

image warped(avk_context *context, image im, image flow) {
    const image output = new_image(im.channels, im.height, im.width);
    const avk_warp_desc op = {
        .size = sizeof op,
        .input = tensor_of(im),
        .flow = tensor_of(flow),
        .output = tensor_of(output),
        .padding = AVK_PADDING_BORDER,
    };
    check(avk_warp(context, &op, NULL));
    return output;
}

image cost_volume(avk_context *context, image one, image two, int radius) {
    const image output = new_image((2 * radius + 1) * (2 * radius + 1), one.height, one.width);
    const avk_costvol_desc op = {
        .size = sizeof op,
        .one = tensor_of(one),
        .two = tensor_of(two),
        .output = tensor_of(output),
    };
    check(avk_costvol(context, &op, NULL));
    return output;
}

void resize_into(avk_context *context, image output, image im, float gain) {
    float zero = 0;
    avk_tensor base =
        tensor_of((image){output.channels, output.height, output.width, .values = &zero});
    base.strides[3] = 0;
    const avk_resize_add_desc op = {
        .size = sizeof op,
        .base = base,
        .input = tensor_of(im),
        .output = tensor_of(output),
        .gain = gain,
    };
    check(avk_resize_add(context, &op, NULL));
}
