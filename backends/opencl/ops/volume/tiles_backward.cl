// The gradients of costvol and correlation of radius 4. Each image's is a gather over the other's
// 9 x 9 neighbourhood:
//     out[c,y,x] = mean's scale * sum over dy, dx of g[dy,dx] slope(own[c,y,x], other[c,y+dy,x+dx])
// For `one`, g is the output's gradient at (y, x). For `two` it is that of the opposite offset, at
// the neighbour. Neighbouring groups take the two images, and so share that gradient in the cache.
//
// The gradient is the largest operand, so it stays in registers while the channels stream past,
// four to a quad. A group owns TILE_H x TILE_W pixels, and stages both images while it loads their
// next channels. A strip of three pixels in a column belongs to three items. Each holds the strip's
// g for three of the nine dx, so that a staged value serves up to three terms. They exchange their
// sums, and each finishes one of the pixels.
//
// costvol's slope is +1 or -1, so its sum is twice that of the g with own >= other, less that of
// all. For `two` both images are negated first, which gives a tie to the right side.

#define RADIUS 4
#define SIDE 9
#define STRIP 3
#define SHARE (SIDE / STRIP) // the dx of one item
#define COLUMNS (TILE_W + 2 * RADIUS)
#define CELLS ((TILE_H + 2 * RADIUS) * COLUMNS)
#define ITERATIONS CEIL_DIV(CELLS, GROUP)

// PoCL 5 and 6 with LLVM 15 give wrong sums where they can see how a cell's number is made.
#ifdef POCL_DEVICE_ADDRESS_BITS
#define OPAQUE volatile
#else
#define OPAQUE const
#endif

// Where a pixel is in its plane; negative beyond the image.
INLINE int locate(stack image, int y, int x) {
    return within(y, image.height) && within(x, image.width) ? y * image.row_step + x : -1;
}

// Four channels of a pixel, or zeros.
INLINE float4 load_channels(stack image, int first, int pixel) {
    float values[4];
    FOR_UNROLLED(int c = 0; c < 4; c++)
        values[c] = pixel >= 0 ? load(element(image, first + c, pixel)) : 0;
    return pack(values);
}

// Makes own >= other false where own - other is NaN: for two infinities of one sign.
INLINE float4 comparable(float4 own) {
    return select(select(own, (float4)FLT_MAX, own == INFINITY), (float4)NAN, own == -INFINITY);
}

INLINE float4 slope(float4 own, float4 other) {
    if (!L1) return other;
    return (float4)(own.x >= other.x ? 1.0f : 0.0f, own.y >= other.y ? 1.0f : 0.0f,
                    own.z >= other.z ? 1.0f : 0.0f, own.w >= other.w ? 1.0f : 0.0f);
}

// One element at a time: AMD's compiler would keep four copies of each weight, and spill them.
INLINE void add_weighted(float4 *sum, float weight, float4 term) {
    sum->x += weight * term.x, sum->y += weight * term.y;
    sum->z += weight * term.z, sum->w += weight * term.w;
}

// Pixel (y, x)'s g for SHARE dx from `first_dx` on, 0 where they are beyond the image.
INLINE void load_gradients(float g[SIDE][SHARE], stack grad, int y, int x, int first_dx,
                           bool of_two) {
    const int shift = of_two; // how far the gradient's pixel follows the offset
    const int turn = of_two ? -grad.plane_step : grad.plane_step;
    const int down = SIDE * turn + shift * grad.row_step, right = turn + shift;
    const int centre = SIDE * SIDE / 2 * grad.plane_step + y * grad.row_step + x;
    FOR_UNROLLED(int i = 0; i < SIDE; i++)
        FOR_UNROLLED(int j = 0; j < SHARE; j++) {
            const int dy = i - RADIUS, dx = first_dx + j;
            const bool inside =
                within(y + shift * dy, grad.height) & within(x + shift * dx, grad.width);
            g[i][j] = inside ? load(grad.data + (centre + dy * down + dx * right)) : 0;
        }
}

TILED void backward(TENSOR(grad), TENSOR(one), TENSOR(two), TENSOR(grad_one), TENSOR(grad_two)) {
    __local float4 others[ITERATIONS * GROUP], owns[TILE_H][TILE_W], parts[STRIP][TILE_H][TILE_W];
    const uint item = get_local_id(0);
    uint n = get_group_id(0);
    const bool of_two =
        PRESENT(grad_one) && PRESENT(grad_two) ? divmod32(&n, 2) : PRESENT(grad_two);
    const int left = divmod32(&n, CEIL_DIV((uint)one.shape[3], TILE_W)) * TILE_W;
    const int top = divmod32(&n, CEIL_DIV((uint)one.shape[2], TILE_H)) * TILE_H;
    const int row = item / TILE_W, column = item % TILE_W, part = row % STRIP, strip = row - part;
    const stack own = of_two ? STACK(two, n) : STACK(one, n);
    const stack other = of_two ? STACK(one, n) : STACK(two, n);
    const stack out = of_two ? STACK(grad_two, n) : STACK(grad_one, n);
    const float sign = L1 && of_two ? -1.0f : 1.0f, scale = sign / own.planes;
    const int own_pixel = L1 ? locate(own, top + row, left + column) : -1;
    const int out_pixel = locate(out, top + row, left + column);

    int cells[ITERATIONS];
    float4 next[ITERATIONS], next_own = load_channels(own, 0, own_pixel);
    FOR_UNROLLED(int iteration = 0; iteration < ITERATIONS; iteration++) {
        OPAQUE uint cell = iteration * GROUP + item;
        cells[iteration] =
            locate(other, top - RADIUS + cell / COLUMNS, left - RADIUS + cell % COLUMNS);
        next[iteration] = load_channels(other, 0, cells[iteration]);
    }
    float g[STRIP][SIDE][SHARE], all[STRIP] = {0};
    FOR_UNROLLED(int s = 0; s < STRIP; s++)
        load_gradients(g[s], STACK(grad, n), top + strip + s, left + column, part * SHARE - RADIUS,
                       of_two);
    FOR_UNROLLED(int s = 0; s < STRIP; s++)
        FOR_UNROLLED(int k = 0; k < SIDE * SHARE; k++) all[s] += g[s][k / SHARE][k % SHARE];

    FOR_ROLLED(int first = 0; first < own.planes; first += 4) {
        FOR_UNROLLED(int iteration = 0; iteration < ITERATIONS; iteration++) {
            others[iteration * GROUP + item] = sign * next[iteration];
            next[iteration] = load_channels(other, first + 4, cells[iteration]);
        }
        if (L1) owns[row][column] = comparable(sign * next_own);
        next_own = load_channels(own, first + 4, own_pixel);
        barrier(CLK_LOCAL_MEM_FENCE);

        float4 centres[STRIP], sums[STRIP];
        FOR_UNROLLED(int s = 0; s < STRIP; s++)
            centres[s] = L1 ? owns[strip + s][column] : 0, sums[s] = 0;
        FOR_UNROLLED(int r = 0; r < SIDE + STRIP - 1; r++)
            FOR_UNROLLED(int j = 0; j < SHARE; j++) {
                const float4 neighbour = others[(strip + r) * COLUMNS + column + part * SHARE + j];
                FOR_UNROLLED(int s = 0; s < STRIP; s++)
                    if (within(r - s, SIDE))
                        add_weighted(&sums[s], g[s][r - s][j], slope(centres[s], neighbour));
            }
        // Intel's CPU runtime miscompiles 2 * sums - all.
        FOR_UNROLLED(int s = 0; s < STRIP; s++)
            parts[part][strip + s][column] = L1 ? sums[s] + sums[s] - all[s] : sums[s];
        barrier(CLK_LOCAL_MEM_FENCE);

        float values[4];
        unpack(values,
               scale * (parts[0][row][column] + parts[1][row][column] + parts[2][row][column]));
        FOR_UNROLLED(int c = 0; c < 4; c++)
            if (first + c < out.planes && out_pixel >= 0)
                store(element(out, first + c, out_pixel), values[c]);
    }
}
