// Writes one image into channels [first, end) of the output, with zeros after its own. It is warped
// or resized to the field's height and width, and resized again. An item takes a pixel.

__kernel void piece(TENSOR(image), TENSOR(flow), TENSOR(out), long first, long end, int height,
                    int width, float gain) {
    const layout field = {.shape = {0, 0, height, width}};
    const int corners = height == out.shape[2] && width == out.shape[3] ? 1 : 4;
    FOR_EACH_PIXEL(p, out, 1) {
        const sample outer = resized_sample(field, out.shape[2], out.shape[3], p.y, p.x);
        for (long c = 0; c < end - first; c += 4) {
            float sums[4] = {0, 0, 0, 0};
            FOR_ROLLED(int k = 0; k < corners; k++) {
                const int y = CORNER_Y(outer, k), x = CORNER_X(outer, k);
                const sample s = PRESENT(flow)
                                     ? warped_sample(PASS(flow), p.n, 0, y, x, /*clamps=*/true)
                                     : resized_sample(image, height, width, y, x);
                FOR_UNROLLED(int i = 0; i < 4; i++)
                    if (c + i < image.shape[1])
                        sums[i] += gain * SHARE(outer, k) * SAMPLE_ANY(image, p.n, c + i, s);
            }
            FOR_UNROLLED(int i = 0; i < 4; i++)
                if (first + c + i < end) SET(out, p.n, first + c + i, p.y, p.x, sums[i]);
        }
    }
}
