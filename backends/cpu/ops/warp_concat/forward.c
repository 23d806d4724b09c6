/* Warps, joins and resizes images. For each quad of an image's channels, a vector of the output's
 * pixels samples the one or four pixels of the field that it covers. */
#include "backends/cpu/vector/bilinear.h"

/* Adds a quad of channels at these pixels of the field. */
static void add_quads(vec *sums, const avk_warp_concat_desc *op, int piece, int64_t n, int64_t c,
                      vec y, vec x, vec weight) {
    const avk_tensor *image = &op->images[piece], *flow = &op->flows[piece];
    sample s;
    if (avk_present(flow)) {
        const lanes offsets = {.ints = offsets_of(flow->strides, y, x)};
        s = warped_sample(y, x, gather(row_of(flow, n, 0, 0), &offsets),
                          gather(row_of(flow, n, 1, 0), &offsets), flow->shape, /*clamps=*/true);
    } else {
        s = resized_sample(y, x, image->shape, op->images[0].shape);
    }
    corners at;
    find_corners(&at, &s, image->strides);
    vec samples[QUAD];
    sample_quads(samples, image, n, c, &s, &at);
    UNROLLED(i, QUAD) sums[i] = vfma(samples[i], weight, sums[i]);
}

static void do_pixels(const void *desc, pixels p) {
    const avk_warp_concat_desc *op = desc;
    const int64_t *field = op->images[0].shape, *shape = op->output.shape;
    const sample outer = resized_sample(splat((float)p.y), columns_of(p, shape[3]), field, shape);
    const int count = field[2] == shape[2] && field[3] == shape[3] ? 1 : CORNERS;
    int64_t filled = 0;
    for (int piece = 0; piece < AVK_WARP_CONCAT_IMAGES; piece++) {
        const avk_tensor *image = &op->images[piece];
        if (!avk_present(image)) continue;
        for (int64_t c = 0; c < image->shape[1]; c += QUAD) {
            vec sums[QUAD] = {0};
            for (int k = 0; k < count; k++)
                add_quads(sums, op, piece, p.n, c, outer.down.at[k / 2], outer.across.at[k % 2],
                          share_of(&outer, k) * (float)op->gains[piece]);
            put_quads(&op->output, filled + c, quad_size(image, c), p, sums);
        }
        filled += image->shape[1];
    }
    for (; filled < shape[1]; filled++) put_pixels(&op->output, filled, p, splat(0));
}

static void forward(const avk_call *call) {
    enum { ELEMENT_COST = 12 };
    for_each_vector(call, &((const avk_warp_concat_desc *)call->desc)->output, ELEMENT_COST,
                    do_pixels);
}

static bool accepts(const avk_call *call) {
    const avk_warp_concat_desc *op = call->desc;
    bool fits = fits_image(&op->output);
    for (int i = 0; i < AVK_WARP_CONCAT_IMAGES; i++)
        fits = fits && fits_image(&op->images[i]) && fits_image(&op->flows[i]);
    return fits;
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, warp_concat, forward, AVK_KEEP_SUBNORMALS, .accepts = accepts);
