// costvol and correlation:
//     out[(dy, dx), y, x] = mean over c of compare(one[c,y,x], two[c,y+dy,x+dx])
//
// A group owns 9 x 9 offsets of TILE_H x TILE_W pixels, which are `step`, the dilation, apart. It
// stages both images, DEPTH channels at a time, while it loads the next. An item owns a quad of
// pixels and a row of offsets: three quads of `two` serve 36 terms. Neighbouring items lie one
// above the other, the lower a row of offsets behind, so that they read the same quads.

#define RADIUS 4
#define SIDE 9
#define QUADS (TILE_W / 4)
#define HALO_QUADS (QUADS + 2)
#define ONE_CELLS (TILE_H * QUADS) // the quads of `one`, which those of `two` follow
#define CELLS (ONE_CELLS + (TILE_H + 2 * RADIUS) * HALO_QUADS)

#define ITERATIONS CEIL_DIV(CELLS, GROUP)

// Where an item loads one staged quad from. Its pixels from `start` to `end` are inside the image.
typedef struct {
    const __global T *pixel;
    int plane_step, start, end;
} source;

// `corner` is the tile's first pixel, and `offset` its first offset, in steps.
INLINE source source_of(uint cell, stack one, stack two, int2 corner, int2 offset, int step) {
    const bool of_two = cell >= ONE_CELLS;
    const int y =
        corner.y + step * (int)(of_two ? (cell - ONE_CELLS) / HALO_QUADS + offset.y : cell / QUADS);
    const int x = corner.x + step * (int)(of_two ? (cell - ONE_CELLS) % HALO_QUADS * 4 + offset.x
                                                 : cell % QUADS * 4);
    const stack image = of_two ? two : one;
    const bool inside = cell < CELLS && within(y, one.height);
    const source s = {image.data + (y * image.row_step + x), image.plane_step, -x,
                      inside ? one.width - x : 0};
    return s;
}

// Loads DEPTH channels from `first` on. Quads wholly beyond the image stay as they are.
INLINE void load_quads(float4 *quads, source from, int first, int channels, int step,
                       bool aligned) {
    if (aligned && from.start <= 0 && from.end >= 4) {
        FOR_UNROLLED(int c = 0; c < DEPTH; c++)
            quads[c] = load_quad(from.pixel + min(first + c, channels - 1) * from.plane_step);
    } else if (from.end > 0 && from.start < 4 * step) {
        FOR_UNROLLED(int c = 0; c < DEPTH; c++) {
            const __global T *start = from.pixel + min(first + c, channels - 1) * from.plane_step;
            float values[4];
            FOR_UNROLLED(int k = 0; k < 4; k++)
                values[k] =
                    k * step >= from.start && k * step < from.end ? load(start + k * step) : 0;
            quads[c] = pack(values);
        }
    }
}

TILED void forward(TENSOR(one), TENSOR(two), TENSOR(out), int radius, int step, int aligned) {
    __local float4 tile[DEPTH][CELLS];
    const int channels = one.shape[1], height = one.shape[2], width = one.shape[3];
    uint n = get_group_id(0);
    const int side = 2 * radius + 1, bands = CEIL_DIV(side, SIDE), reach = max(radius, RADIUS);
    int2 corner = 0, offset = -reach;
    if (step * bands > 1) {
        corner.x = divmod32(&n, step), corner.y = divmod32(&n, step);
        offset.x += divmod32(&n, bands) * SIDE, offset.y += divmod32(&n, bands) * SIDE;
    }
    corner.x += divmod32(&n, CEIL_DIV(width, TILE_W * step)) * TILE_W * step;
    corner.y += divmod32(&n, CEIL_DIV(height, TILE_H * step)) * TILE_H * step;
    const uint item = get_local_id(0);
    const int quad = item / 2 % QUADS, row = item / (2 * QUADS) % (TILE_H / 2) * 2 + item % 2;
    const int dy = (item / (QUADS * TILE_H) + item % 2 * (SIDE - 1)) % SIDE;

    source sources[ITERATIONS];
    float4 next[ITERATIONS][DEPTH];
    FOR_UNROLLED(int iteration = 0; iteration < ITERATIONS; iteration++) {
        sources[iteration] =
            source_of(iteration * GROUP + item, STACK(one, n), STACK(two, n), corner, offset, step);
        FOR_UNROLLED(int c = 0; c < DEPTH; c++) next[iteration][c] = 0;
        load_quads(next[iteration], sources[iteration], 0, channels, step, aligned);
    }

    float4 sums[SIDE];
    FOR_UNROLLED(int k = 0; k < SIDE; k++) sums[k] = 0;
    FOR_ROLLED(int first = 0; first < channels; first += DEPTH) {
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_UNROLLED(int iteration = 0, cell = item; iteration < ITERATIONS;
                     iteration++, cell += GROUP) {
            if (cell >= CELLS) continue;
            FOR_UNROLLED(int c = 0; c < DEPTH; c++) tile[c][cell] = next[iteration][c];
            if (first + DEPTH < channels)
                load_quads(next[iteration], sources[iteration], first + DEPTH, channels, step,
                           aligned);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        const int count = min(channels - first, DEPTH);
#pragma unroll 2
        for (int c = 0; c < count; c++) {
            const float4 own = tile[c][row * QUADS + quad];
            float others[12];
            FOR_UNROLLED(int q = 0; q < 3; q++)
                unpack(others + 4 * q, tile[c][ONE_CELLS + (row + dy) * HALO_QUADS + quad + q]);
            FOR_UNROLLED(int dx = 0; dx < SIDE; dx++)
                if (L1)
                    sums[dx] += fabs(own - pack(others + dx));
                else
                    sums[dx] += own * pack(others + dx);
        }
    }

    const int y = corner.y + row * step, x = corner.x + 4 * quad * step;
    const int i = offset.y + radius + dy, first_j = offset.x + radius, apart = out.stride[1];
    const int end = y < height && within(i, side) ? min(width - x, 4 * step) : 0;
    const float scale = 1.0f / channels;
    __global T *to = AT(out, n, i * side + first_j, y, x);
    if (aligned && end == 4) {
        FOR_UNROLLED(int k = 0; k < SIDE; k++)
            if (within(first_j + k, side)) store_quad(to + k * apart, sums[k] * scale);
        return;
    }
    FOR_ROLLED(int at = 0; at < end; at += step)
        FOR_UNROLLED(int k = 0; k < SIDE; k++) {
            if (within(first_j + k, side)) store(to + at + k * apart, sums[k].x * scale);
            sums[k] = sums[k].yzwx;
        }
}
