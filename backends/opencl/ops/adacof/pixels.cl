// The forward and the taps' gradients for channels-last taps. A team takes a pixel, and each of its
// members every few taps.

INLINE tap tap_number(TAPS, position p, int t, layout in) {
    const float3 loaded = (float3)(GET(weight, p.n, t, p.y, p.x), GET(offset_y, p.n, t, p.y, p.x),
                                   GET(offset_x, p.n, t, p.y, p.x));
    const int i = (uint)t / (uint)side;
    return tap_of(loaded, p, i, t - i * side, dilation, in);
}

__kernel void forward_pixels(IMAGE, TAPS, TENSOR(out)) {
    __local float4 parts[GROUP];
    const long layers = CEIL_DIV(in.shape[1], 4);
    const long count = block_items(weight.shape[0] * layers, weight.shape[2], weight.shape[3]);
    FOR_EACH_TEAM(index, count, TEAM) {
        position p;
        const bool exists =
            find_pixel(index, layers, weight.shape[2], weight.shape[3], &p) && index < count;
        float4 sum = 0;
        for (int t = team_member(); exists && t < side * side; t += team_size()) {
            const tap here = tap_number(PASS_TAPS, p, t, in);
            sum += here.weight * sample_of(PASS_IMAGE, p.n, p.c, here).value;
        }
        sum = team_sum(parts, sum);
        if (exists && team_member() == 0) store_layer(PASS(out), p, sum);
    }
}

__kernel void grad_taps_pixels(IMAGE, TAPS, GRADIENTS) {
    const long count = block_items(weight.shape[0], weight.shape[2], weight.shape[3]);
    FOR_EACH_TEAM(index, count, TEAM) {
        position p;
        if (index >= count || !find_pixel(index, 1, weight.shape[2], weight.shape[3], &p)) continue;
        const float4 grads = load_channels(PASS(grad), p.n, 0, p.y, p.x);
        for (int t = team_member(); t < side * side; t += team_size())
            pull_tap(PASS_IMAGE, PASS_GRADIENTS, p, t, tap_number(PASS_TAPS, p, t, in), grads,
                     CEIL_DIV(in.shape[1], 4));
    }
}
