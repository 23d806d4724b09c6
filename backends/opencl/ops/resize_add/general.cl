// out = base + gain resize(in). An item takes a pixel.

__kernel void general(TENSOR(base), TENSOR(in), TENSOR(out), float gain) {
    FOR_EACH_PIXEL(p, out, 1) {
        const sample s = resized_sample(in, out.shape[2], out.shape[3], p.y, p.x);
        for (long c = 0; c < out.shape[1]; c++)
            SET(out, p.n, c, p.y, p.x,
                GET(base, p.n, c, p.y, p.x) + gain * SAMPLE_ANY(in, p.n, c, s));
    }
}
