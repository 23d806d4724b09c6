// Writes one image into channels [first, end) of the output, with zeros after its own. It is warped
// or resized to the field's height and width, and resized again. An item takes a pixel, and four
// channels at a time.

#define PIECE                                                                                      \
    TENSOR(image), TENSOR(flow), TENSOR(out), long first, long end, int height, int width,         \
        float gain
#define PASS_PIECE PASS(image), PASS(flow), PASS(out), first, end, height, width, gain

// Adds channels from c on, at pixel (y, x) of the field. Those past the last repeat it.
INLINE void add_samples(int dtype, PIECE, long n, item_offset c, int y, int x, float weight,
                        float *sums) {
    const item_offset last = image.shape[1] - 1;
    if (!PRESENT(flow) && image.shape[2] == height && image.shape[3] == width) {
        FOR_UNROLLED(int i = 0; i < 4; i++)
            sums[i] += weight * GET_AS(dtype, image, n, min(c + i, last), y, x);
        return;
    }
    const sample s = PRESENT(flow) ? warped_sample(PASS(flow), n, 0, y, x, /*clamps=*/true)
                                   : resized_sample(image, height, width, y, x);
    FOR_UNROLLED(int i = 0; i < 4; i++)
        sums[i] += weight * sample_as(dtype, PASS(image), n, min(c + i, last), s);
}

INLINE void write_pixel(int dtype, PIECE, position p) {
    const layout field = {.shape = {0, 0, height, width}};
    const bool is_resized = height != out.shape[2] || width != out.shape[3];
    const sample outer = is_resized ? resized_sample(field, out.shape[2], out.shape[3], p.y, p.x)
                                    : exact_sample(p.y, p.x);
    const item_offset channels = image.shape[1], written = end - first;
    FOR_ROLLED(item_offset c = 0; c < written; c += 4) {
        float sums[4] = {0, 0, 0, 0};
        FOR_ROLLED(int k = 0; k < (c >= channels ? 0 : is_resized ? 4 : 1); k++)
            add_samples(dtype, PASS_PIECE, p.n, c, CORNER_Y(outer, k), CORNER_X(outer, k),
                        gain * SHARE(outer, k), sums);
        FOR_UNROLLED(int i = 0; i < 4; i++)
            if (c + i < written)
                SET(out, p.n, first + c + i, p.y, p.x, c + i < channels ? sums[i] : 0);
    }
}

__kernel void piece(PIECE) {
    FOR_EACH_PIXEL(p, out, 1) {
        if (PARAMETER_TYPE(image) == AVK_FLOAT32)
            write_pixel(AVK_FLOAT32, PASS_PIECE, p);
        else
            write_pixel(DTYPE, PASS_PIECE, p);
    }
}
