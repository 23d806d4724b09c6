// The gradient of sepconv's input, gathered from the pixels whose windows hold it:
//     out[c,Y,X] = sum over y, x of grad[c,y,x] ver[Y-y,y,x] hor[X-x,y,x]
//
// An item owns ROWS rows of one column in four channels, and a group GROUP columns. For each source
// row the group stages the gradients and the ROWS vertical taps that reach it. A source pixel then
// costs an item 1 + ROWS / 4 staged quads, and the one horizontal tap that no other item of the
// group needs, for 4 ROWS multiply-adds.

#define CHUNK GROUP // horizontal taps for each staging
#define COLUMNS (GROUP + CHUNK)
#define BATCH 8 // taps that load together

typedef struct {
    float4 grads[COLUMNS], taps[ROWS / 4][COLUMNS];
} stage;

// Stages source row `y` from column `left` on, for output rows from `top` on. It is 0 outside.
INLINE void fill(__local stage *tile, TENSOR(grad), TENSOR(ver), position first, int y, int left) {
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_UNROLLED(int column = get_local_id(0), lap = 0; lap < COLUMNS / GROUP;
                 lap++, column += GROUP) {
        const bool inside = within(left + column, grad.shape[3]);
        const int x = inside ? left + column : 0;
        float grads[4], taps[ROWS];
        FOR_UNROLLED(int c = 0; c < 4; c++)
            grads[c] = GET(grad, first.n, min(first.c + c, grad.shape[1] - 1), y, x);
        FOR_UNROLLED(int r = 0; r < ROWS; r++)
            taps[r] = GET(ver, first.n, clamp(first.y + r - y, 0, (int)ver.shape[1] - 1), y, x);
        tile->grads[column] = inside ? pack(grads) : (float4)0;
        FOR_UNROLLED(int q = 0; q < ROWS / 4; q++)
            tile->taps[q][column] = inside ? pack(taps + 4 * q) : (float4)0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

TILED void grad_input(TENSOR(grad), TENSOR(ver), TENSOR(hor), TENSOR(out)) {
    __local stage tile;
    position first = position_of(get_group_id(0), CEIL_DIV(out.shape[1], 4),
                                 CEIL_DIV(out.shape[2], ROWS), CEIL_DIV(out.shape[3], GROUP));
    first.c *= 4, first.y *= ROWS, first.x *= GROUP;
    const int item = get_local_id(0), own_x = first.x + item;
    const int tall = ver.shape[1], wide = hor.shape[1], width = grad.shape[3];
    const int end_y = min(first.y + ROWS, (int)grad.shape[2]);

    float4 sums[ROWS];
    FOR_UNROLLED(int r = 0; r < ROWS; r++) sums[r] = 0;
    FOR_ROLLED(int y = max(first.y - tall + 1, 0); y < end_y; y++)
        FOR_ROLLED(int chunk = 0; chunk < wide; chunk += CHUNK) {
            fill(&tile, PASS(grad), PASS(ver), first, y, first.x - chunk - CHUNK);
            const int count = min(wide - chunk, CHUNK);
            const __global T *diagonal = AT(hor, first.n, chunk, y, own_x - chunk);
            const long step = hor.stride[1] - hor.stride[3];
            float4 row[ROWS];
            FOR_UNROLLED(int r = 0; r < ROWS; r++) row[r] = 0;
            FOR_ROLLED(int batch = 0; batch < count; batch += BATCH) {
                float across[BATCH];
                FOR_UNROLLED(int k = 0, j = batch; k < BATCH; k++, j++, diagonal += step)
                    across[k] = j < count && within(own_x - chunk - j, width) ? load(diagonal) : 0;
                FOR_UNROLLED(int k = 0, j = batch; k < BATCH; k++, j++) {
                    if (j >= count) continue;
                    const float4 pull = tile.grads[item + CHUNK - j] * across[k];
                    float down[ROWS];
                    FOR_UNROLLED(int q = 0; q < ROWS / 4; q++)
                        unpack(down + 4 * q, tile.taps[q][item + CHUNK - j]);
                    FOR_UNROLLED(int r = 0; r < ROWS; r++) row[r] += pull * down[r];
                }
            }
            FOR_UNROLLED(int r = 0; r < ROWS; r++)
                if (within(first.y + r - y, tall)) sums[r] += row[r];
        }

    FOR_UNROLLED(int r = 0; r < ROWS; r++) {
        float values[4];
        unpack(values, sums[r]);
        FOR_UNROLLED(int c = 0; c < 4; c++)
            if (first.c + c < out.shape[1] && first.y + r < out.shape[2] && own_x < out.shape[3])
                SET(out, first.n, first.c + c, first.y + r, own_x, values[c]);
    }
}
