// Corners read from the input as it is, and the input's gradient, which both kernels take from
// here.

INLINE float4 corner(IMAGE, long n, long layer, int y, int x) {
    return load_channels(PASS(in), n, 4 * layer, y, x);
}

INLINE void scatter_tap(TENSOR(sums), position p, tap t, float grad) {
    FOR_UNROLLED(int k = 0; k < 4; k++)
        add_atomically(AT_AS(float, sums, p.n, p.c, k / 2 ? t.rows.second : t.rows.first,
                             k % 2 ? t.columns.second : t.columns.first),
                       grad * t.weight * (k / 2 ? t.rows.fraction : 1 - t.rows.fraction) *
                           (k % 2 ? t.columns.fraction : 1 - t.columns.fraction));
}

// The input's gradient is scattered into float32 sums of the input's shape, `in`, and then rounded.
__kernel void clear(TENSOR(sums)) {
    FOR_EACH_ITEM(item, element_count(sums)) AT_AS(float, sums, 0, 0, 0, 0)[item] = 0;
}

__kernel void scatter(TENSOR(in), TAPS, TENSOR(grad)) {
    FOR_EACH_PIXEL(p, in.shape[1]) {
        const float g = GET(grad, p.n, p.c, p.y, p.x);
        FOR_EACH_TAP(0, 1, scatter_tap(PASS(in), p, here, g));
    }
}

__kernel void round_sums(TENSOR(sums), TENSOR(out)) {
    FOR_EACH_ITEM(item, element_count(sums)) {
        const position p = position_in(sums, item);
        SET(out, p.n, p.c, p.y, p.x, AT_AS(float, sums, 0, 0, 0, 0)[item]);
    }
}
