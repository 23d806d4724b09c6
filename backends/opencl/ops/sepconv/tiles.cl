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
    uint n;
    int layer;       // the first of its channels, or of its taps
    int top, left;   // of the tile
    int row, column; // of the item's strip, in the tile
} place;

INLINE place place_of(layout out, int layer_size, bool turned) {
    const uint item = get_local_id(0);
    place p = {get_group_id(0)};
    p.layer = divmod32(&p.n, CEIL_DIV((uint)out.shape[1], layer_size)) * layer_size;
    p.left = divmod32(&p.n, CEIL_DIV((uint)out.shape[3], TILE_W)) * TILE_W;
    p.top = divmod32(&p.n, CEIL_DIV((uint)out.shape[2], TILE_H)) * TILE_H;
    p.row = STRIP * (turned ? item / 8 % STRIPS : item / TILE_W);
    p.column = turned ? item % 8 + item / (8 * STRIPS) * 8 : item % TILE_W;
    return p;
}

// Stages what `rows` x `columns` taps read, from (top, left) of channel `first` on.
INLINE void fill(__local stage *tile, stack in, int first, int top, int left, int rows, int columns,
                 bool turned) {
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_ROLLED(uint cell = get_local_id(0); cell < COLUMNS * QUADS; cell += GROUP) {
        const int quad = turned ? cell % QUADS : cell / COLUMNS;
        const int column = turned ? cell / QUADS : cell % COLUMNS;
        if (4 * quad >= TILE_H + rows - 1 || column >= TILE_W + columns - 1) continue;
        float values[CHANNELS][4];
        FOR_UNROLLED(int k = 0; k < 4; k++) {
            const int at = pixel_of(in, min(top + 4 * quad + k, in.height - 1),
                                    min(left + column, in.width - 1));
            FOR_UNROLLED(int c = 0; c < CHANNELS; c++)
                values[c][k] = load(element(in, first + c, at));
        }
        FOR_UNROLLED(int c = 0; c < CHANNELS; c++) (*tile)[c][column][quad] = pack(values[c]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// The strip's values in one plane. Beyond the tensor they are those of its edge.
INLINE void load_strip(float *values, stack from, place p, int plane) {
    FOR_UNROLLED(int s = 0; s < STRIP; s++)
        values[s] = load(element(from, plane,
                                 pixel_of(from, min(p.top + p.row + s, from.height - 1),
                                          min(p.left + p.column, from.width - 1))));
}

// Stores the strip in `count` planes from the layer's first on, as far as the tensor goes.
INLINE void store_strips(stack to, place p, float (*values)[STRIP], int count) {
    const int y = p.top + p.row, x = p.left + p.column;
    const int rows = x < to.width ? to.height - y : 0;
    FOR_UNROLLED(int k = 0; k < count; k++)
        FOR_UNROLLED(int s = 0; s < STRIP; s++)
            if (p.layer + k < to.planes && s < rows)
                store(to.data + ((p.layer + k) * to.plane_step + pixel_of(to, y + s, x)),
                      values[k][s]);
}

// An item's registers. Forward adds to `by_channel` and reads `by_tap`; backward does the reverse.
typedef struct {
    float by_tap[CHUNK][STRIP], by_channel[CHANNELS][STRIP];
    float tap_parts[CHUNK][STRIP], channel_parts[CHANNELS][STRIP]; // of compensated sums
    float next[STRIP]; // the horizontal tap that comes next
} held;

// Streams `columns` horizontal taps, from `first` on, past the staged input. Taps beyond `rows` are
// skipped, not zeroed, so that a non-finite input stays in its own windows.
INLINE void sweep(bool backward, __local stage *tile, stack hor, place p, held *h, int first,
                  int rows, int columns, int channels) {
    FOR_ROLLED(int j = 0; j < columns; j++) {
        float tap[STRIP];
        FOR_UNROLLED(int s = 0; s < STRIP; s++) tap[s] = h->next[s];
        if (first + j + 1 < hor.planes) load_strip(h->next, hor, p, first + j + 1);
        FOR_UNROLLED(int c = 0; c < CHANNELS; c++) {
            if (c >= channels) continue;
            float window[WINDOW], factor[STRIP];
            FOR_UNROLLED(int q = 0; q < WINDOW / 4; q++)
                unpack(window + 4 * q, (*tile)[c][p.column + j][p.row / 4 + q]);
            FOR_UNROLLED(int s = 0; s < STRIP; s++)
                factor[s] = backward ? h->by_channel[c][s] * tap[s] : 0;
            FOR_UNROLLED(int i = 0; i < CHUNK; i++) {
                if (i >= rows) continue;
                FOR_UNROLLED(int s = 0; s < STRIP; s++)
                    if (backward && COMPENSATED)
                        h->tap_parts[i][s] = fma(factor[s], window[i + s], h->tap_parts[i][s]);
                    else if (backward)
                        h->by_tap[i][s] += factor[s] * window[i + s];
                    else
                        factor[s] += h->by_tap[i][s] * window[i + s];
                if (COMPENSATED && !backward && (i % 4 == 3 || i == rows - 1))
                    FOR_UNROLLED(int s = 0; s < STRIP; s++) {
                        h->channel_parts[c][s] = fma(factor[s], tap[s], h->channel_parts[c][s]);
                        SETTLE(float, h->by_channel[c][s], h->channel_parts[c][s]);
                        factor[s] = 0;
                    }
            }
            if (!backward && !COMPENSATED)
                FOR_UNROLLED(int s = 0; s < STRIP; s++) h->by_channel[c][s] += factor[s] * tap[s];
        }
        if (backward && COMPENSATED)
            FOR_UNROLLED(int i = 0; i < CHUNK; i++)
                FOR_UNROLLED(int s = 0; s < STRIP; s++)
                    SETTLE(float, h->by_tap[i][s], h->tap_parts[i][s]);
    }
}

// A chunk of the `tall` vertical taps against every horizontal one, in one set of channels.
INLINE void meet(bool backward, __local stage *tile, stack in, stack hor, place p, held *h,
                 int first_channel, int top_tap, int tall, bool turned) {
    const int channels = min(in.planes - first_channel, CHANNELS),
              rows = min(tall - top_tap, CHUNK);
    load_strip(h->next, hor, p, 0);
    FOR_ROLLED(int j = 0; j < hor.planes; j += CHUNK) {
        const int columns = min(hor.planes - j, CHUNK);
        fill(tile, in, first_channel, p.top + top_tap, p.left + j, rows, columns, turned);
        // Whole chunks of RGBA and of RGB get loops without branches.
        if (rows == CHUNK && channels == 4)
            sweep(backward, tile, hor, p, h, j, CHUNK, columns, 4);
        else if (rows == CHUNK && channels == 3)
            sweep(backward, tile, hor, p, h, j, CHUNK, columns, 3);
        else
            sweep(backward, tile, hor, p, h, j, rows, columns, channels);
    }
}

TILED void forward(TENSOR(in), TENSOR(ver), TENSOR(hor), TENSOR(out)) {
    __local stage tile;
    const place p = place_of(out, CHANNELS, false);
    const stack taps = STACK(ver, p.n);
    held h;
    FOR_UNROLLED(int c = 0; c < CHANNELS; c++)
        FOR_UNROLLED(int s = 0; s < STRIP; s++) h.by_channel[c][s] = h.channel_parts[c][s] = 0;
    FOR_ROLLED(int top_tap = 0; top_tap < taps.planes; top_tap += CHUNK) {
        FOR_UNROLLED(int i = 0; i < CHUNK; i++) load_strip(h.by_tap[i], taps, p, top_tap + i);
        meet(false, &tile, STACK(in, p.n), STACK(hor, p.n), p, &h, p.layer, top_tap, taps.planes,
             false);
    }
    store_strips(STACK(out, p.n), p, h.by_channel, CHANNELS);
}

TILED void grad_taps(TENSOR(grad), TENSOR(in), TENSOR(hor), TENSOR(out), int turned) {
    __local stage tile;
    const place p = place_of(out, CHUNK, turned);
    const stack grads = STACK(grad, p.n);
    held h;
    FOR_UNROLLED(int i = 0; i < CHUNK; i++)
        FOR_UNROLLED(int s = 0; s < STRIP; s++) h.by_tap[i][s] = h.tap_parts[i][s] = 0;
    FOR_ROLLED(int first = 0; first < grads.planes; first += CHANNELS) {
        FOR_UNROLLED(int c = 0; c < CHANNELS; c++) load_strip(h.by_channel[c], grads, p, first + c);
        meet(true, &tile, STACK(in, p.n), STACK(hor, p.n), p, &h, first, p.layer, out.shape[1],
             turned);
    }
    store_strips(STACK(out, p.n), p, h.by_tap, CHUNK);
}
