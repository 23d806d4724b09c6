// The gradients of costvol and correlation of radius 4. Each image's is a gather over the other's
// 9 x 9 neighbourhood:
//     out[c,y,x] = mean's scale * sum over dy, dx of g[dy,dx] slope(own[c,y,x], other[c,y+dy,x+dx])
// For `one`, g is the output's gradient at (y, x). For `two` it is that of the opposite offset, at
// the neighbour. Neighbouring groups take the two images, and so share that gradient in the cache.
//
// The gradient is the largest operand, so an item holds all of it for a STRIP of pixels in one
// column, and walks the channels. A group owns TILE_H x TILE_W pixels and stages the other image,
// four channels to a quad, while it loads the next four.
//
// costvol's slope is +1 or -1, so its sum is twice that of the g with own >= other, less that of
// all. For `two` both images are negated first, which gives a tie to the right side.

#define RADIUS 4
#define SIDE 9
#define COLUMNS (TILE_W + 2 * RADIUS)
#define CELLS ((TILE_H + 2 * RADIUS) * COLUMNS)
#define LAPS CEIL_DIV(CELLS, GROUP)

// One image of a batch item.
typedef struct {
    __global T *data;
    long channel_step;
    int row_step;
} image;

#define IMAGE(t, n) image_at(AT(t, n, 0, 0, 0), t)

INLINE image image_at(__global T *data, layout t) {
    const image result = {data, t.stride[1], t.stride[2]};
    return result;
}

// Four channels of a pixel. The last channel repeats.
INLINE float4 load_channels(image from, long first, long channels, int y, int x, bool inside) {
    const int at = y * from.row_step + x;
    float values[4];
    FOR_UNROLLED(int c = 0; c < 4; c++)
        values[c] =
            inside ? load(from.data + min(first + c, channels - 1) * from.channel_step + at) : 0;
    return pack(values);
}

// Makes own >= other false where own - other is NaN: for two infinities of one sign.
INLINE float4 comparable(float4 own) {
    return select(select(own, (float4)FLT_MAX, own == INFINITY), (float4)NAN, own == -INFINITY);
}

INLINE void add_term(float4 *sum, float g, float4 own, float4 other) {
    if (!L1) {
        *sum += g * other;
        return;
    }
    if (own.x >= other.x) sum->x += g;
    if (own.y >= other.y) sum->y += g;
    if (own.z >= other.z) sum->z += g;
    if (own.w >= other.w) sum->w += g;
}

TILED void backward(TENSOR(grad), TENSOR(one), TENSOR(two), TENSOR(grad_one), TENSOR(grad_two)) {
    __local float4 tile[LAPS * GROUP];
    const int height = one.shape[2], width = one.shape[3], item = get_local_id(0);
    const long channels = one.shape[1];
    long n = get_group_id(0);
    const bool of_two = PRESENT(grad_one) && PRESENT(grad_two) ? peel(&n, 2) : PRESENT(grad_two);
    const int left = peel(&n, CEIL_DIV(width, TILE_W)) * TILE_W;
    const int top = peel(&n, CEIL_DIV(height, TILE_H)) * TILE_H;
    const int row = item / TILE_W * STRIP, column = item % TILE_W, y = top + row, x = left + column;
    const image own = of_two ? IMAGE(two, n) : IMAGE(one, n);
    const image other = of_two ? IMAGE(one, n) : IMAGE(two, n);
    const image out = of_two ? IMAGE(grad_two, n) : IMAGE(grad_one, n);
    const float sign = L1 && of_two ? -1 : 1, scale = 1.0f / channels;

    float g[STRIP][SIDE][SIDE], all[STRIP];
    const int shift = of_two; // how far the gradient's pixel follows the offset
    const long step = of_two ? 1 - grad.stride[1] : grad.stride[1];
    FOR_UNROLLED(int s = 0; s < STRIP; s++) {
        all[s] = 0;
        FOR_UNROLLED(int i = 0; i < SIDE; i++) {
            const int from_y = y + s + shift * (i - RADIUS), from_x = x - shift * RADIUS;
            const __global T *from =
                AT(grad, n, of_two ? SIDE * SIDE - 1 - i * SIDE : i * SIDE, from_y, from_x);
            FOR_UNROLLED(int j = 0; j < SIDE; j++, from += step)
                g[s][i][j] =
                    within(from_y, height) && within(from_x + shift * j, width) ? load(from) : 0;
        }
    }
    FOR_UNROLLED(int s = 0; s < STRIP; s++)
        FOR_UNROLLED(int k = 0; k < SIDE * SIDE; k++) all[s] += g[s][k / SIDE][k % SIDE];

    // The first round only loads.
    float4 next[LAPS], next_own[STRIP];
    FOR_UNROLLED(int lap = 0; lap < LAPS; lap++) next[lap] = 0;
    FOR_UNROLLED(int s = 0; s < STRIP; s++) next_own[s] = 0;
    FOR_ROLLED(long first = -4; first < channels; first += 4) {
        float4 owns[STRIP], sums[STRIP];
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_UNROLLED(int lap = 0; lap < LAPS; lap++) tile[lap * GROUP + item] = sign * next[lap];
        barrier(CLK_LOCAL_MEM_FENCE);
        const bool more = first + 4 < channels;
        FOR_UNROLLED(int lap = 0, cell = item; lap < LAPS; lap++, cell += GROUP) {
            const int from_y = top - RADIUS + cell / COLUMNS,
                      from_x = left - RADIUS + cell % COLUMNS;
            next[lap] = load_channels(other, first + 4, channels, from_y, from_x,
                                      more && within(from_y, height) && within(from_x, width));
        }
        FOR_UNROLLED(int s = 0; s < STRIP; s++) {
            owns[s] = comparable(sign * next_own[s]);
            sums[s] = 0;
            next_own[s] = load_channels(own, first + 4, channels, y + s, x,
                                        L1 && more && y + s < height && x < width);
        }
        if (first < 0) continue;

        FOR_UNROLLED(int r = 0; r < SIDE + STRIP - 1; r++)
            FOR_UNROLLED(int j = 0; j < SIDE; j++) {
                const float4 others = tile[(row + r) * COLUMNS + column + j];
                FOR_UNROLLED(int s = 0; s < STRIP; s++)
                    if (within(r - s, SIDE)) add_term(&sums[s], g[s][r - s][j], owns[s], others);
            }
        FOR_UNROLLED(int s = 0; s < STRIP; s++) {
            float values[4];
            unpack(values, sign * scale * (L1 ? sums[s] - (all[s] - sums[s]) : sums[s]));
            FOR_UNROLLED(int c = 0; c < 4; c++)
                if (first + c < channels && y + s < height && x < width)
                    store(out.data + (first + c) * out.channel_step + ((y + s) * out.row_step + x),
                          values[c]);
        }
    }
}
