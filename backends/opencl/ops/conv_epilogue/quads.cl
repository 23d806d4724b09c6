// The same over tensors whose last dimension runs fastest, [N, C, H, W] or [N, H, W, C]. An item
// takes a quad in each of EACH lines, all of which have the same channels.

INLINE float4 parameters(TENSOR(values), long c, bool channels_last, float otherwise) {
    if (!PRESENT(values)) return otherwise;
    if (!channels_last) return GET_PARAMETER(values, c, 0, 0, 0);
    return (float4)(GET_PARAMETER(values, c, 0, 0, 0), GET_PARAMETER(values, c + 1, 0, 0, 0),
                    GET_PARAMETER(values, c + 2, 0, 0, 0), GET_PARAMETER(values, c + 3, 0, 0, 0));
}

__kernel void quads(TENSOR(in), TENSOR(bias), TENSOR(gain), TENSOR(skip), TENSOR(slopes),
                    TENSOR(out), float slope, int is_relu, int channels_last) {
    const int lines = out.shape[2], bands = CEIL_DIV(lines, EACH), line_quads = out.shape[3] / 4;
    FOR_EACH_ITEM(item, out.shape[0] * out.shape[1] * bands * line_quads) {
        const position p = position_of(item, out.shape[1], bands, line_quads);
        const int first = p.y * EACH, x = 4 * p.x;
        float4 values[EACH], skips[EACH];
        FOR_UNROLLED(int i = 0; i < EACH; i++) {
            const int line = min(first + i, lines - 1);
            values[i] = load_quad(AT(in, p.n, p.c, line, x));
            skips[i] = PRESENT(skip) ? load_quad(AT(skip, p.n, p.c, line, x)) : -0.0f;
        }
        const long c = channels_last ? x : p.c;
        const float4 biases = parameters(PASS(bias), c, channels_last, 0),
                     gains = parameters(PASS(gain), c, channels_last, 1),
                     below = parameters(PASS(slopes), c, channels_last, slope);
        FOR_UNROLLED(int i = 0; i < EACH; i++) {
            const float4 v = (values[i] + biases) * gains + skips[i];
            if (first + i < lines)
                store_quad(AT(out, p.n, p.c, first + i, x),
                           select(v, is_relu ? (float4)0 : below * v, v < 0));
        }
    }
}
