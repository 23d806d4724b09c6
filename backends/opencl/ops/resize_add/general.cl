// out = base + gain resize(in). An item takes a pixel, four channels at a time.

INLINE void add_resized(int dtype, TENSOR(base), TENSOR(in), TENSOR(out), float gain, position p) {
    const sample s = resized_sample(in, out.shape[2], out.shape[3], p.y, p.x);
    const item_offset channels = out.shape[1];
    FOR_ROLLED(item_offset first = 0; first < channels; first += 4) {
        float values[4];
        FOR_UNROLLED(int i = 0; i < 4; i++) {
            const item_offset c = min(first + i, channels - 1);
            values[i] = GET(base, p.n, c, p.y, p.x) + gain * sample_as(dtype, PASS(in), p.n, c, s);
        }
        FOR_UNROLLED(int i = 0; i < 4; i++)
            if (first + i < channels) SET(out, p.n, first + i, p.y, p.x, values[i]);
    }
}

__kernel void general(TENSOR(base), TENSOR(in), TENSOR(out), float gain) {
    FOR_EACH_PIXEL(p, out, 1) {
        if (in.dtype == AVK_FLOAT32)
            add_resized(AVK_FLOAT32, PASS(base), PASS(in), PASS(out), gain, p);
        else if (in.dtype == AVK_FLOAT16)
            add_resized(AVK_FLOAT16, PASS(base), PASS(in), PASS(out), gain, p);
        else
            add_resized(AVK_BFLOAT16, PASS(base), PASS(in), PASS(out), gain, p);
    }
}
