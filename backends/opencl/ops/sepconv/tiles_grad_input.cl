// The gradient of sepconv's input, gathered from the pixels whose windows hold it:
//     out[c,Y,X] = sum over y, x of grad[c,y,x] ver[Y-y,y,x] hor[X-x,y,x]
//
// An item owns ROWS rows of one column in four channels, and a group GROUP columns. For each source
// row the group stages the gradients and the ROWS vertical taps that reach it. A source pixel then
// costs an item 1 + ROWS / 4 staged quads, and the one horizontal tap that no other item of the
// group needs, for 4 ROWS multiply-adds.

#define BATCH 17          // horizontal taps that load together
#define CHUNK (3 * BATCH) // and that one staging serves
#define COLUMNS (GROUP + CHUNK - 1)

typedef struct {
    float4 grads[COLUMNS], taps[ROWS / 4][COLUMNS];
} stage;

// Stages source row `y` from column `left` on, for the output from `first` on. It is 0 outside.
INLINE void fill(__local stage *tile, stack grad, stack ver, position first, int y, int left) {
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_ROLLED(int column = get_local_id(0); column < COLUMNS; column += GROUP) {
        const int x = left + column;
        float grads[4] = {0}, taps[ROWS] = {0};
        if (within(x, grad.width)) {
            FOR_UNROLLED(int c = 0; c < 4; c++)
                grads[c] = load(element(grad, first.c + c, pixel_of(grad, y, x)));
            FOR_UNROLLED(int r = 0; r < ROWS; r++)
                taps[r] = load(element(ver, max(first.y + r - y, 0), pixel_of(ver, y, x)));
        }
        tile->grads[column] = pack(grads);
        FOR_UNROLLED(int q = 0; q < ROWS / 4; q++) tile->taps[q][column] = pack(taps + 4 * q);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Adds `count` source pixels: (y, x), staged at `column`, through tap j, and those to its left.
// `reached` has a bit for each row that their windows hold.
INLINE void add_sources(float4 *row, float4 *sums, uint reached, const __local stage *tile,
                        stack hor, int j, int y, int x, int column, int count) {
    const int at = j * hor.plane_step + pixel_of(hor, y, x),
              step = hor.plane_step - hor.column_step;
    float across[BATCH];
    FOR_UNROLLED(int k = 0; k < count; k++)
        across[k] = within(x - k, hor.width) ? load(hor.data + (at + k * step)) : 0;
    FOR_UNROLLED(int k = 0; k < count; k++) {
        const float4 pull = tile->grads[column - k] * across[k];
        float down[ROWS];
        FOR_UNROLLED(int q = 0; q < ROWS / 4; q++) unpack(down + 4 * q, tile->taps[q][column - k]);
        FOR_UNROLLED(int r = 0; r < ROWS; r++) row[r] += pull * down[r];
        if (COMPENSATED && (k % 4 == 3 || k == count - 1))
            FOR_UNROLLED(int r = 0; r < ROWS; r++)
                if (reached >> r & 1) SETTLE(float4, sums[r], row[r]);
    }
}

TILED void grad_input(TENSOR(grad), TENSOR(ver), TENSOR(hor), TENSOR(out)) {
    __local stage tile;
    position first = position_of(get_group_id(0), CEIL_DIV(out.shape[1], 4),
                                 CEIL_DIV(out.shape[2], ROWS), CEIL_DIV(out.shape[3], GROUP));
    first.c *= 4, first.y *= ROWS, first.x *= GROUP;
    const stack grads = STACK(grad, first.n), down = STACK(ver, first.n),
                across = STACK(hor, first.n), to = STACK(out, first.n);
    const int item = get_local_id(0), x = first.x + item;
    const int end_y = min(first.y + ROWS, grads.height);

    // Each source row is summed apart: that is accurate, and can leave out the rows it misses.
    float4 sums[ROWS], row[ROWS];
    FOR_UNROLLED(int r = 0; r < ROWS; r++) sums[r] = row[r] = 0;
    FOR_ROLLED(int y = max(first.y - down.planes + 1, 0); y < end_y; y++)
        FOR_ROLLED(int chunk = 0; chunk < across.planes; chunk += CHUNK) {
            fill(&tile, grads, down, first, y, first.x - chunk - (CHUNK - 1));
            const int end = min(chunk + CHUNK, across.planes), column = item + chunk + CHUNK - 1;
            uint reached = 0;
            FOR_UNROLLED(int r = 0; r < ROWS; r++) {
                reached |= within(first.y + r - y, down.planes) << r;
                // A row that the windows have only now come to holds rubbish.
                if (!COMPENSATED || (first.y + r - y == down.planes - 1 && chunk == 0)) row[r] = 0;
            }
            int j = chunk;
            FOR_ROLLED(; j + BATCH <= end; j += BATCH)
                add_sources(row, sums, reached, &tile, across, j, y, x - j, column - j, BATCH);
            FOR_ROLLED(; j + 4 <= end; j += 4)
                add_sources(row, sums, reached, &tile, across, j, y, x - j, column - j, 4);
            FOR_ROLLED(; j < end; j++)
                add_sources(row, sums, reached, &tile, across, j, y, x - j, column - j, 1);
            FOR_UNROLLED(int r = 0; r < ROWS; r++)
                if (!COMPENSATED && reached >> r & 1) sums[r] += row[r];
        }

    FOR_UNROLLED(int r = 0; r < ROWS; r++) {
        float values[4];
        unpack(values, sums[r]);
        FOR_UNROLLED(int c = 0; c < 4; c++)
            if (first.c + c < to.planes && first.y + r < to.height && x < to.width)
                store(element(to, first.c + c, pixel_of(to, first.y + r, x)), values[c]);
    }
}
