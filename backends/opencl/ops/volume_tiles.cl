// costvol and correlation of radius 4:
//     out[9 (dy+4) + dx+4, y, x] = mean over c of compare(one[c,y,x], two[c,y+dy,x+dx])
//
// A group owns TILE_H x TILE_W pixels, and stages both images, DEPTH channels at a time. An item
// owns a quad of pixels and OFFSET_ROWS rows of offsets: three quads of `two` serve 36 terms.

#define RADIUS 4
#define SIDE 9
#define QUADS (TILE_W / 4)
#define HALO_QUADS (QUADS + 2)
#define ONE_CELLS (TILE_H * QUADS) // the quads of `one`, which those of `two` follow
#define CELLS (ONE_CELLS + (TILE_H + 2 * RADIUS) * HALO_QUADS)

// Stages DEPTH channels from `first` on, with 0 beyond the image.
INLINE void fill(__local float4 (*tile)[CELLS], stack one, stack two, int top, int left, int first,
                 bool aligned) {
    FOR_ROLLED(uint cell = get_local_id(0); cell < CELLS; cell += GROUP) {
        const bool of_two = cell >= ONE_CELLS;
        const int y = top + (int)(of_two ? (cell - ONE_CELLS) / HALO_QUADS - RADIUS : cell / QUADS);
        const int x = left + 4 * (int)(of_two ? (cell - ONE_CELLS) % HALO_QUADS - 1 : cell % QUADS);
        stack from = of_two ? two : one;
        from.planes = one.planes; // the same, which a compiler cannot know
        const int pixel = y * from.row_step + x;
        const int count = within(y, one.height) && x >= 0 ? one.width - x : 0;
        if (count <= 0) {
            FOR_UNROLLED(int c = 0; c < DEPTH; c++) tile[c][cell] = 0;
        } else if (aligned && count >= 4) {
            float4 quads[DEPTH];
            FOR_UNROLLED(int c = 0; c < DEPTH; c++)
                quads[c] = load_quad(element(from, first + c, pixel));
            FOR_UNROLLED(int c = 0; c < DEPTH; c++) tile[c][cell] = quads[c];
        } else {
            FOR_UNROLLED(int c = 0; c < DEPTH; c++) {
                const __global T *start = element(from, first + c, pixel);
                float values[4];
                FOR_UNROLLED(int k = 0; k < 4; k++) values[k] = k < count ? load(start + k) : 0;
                tile[c][cell] = pack(values);
            }
        }
    }
}

TILED void forward(TENSOR(one), TENSOR(two), TENSOR(out), int aligned) {
    __local float4 tile[DEPTH][CELLS];
    const int channels = one.shape[1], height = one.shape[2], width = one.shape[3];
    uint n = get_group_id(0);
    const int left = peel32(&n, CEIL_DIV(width, TILE_W)) * TILE_W;
    const int top = peel32(&n, CEIL_DIV(height, TILE_H)) * TILE_H;
    const uint item = get_local_id(0);
    const int quad = item % QUADS, row = item / QUADS % TILE_H;
    const int first_dy = item / (QUADS * TILE_H) * OFFSET_ROWS;

    float4 sums[OFFSET_ROWS * SIDE];
    FOR_UNROLLED(int k = 0; k < OFFSET_ROWS * SIDE; k++) sums[k] = 0;
    FOR_ROLLED(int first = 0; first < channels; first += DEPTH) {
        barrier(CLK_LOCAL_MEM_FENCE);
        fill(tile, STACK(one, n), STACK(two, n), top, left, first, aligned);
        barrier(CLK_LOCAL_MEM_FENCE);
        const int count = min(channels - first, DEPTH);
#pragma unroll 2
        for (int c = 0; c < count; c++) {
            const float4 own = tile[c][row * QUADS + quad];
            FOR_UNROLLED(int dy = 0; dy < OFFSET_ROWS; dy++) {
                float others[12];
                FOR_UNROLLED(int q = 0; q < 3; q++)
                    unpack(others + 4 * q,
                           tile[c][ONE_CELLS + (row + first_dy + dy) * HALO_QUADS + quad + q]);
                FOR_UNROLLED(int dx = 0; dx < SIDE; dx++)
                    if (L1)
                        sums[dy * SIDE + dx] += fabs(own - pack(others + dx));
                    else
                        sums[dy * SIDE + dx] += own * pack(others + dx);
            }
        }
    }

    const int y = top + row, x = left + 4 * quad, count = y < height ? min(width - x, 4) : 0;
    const float scale = 1.0f / channels;
    const int step = out.stride[1];
    __global T *to = AT(out, n, first_dy * SIDE, y, x);
    if (aligned && count == 4) {
        FOR_UNROLLED(int k = 0; k < OFFSET_ROWS * SIDE; k++)
            store_quad(to + k * step, sums[k] * scale);
        return;
    }
    FOR_ROLLED(int i = 0; i < count; i++)
        FOR_UNROLLED(int k = 0; k < OFFSET_ROWS * SIDE; k++) {
            store(to + i + k * step, sums[k].x * scale);
            sums[k] = sums[k].yzwx;
        }
}
