#include <float.h>
#include <inttypes.h>

#include "core/op.h"

#define DESC avk_warp_concat_desc

static avk_status check(const void *desc) {
    const DESC *op = desc;
    const int64_t *first = op->images[0].shape;
    int64_t channels = 0;
    for (int i = 0; i < AVK_WARP_CONCAT_IMAGES; i++) {
        const avk_tensor *image = &op->images[i];
        if (avk_present(image)) channels += image->shape[1];
        if (!avk_present(&op->flows[i])) continue;
        if (!avk_present(image))
            return avk_fail(AVK_ERROR_ARGUMENT, "flow%d is given, but image%d is absent", i, i);
        if (image->shape[2] != first[2] || image->shape[3] != first[3])
            return avk_fail(AVK_ERROR_SHAPE,
                            "image%d has shape %s and a flow, expected the size of "
                            "image0, %" PRId64 " x %" PRId64,
                            i, avk_format_shape(image).text, first[2], first[3]);
    }
    if (op->output.shape[1] < channels)
        return avk_fail(AVK_ERROR_SHAPE,
                        "output has %" PRId64 " channels, expected at least the images' %" PRId64,
                        op->output.shape[1], channels);
    return AVK_OK;
}

static double instructions(const void *desc) {
    enum { CORNERS = 4 };
    return CORNERS * (double)avk_element_count(&((const DESC *)desc)->output);
}

#define FLOW(i)                                                                                    \
    {.name = "flow" #i,                                                                            \
     .offset = offsetof(DESC, flows[i]),                                                           \
     .shape = "N 2 Y X",                                                                           \
     .is_optional = 1,                                                                             \
     .type_rule = AVK_TYPE_PARAMETER}
#define IMAGE(i, sizes)                                                                            \
    {.name = "image" #i,                                                                           \
     .offset = offsetof(DESC, images[i]),                                                          \
     .shape = (sizes),                                                                             \
     .is_optional = (i) > 0,                                                                       \
     .type_rule = (i) > 0 ? AVK_TYPE_PARAMETER : AVK_TYPE_DATA},                                   \
        FLOW(i)
#define GAIN(i)                                                                                    \
    {.name = "gain" #i, .offset = offsetof(DESC, gains[i]), .min = -FLT_MAX, .max = FLT_MAX}

AVK_DEFINE_OP(warp_concat) = {
    AVK_HEAD(warp_concat, gains),
    .operands = {IMAGE(0, "N K Y X"), IMAGE(1, "N a b c"), IMAGE(2, "N d e f"), IMAGE(3, "N g h i"),
                 IMAGE(4, "N j k l"), IMAGE(5, "N m n o"), IMAGE(6, "N p q r"), IMAGE(7, "N s t u"),
                 AVK_OUTPUT(output, "N C H W")},
    .scalars = {GAIN(0), GAIN(1), GAIN(2), GAIN(3), GAIN(4), GAIN(5), GAIN(6), GAIN(7)},
    .choices = {AVK_CHOICE(channels, 1, INT32_MAX, 'C'), AVK_CHOICE(height, 1, AVK_MAX_SIDE, 'H'),
                AVK_CHOICE(width, 1, AVK_MAX_SIDE, 'W')},
    .check = check,
    .instructions = instructions,
};
