// sepconv's forward and the gradients of its taps:
//     out[c]      = sum over j of hor[j] (sum over i of ver[i] in[c,y+i,x+j])
//     grad_ver[i] = sum over c, j of (grad[c] hor[j]) in[c,y+i,x+j]
//
// The cost is multiply-adds, and local memory must feed them. An item owns a STRIP of pixels in one
// column, and holds a CHUNK of their vertical taps, or of those taps' gradients, in registers. The
// pixels' windows overlap, so STRIP + CHUNK - 1 inputs serve STRIP CHUNK multiply-adds. The
// horizontal taps stream past, a column of the window each.
//
// A group owns TILE_H x TILE_W pixels. It stages the input under CHUNK x CHUNK taps at a time, for
// up to CHANNELS channels, column by column so that an item reads its inputs as quads.
//
// The horizontal taps' gradient is the vertical ones' on transposed tensors. `turned` says so, and
// only changes which items are neighbours, to keep their accesses adjacent.

#define STRIPS (TILE_H / STRIP)
#define WINDOW (STRIP + CHUNK - 1)
#define COLUMNS (TILE_W + CHUNK - 1)
#define QUADS ((TILE_H + CHUNK - 1) / 4)
#define PITCH (QUADS | 1) // odd, so that neighbouring columns fall in different banks

typedef float4 stage[CHANNELS][COLUMNS][PITCH];

typedef struct {
    long n, layer;   // the layer is a set of channels, or a chunk of taps
    int top, left;   // of the tile
    int row, column; // of the item's strip, in the tile
    int y[STRIP], x; // its pixels, clamped to the image
} place;

INLINE place place_of(layout pixels, long layers, bool turned) {
    const int height = pixels.shape[2], width = pixels.shape[3], item = get_local_id(0);
    place p;
    p.n = get_group_id(0);
    p.layer = peel(&p.n, layers);
    p.left = peel(&p.n, CEIL_DIV(width, TILE_W)) * TILE_W;
    p.top = peel(&p.n, CEIL_DIV(height, TILE_H)) * TILE_H;
    p.row = STRIP * (turned ? item / 8 % STRIPS : item / TILE_W);
    p.column = turned ? item % 8 + item / (8 * STRIPS) * 8 : item % TILE_W;
    FOR_UNROLLED(int s = 0; s < STRIP; s++) p.y[s] = min(p.top + p.row + s, height - 1);
    p.x = min(p.left + p.column, width - 1);
    return p;
}

// Stages what `rows` x `columns` taps read, from (top, left) of channel `first` on.
INLINE void fill(__local stage *tile, TENSOR(in), long n, long first, int top, int left, int rows,
                 int columns, bool turned) {
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_ROLLED(int cell = get_local_id(0); cell < COLUMNS * QUADS; cell += GROUP) {
        const int quad = turned ? cell % QUADS : cell / COLUMNS;
        const int column = turned ? cell / QUADS : cell % COLUMNS;
        if (4 * quad >= TILE_H + rows - 1 || column >= TILE_W + columns - 1) continue;
        const int x = min(left + column, (int)in.shape[3] - 1);
        float values[CHANNELS][4];
        FOR_UNROLLED(int k = 0; k < 4; k++) {
            const int y = min(top + 4 * quad + k, (int)in.shape[2] - 1);
            FOR_UNROLLED(int c = 0; c < CHANNELS; c++)
                values[c][k] = GET(in, n, min(first + c, in.shape[1] - 1), y, x);
        }
        FOR_UNROLLED(int c = 0; c < CHANNELS; c++) (*tile)[c][column][quad] = pack(values[c]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// The strip's values in one plane, or in the last if there are fewer.
INLINE void load_strip(float *values, TENSOR(planes), const place *p, long plane) {
    const __global T *column = AT(planes, p->n, min(plane, planes.shape[1] - 1), 0, p->x);
    FOR_UNROLLED(int s = 0; s < STRIP; s++) values[s] = load(column + p->y[s] * planes.stride[2]);
}

INLINE void store_strip(TENSOR(planes), const place *p, long plane, const float *values) {
    if (plane >= planes.shape[1] || p->left + p->column >= planes.shape[3]) return;
    FOR_UNROLLED(int s = 0; s < STRIP; s++)
        if (p->top + p->row + s < planes.shape[2])
            SET(planes, p->n, plane, p->y[s], p->x, values[s]);
}

// Streams the horizontal taps `first` to `first + columns` past the staged input. Forward adds to
// `by_channel` and reads `by_tap`; backward does the reverse. Taps beyond `rows` are skipped, not
// zeroed, so that a non-finite input stays in its own windows.
INLINE void sweep(bool backward, __local stage *tile, TENSOR(hor), const place *p, int first,
                  int rows, int columns, int channels, float by_tap[CHUNK][STRIP],
                  float by_channel[CHANNELS][STRIP]) {
    float next[STRIP];
    load_strip(next, PASS(hor), p, first);
    FOR_ROLLED(int j = 0; j < columns; j++) {
        float tap[STRIP];
        FOR_UNROLLED(int s = 0; s < STRIP; s++) tap[s] = next[s];
        load_strip(next, PASS(hor), p, first + j + 1);
        FOR_UNROLLED(int c = 0; c < CHANNELS; c++) {
            if (c >= channels) continue;
            float window[WINDOW], factor[STRIP];
            FOR_UNROLLED(int q = 0; q < WINDOW / 4; q++)
                unpack(window + 4 * q, (*tile)[c][p->column + j][p->row / 4 + q]);
            FOR_UNROLLED(int s = 0; s < STRIP; s++)
                factor[s] = backward ? by_channel[c][s] * tap[s] : 0;
            FOR_UNROLLED(int i = 0; i < CHUNK; i++) {
                if (i >= rows) continue;
                FOR_UNROLLED(int s = 0; s < STRIP; s++)
                    if (backward)
                        by_tap[i][s] += factor[s] * window[i + s];
                    else
                        factor[s] += by_tap[i][s] * window[i + s];
            }
            if (!backward)
                FOR_UNROLLED(int s = 0; s < STRIP; s++) by_channel[c][s] += factor[s] * tap[s];
        }
    }
}

// The chunk of vertical taps from `top_tap` on, against every horizontal one.
INLINE void meet(bool backward, __local stage *tile, TENSOR(in), TENSOR(hor), const place *p,
                 long first_channel, int top_tap, int rows, bool turned, float by_tap[CHUNK][STRIP],
                 float by_channel[CHANNELS][STRIP]) {
    const int channels = min(in.shape[1] - first_channel, (long)CHANNELS);
    FOR_ROLLED(int j = 0; j < hor.shape[1]; j += CHUNK) {
        const int columns = min((int)hor.shape[1] - j, CHUNK);
        fill(tile, PASS(in), p->n, first_channel, p->top + top_tap, p->left + j, rows, columns,
             turned);
        if (rows == CHUNK) // compiled without the tests
            sweep(backward, tile, PASS(hor), p, j, CHUNK, columns, channels, by_tap, by_channel);
        else
            sweep(backward, tile, PASS(hor), p, j, rows, columns, channels, by_tap, by_channel);
    }
}

TILED void forward(TENSOR(in), TENSOR(ver), TENSOR(hor), TENSOR(out)) {
    __local stage tile;
    const place p = place_of(out, CEIL_DIV(out.shape[1], CHANNELS), false);
    const long first = p.layer * CHANNELS;
    float taps[CHUNK][STRIP], sums[CHANNELS][STRIP] = {{0}};
    FOR_ROLLED(int top_tap = 0; top_tap < ver.shape[1]; top_tap += CHUNK) {
        FOR_UNROLLED(int i = 0; i < CHUNK; i++) load_strip(taps[i], PASS(ver), &p, top_tap + i);
        meet(false, &tile, PASS(in), PASS(hor), &p, first, top_tap,
             min((int)ver.shape[1] - top_tap, CHUNK), false, taps, sums);
    }
    FOR_UNROLLED(int c = 0; c < CHANNELS; c++) store_strip(PASS(out), &p, first + c, sums[c]);
}

TILED void grad_taps(TENSOR(grad), TENSOR(in), TENSOR(hor), TENSOR(out), int turned) {
    __local stage tile;
    const place p = place_of(out, CEIL_DIV(out.shape[1], CHUNK), turned);
    const int top_tap = p.layer * CHUNK;
    float sums[CHUNK][STRIP] = {{0}}, grads[CHANNELS][STRIP];
    FOR_ROLLED(long first = 0; first < in.shape[1]; first += CHANNELS) {
        FOR_UNROLLED(int c = 0; c < CHANNELS; c++) load_strip(grads[c], PASS(grad), &p, first + c);
        meet(true, &tile, PASS(in), PASS(hor), &p, first, top_tap,
             min((int)out.shape[1] - top_tap, CHUNK), turned, sums, grads);
    }
    FOR_UNROLLED(int i = 0; i < CHUNK; i++) store_strip(PASS(out), &p, top_tap + i, sums[i]);
}
