// costvol and correlation of radius 4:
//     out[9 (dy+4) + dx+4, y, x] = mean over c of compare(one[c,y,x], two[c,y+dy,x+dx])
//
// A group owns TILE_H x TILE_W pixels, and stages both images, DEPTH channels at a time. An item
// owns a quad of pixels and OFFSET_ROWS rows of offsets: three quads of `two` serve 36 terms.

#define RADIUS 4
#define SIDE 9
#define QUADS (TILE_W / 4)
#define HALO_QUADS (QUADS + 2)
#define TWO_CELLS ((TILE_H + 2 * RADIUS) * HALO_QUADS)
#define CELLS (TWO_CELLS + TILE_H * QUADS) // the quads of `two`, then those of `one`

// Stages the channels from `first` on. Beyond the image or the last channel it stages 0.
INLINE void fill(__local float4 (*tile)[CELLS], TENSOR(one), TENSOR(two), position corner,
                 long first, bool aligned) {
    const int width = one.shape[3], channels = min(one.shape[1] - first, (long)DEPTH);
    FOR_ROLLED(int cell = get_local_id(0); cell < CELLS; cell += GROUP) {
        const bool of_two = cell < TWO_CELLS;
        const int y = corner.y + (of_two ? cell / HALO_QUADS - RADIUS : (cell - TWO_CELLS) / QUADS);
        const int x = corner.x + 4 * (of_two ? cell % HALO_QUADS - 1 : (cell - TWO_CELLS) % QUADS);
        const __global T *from =
            of_two ? AT(two, corner.n, first, y, x) : AT(one, corner.n, first, y, x);
        const long step = of_two ? two.stride[1] : one.stride[1];
        const int count = within(y, one.shape[2]) && x >= 0 ? width - x : 0;
        float4 quads[DEPTH];
        FOR_UNROLLED(int c = 0; c < DEPTH; c++) quads[c] = 0;
        if (aligned && count >= 4) {
            FOR_UNROLLED(int c = 0; c < DEPTH; c++)
                if (c < channels) quads[c] = load_quad(from + c * step);
        } else if (count > 0) {
            FOR_UNROLLED(int c = 0; c < DEPTH; c++) {
                float values[4];
                FOR_UNROLLED(int k = 0; k < 4; k++)
                    values[k] = c < channels && k < count ? load(from + c * step + k) : 0;
                quads[c] = pack(values);
            }
        }
        FOR_UNROLLED(int c = 0; c < DEPTH; c++) tile[c][cell] = quads[c];
    }
}

TILED void forward(TENSOR(one), TENSOR(two), TENSOR(out), int aligned) {
    __local float4 tile[DEPTH][CELLS];
    position corner = position_of(get_group_id(0), 1, CEIL_DIV(one.shape[2], TILE_H),
                                  CEIL_DIV(one.shape[3], TILE_W));
    corner.y *= TILE_H, corner.x *= TILE_W;
    const int item = get_local_id(0), quad = item % QUADS, row = item / QUADS % TILE_H;
    const int first_dy = item / (QUADS * TILE_H) * OFFSET_ROWS;

    float4 sums[OFFSET_ROWS][SIDE];
    FOR_UNROLLED(int k = 0; k < OFFSET_ROWS * SIDE; k++) sums[k / SIDE][k % SIDE] = 0;
    FOR_ROLLED(long first = 0; first < one.shape[1]; first += DEPTH) {
        barrier(CLK_LOCAL_MEM_FENCE);
        fill(tile, PASS(one), PASS(two), corner, first, aligned);
        barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll 2
        for (int c = 0; c < DEPTH; c++) {
            const float4 own = tile[c][TWO_CELLS + row * QUADS + quad];
            FOR_UNROLLED(int dy = 0; dy < OFFSET_ROWS; dy++) {
                float others[12];
                FOR_UNROLLED(int q = 0; q < 3; q++)
                    unpack(others + 4 * q, tile[c][(row + first_dy + dy) * HALO_QUADS + quad + q]);
                FOR_UNROLLED(int dx = 0; dx < SIDE; dx++)
                    if (L1)
                        sums[dy][dx] += fabs(own - pack(others + dx));
                    else
                        sums[dy][dx] += own * pack(others + dx);
            }
        }
    }

    const int y = corner.y + row, x = corner.x + 4 * quad;
    const int count = y < one.shape[2] ? (int)one.shape[3] - x : 0;
    const float scale = 1.0f / one.shape[1];
    __global T *to = AT(out, corner.n, first_dy * SIDE, y, x);
    FOR_UNROLLED(int k = 0; k < OFFSET_ROWS * SIDE; k++)
        store_up_to_four(to + k * out.stride[1], sums[k / SIDE][k % SIDE] * scale, count, aligned);
}
