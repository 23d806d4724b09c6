// The forward and the taps' gradients for channels-last taps. A team takes a pixel, and each of its
// members every few taps.

__kernel void forward_pixels(IMAGE, TAPS, TENSOR(out)) {
    __local float4 parts[GROUP];
    const long layers = CEIL_DIV(in.shape[1], 4);
    const long count = block_items(weight.shape[0] * layers, weight.shape[2], weight.shape[3]);
    FOR_EACH_TEAM(index, count, FORWARD_TEAM) {
        position p;
        const bool exists =
            find_pixel(index, layers, weight.shape[2], weight.shape[3], &p) && index < count;
        float4 sum = 0;
        if (exists) {
            FOR_EACH_TAP(team_member(FORWARD_TEAM), team_size(FORWARD_TEAM),
                         sum += here.weight * sample_of(PASS_IMAGE, p.n, p.c, here).value);
        }
        sum = team_sum(parts, sum, FORWARD_TEAM);
        if (exists && team_member(FORWARD_TEAM) == 0) store_layer(PASS(out), p, sum);
    }
}

INLINE void pull_in_teams(IMAGE, TAPS, GRADIENTS, long layers) {
    const long count = block_items(weight.shape[0], weight.shape[2], weight.shape[3]);
    FOR_EACH_TEAM(index, count, BACKWARD_TEAM) {
        position p;
        if (index >= count || !find_pixel(index, 1, weight.shape[2], weight.shape[3], &p)) continue;
        const float4 grads = load_channels(PASS(grad), p.n, 0, p.y, p.x);
        FOR_EACH_TAP(team_member(BACKWARD_TEAM), team_size(BACKWARD_TEAM),
                     pull_tap(PASS_IMAGE, PASS_GRADIENTS, p, t, here, grads, layers));
    }
}

__kernel void grad_taps_pixels(IMAGE, TAPS, GRADIENTS) {
    pull_in_teams(PASS_IMAGE, PASS_TAPS, PASS_GRADIENTS, CEIL_DIV(in.shape[1], 4));
}

__kernel void grad_taps_pixels_of_few(IMAGE, TAPS, GRADIENTS) {
    pull_in_teams(PASS_IMAGE, PASS_TAPS, PASS_GRADIENTS, 1);
}
