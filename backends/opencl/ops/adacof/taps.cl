// out[c,y,x] = sum over taps t = (i, j) of weight[t,y,x] times the bilinear sample of in[c] at
// (y + i dilation + offset_y[t,y,x], x + j dilation + offset_x[t,y,x]), and its gradients. Offsets
// are truncated toward zero, and each corner is clamped to the input.
//
// An item takes a pixel, and works on four channels at a time. The samples are scattered, so their
// cost is the cache lines that they touch.

// One axis of a tap: the two clamped coordinates, and the second one's share.
typedef struct {
    int first, second;
    float fraction;
} span;

// A non-finite offset gets a NaN fraction, and stays inside the input.
INLINE span span_of(int origin, float offset, int size) {
    const float whole = trunc(offset);
    const int at = origin + min((int)fmin(fmax(whole, -0x1.8p30f), 0x1p30f), size - origin);
    const span s = {clamp(at, 0, size - 1), clamp(at + 1, 0, size - 1), offset - whole};
    return s;
}

typedef struct {
    span rows, columns;
    float weight;
} tap;

#define TAPS TENSOR(weight), TENSOR(offset_y), TENSOR(offset_x), int side, int dilation
#define PASS_TAPS PASS(weight), PASS(offset_y), PASS(offset_x), side, dilation

// Walks a pixel's taps: their weights and offsets.
typedef struct {
    const __global T *weight, *y, *x;
} cursor;

INLINE cursor cursor_at(TAPS, position p, int t) {
    const cursor at = {AT(weight, p.n, t, p.y, p.x), AT(offset_y, p.n, t, p.y, p.x),
                       AT(offset_x, p.n, t, p.y, p.x)};
    return at;
}

INLINE float3 take_tap(TAPS, cursor *at, int step) {
    const float3 loaded = (float3)(load(at->weight), load(at->y), load(at->x));
    at->weight += step * weight.stride[1];
    at->y += step * offset_y.stride[1], at->x += step * offset_x.stride[1];
    return loaded;
}

INLINE tap tap_of(float3 loaded, position p, int i, int j, int dilation, layout in) {
    const tap result = {span_of(p.y + i * dilation, loaded.y, in.shape[2]),
                        span_of(p.x + j * dilation, loaded.z, in.shape[3]), loaded.x};
    return result;
}

// Channels `first` to `first` + 3 of a pixel, 0 past the last.
INLINE float4 load_channels(TENSOR(in), long n, long first, int y, int x) {
    float values[4];
    FOR_UNROLLED(int c = 0; c < 4; c++)
        values[c] = first + c < in.shape[1] ? GET(in, n, first + c, y, x) : 0;
    return pack(values);
}

// `packed` is [N, ceil(C / 4), H, 4 W].
#define IMAGE TENSOR(in), TENSOR(packed)
#define PASS_IMAGE PASS(in), PASS(packed)

// Four channels of a pixel of the input. general.cl and packed.cl each have their way.
INLINE float4 corner(IMAGE, long n, long layer, int y, int x);

INLINE float4 blend(float4 first, float4 second, float fraction) {
    return (1 - fraction) * first + fraction * second;
}

// The bilinear sample, and its slopes along each offset.
typedef struct {
    float4 value, by_y, by_x;
} sample;

INLINE sample sample_of(IMAGE, long n, long layer, tap t) {
    const float4 a = corner(PASS_IMAGE, n, layer, t.rows.first, t.columns.first),
                 b = corner(PASS_IMAGE, n, layer, t.rows.first, t.columns.second),
                 c = corner(PASS_IMAGE, n, layer, t.rows.second, t.columns.first),
                 d = corner(PASS_IMAGE, n, layer, t.rows.second, t.columns.second);
    const float4 upper = blend(a, b, t.columns.fraction), lower = blend(c, d, t.columns.fraction);
    const sample s = {blend(upper, lower, t.rows.fraction), lower - upper,
                      blend(b - a, d - c, t.rows.fraction)};
    return s;
}

// Runs what follows for `layers` items of each pixel, p.
#define FOR_EACH_PIXEL(p, layers)                                                                  \
    position p;                                                                                    \
    FOR_EACH_ITEM(item, block_items(weight.shape[0] * (layers), weight.shape[2], weight.shape[3])) \
        if (find_pixel(item, layers, weight.shape[2], weight.shape[3], &p))

// Runs a statement for every `step`th tap of pixel p, `here`, of number t, while the next one
// loads. There must be a tap of number `first`.
#define FOR_EACH_TAP(first, step, statement)                                                       \
    cursor at = cursor_at(PASS_TAPS, p, first);                                                    \
    float3 next = take_tap(PASS_TAPS, &at, step);                                                  \
    const int down = (step) == 1 ? 0 : (uint)(step) / side, right = (step) - down * side;          \
    FOR_ROLLED(int t = (first), i = (uint)t / side, j = t - i * side; i < side; t += (step)) {     \
        const tap here = tap_of(next, p, i, j, dilation, in);                                      \
        i += down, j += right;                                                                     \
        if (j >= side) j -= side, i++;                                                             \
        if (i < side) next = take_tap(PASS_TAPS, &at, step);                                       \
        statement;                                                                                 \
    }

INLINE void store_layer(TENSOR(out), position p, float4 sum) {
    float values[4];
    unpack(values, sum);
    FOR_UNROLLED(int c = 0; c < 4; c++)
        if (4 * p.c + c < out.shape[1]) SET(out, p.n, 4 * p.c + c, p.y, p.x, values[c]);
}

__kernel void forward(IMAGE, TAPS, TENSOR(out)) {
    const long layers = CEIL_DIV(in.shape[1], 4);
    FOR_EACH_PIXEL(p, layers) {
        float4 sum = 0;
        FOR_EACH_TAP(0, 1, sum += here.weight * sample_of(PASS_IMAGE, p.n, p.c, here).value);
        store_layer(PASS(out), p, sum);
    }
}

#define GRADIENTS TENSOR(grad), TENSOR(by_weight), TENSOR(by_y), TENSOR(by_x)
#define PASS_GRADIENTS PASS(grad), PASS(by_weight), PASS(by_y), PASS(by_x)

// `first_grads` are those of the first four channels.
INLINE void pull_tap(IMAGE, GRADIENTS, position p, int t, tap here, float4 first_grads,
                     long layers) {
    float3 sums = 0;
    for (long layer = 0; layer < layers; layer++) {
        const float4 g = layer ? load_channels(PASS(grad), p.n, 4 * layer, p.y, p.x) : first_grads;
        const sample s = sample_of(PASS_IMAGE, p.n, layer, here);
        sums += (float3)(sum_of(g * s.value), sum_of(g * s.by_y), sum_of(g * s.by_x));
    }
    if (PRESENT(by_weight)) SET(by_weight, p.n, t, p.y, p.x, sums.x);
    if (PRESENT(by_y)) SET(by_y, p.n, t, p.y, p.x, sums.y * here.weight);
    if (PRESENT(by_x)) SET(by_x, p.n, t, p.y, p.x, sums.z * here.weight);
}

INLINE void pull_taps(IMAGE, TAPS, GRADIENTS, long layers) {
    FOR_EACH_PIXEL(p, 1) {
        const float4 grads = load_channels(PASS(grad), p.n, 0, p.y, p.x);
        FOR_EACH_TAP(0, 1, pull_tap(PASS_IMAGE, PASS_GRADIENTS, p, t, here, grads, layers));
    }
}

__kernel void grad_taps(IMAGE, TAPS, GRADIENTS) {
    pull_taps(PASS_IMAGE, PASS_TAPS, PASS_GRADIENTS, CEIL_DIV(in.shape[1], 4));
}

// Up to four channels, as in a frame, need no loop and far fewer registers.
__kernel void grad_taps_of_few(IMAGE, TAPS, GRADIENTS) {
    pull_taps(PASS_IMAGE, PASS_TAPS, PASS_GRADIENTS, 1);
}
