/* output = base + gain resize(input) */
#include "backends/cpu/vector/bilinear.h"

static void do_pixels(const void *desc, pixels p) {
    const avk_resize_add_desc *op = desc;
    const int64_t *shape = op->output.shape;
    const sample s =
        resized_sample(splat((float)p.y), columns_of(p, shape[3]), op->input.shape, shape);
    corners at;
    find_corners(&at, &s, op->input.strides);
    for (int64_t c = 0; c < shape[1]; c += QUAD) {
        vec sums[QUAD], samples[QUAD];
        get_quads(sums, &op->base, c, p);
        sample_quads(samples, &op->input, p.n, c, &s, &at);
        UNROLLED(i, QUAD) sums[i] = vfma(samples[i], splat((float)op->gain), sums[i]);
        put_quads(&op->output, c, quad_size(&op->output, c), p, sums);
    }
}

static void forward(const avk_call *call) {
    enum { ELEMENT_COST = 6 };
    for_each_vector(call, &((const avk_resize_add_desc *)call->desc)->output, ELEMENT_COST,
                    do_pixels);
}

static bool accepts(const avk_call *call) {
    const avk_resize_add_desc *op = call->desc;
    return fits_image(&op->input) && fits_image(&op->output);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, resize_add, forward, AVK_KEEP_SUBNORMALS, .accepts = accepts);
