// costvol and correlation:
//     out[(dy, dx), y, x] = mean over c of compare(one[c,y,x], two[c,y+dy,x+dx])
//
// A group owns TALL x WIDE offsets of TILE_H x TILE_W pixels, which are `step`, the dilation,
// apart. It stages both images, DEPTH channels at a time, while it loads the next. An item owns a
// quad of pixels and a row of offsets: in a row of 9, three quads of `two` serve 36 terms.
// Neighbouring items lie one above the other, the lower a row of offsets behind, so that they read
// the same quads.
//
// With BY_PIXEL the images are channels last, and a channels-last output leaves through local
// memory.

#define RADIUS 4
#define QUADS (TILE_W / 4)
#define WINDOW_QUADS ((WIDE + 3) / 4)
#define HALO_QUADS (QUADS + WINDOW_QUADS - 1)
#define ONE_CELLS (TILE_H * QUADS) // the quads of `one`, which those of `two` follow
#define CELLS (ONE_CELLS + (TILE_H + TALL - 1) * HALO_QUADS)

#define ITERATIONS CEIL_DIV(CELLS, GROUP)

// Where an item loads one staged quad from. Its pixels from `start` to `end` are inside the image.
typedef struct {
    const __global T *pixel;
    int plane_step, column_step, start, end;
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
    const source s = {image.data + (y * image.row_step + x * (BY_PIXEL ? image.column_step : 1)),
                      image.plane_step, image.column_step, -x, inside ? one.width - x : 0};
    return s;
}

// Loads DEPTH channels from `first` on. Quads wholly beyond the image stay as they are.
INLINE void load_quads(float4 *quads, source from, int first, int channels, int step,
                       bool aligned) {
    if (BY_PIXEL) {
        float pixels[4][DEPTH];
        FOR_UNROLLED(int k = 0; k < 4; k++)
            unpack(pixels[k], k >= from.start && k < from.end
                                  ? load_quad(from.pixel + k * from.column_step + first)
                                  : 0);
        FOR_UNROLLED(int c = 0; c < DEPTH; c++)
            quads[c] = (float4)(pixels[0][c], pixels[1][c], pixels[2][c], pixels[3][c]);
    } else if (aligned && from.start <= 0 && from.end >= 4) {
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

// `results` is [pixel][offset].
INLINE void store_pixels(stack to, int2 corner, const __local float *results) {
    const int item = get_local_id(0), skipped = GROUP / to.planes, further = GROUP % to.planes;
    int pixel = item / to.planes, plane = item % to.planes;
#pragma unroll 4
    for (int at = item; at < TILE_H * TILE_W * to.planes; at += GROUP) {
        const int y = corner.y + (uint)pixel / TILE_W, x = corner.x + (uint)pixel % TILE_W;
        if (y < to.height && x < to.width)
            store(to.data + (pixel_of(to, y, x) + plane), results[at]);
        pixel += skipped, plane += further;
        if (plane >= to.planes) plane -= to.planes, pixel++;
    }
}

TILED void forward(TENSOR(one), TENSOR(two), TENSOR(out), int radius, int step, int aligned) {
    __local float4 memory[BY_PIXEL ? TILE_H * QUADS * TALL * WIDE : DEPTH * CELLS];
    __local float4(*tile)[CELLS] = (__local float4(*)[CELLS])memory;
    const int channels = one.shape[1], height = one.shape[2], width = one.shape[3];
    uint n = get_group_id(0);
    const int side = 2 * radius + 1, reach = max(radius, RADIUS);
    int2 corner = 0, offset = -reach;
    if (step > 1 || radius > RADIUS) {
        corner.x = divmod32(&n, step), corner.y = divmod32(&n, step);
        offset.x += divmod32(&n, CEIL_DIV(side, WIDE)) * WIDE;
        offset.y += divmod32(&n, CEIL_DIV(side, TALL)) * TALL;
    }
    corner.x += divmod32(&n, CEIL_DIV(width, TILE_W * step)) * TILE_W * step;
    corner.y += divmod32(&n, CEIL_DIV(height, TILE_H * step)) * TILE_H * step;
    const uint item = get_local_id(0);
    const int quad = item / 2 % QUADS, row = item / (2 * QUADS) % (TILE_H / 2) * 2 + item % 2;
    const int dy = (item / (QUADS * TILE_H) + item % 2 * (TALL - 1)) % TALL;

    source sources[ITERATIONS];
    float4 next[ITERATIONS][DEPTH];
    FOR_UNROLLED(int iteration = 0; iteration < ITERATIONS; iteration++) {
        sources[iteration] =
            source_of(iteration * GROUP + item, STACK(one, n), STACK(two, n), corner, offset, step);
        FOR_UNROLLED(int c = 0; c < DEPTH; c++) next[iteration][c] = 0;
        load_quads(next[iteration], sources[iteration], 0, channels, step, aligned);
    }

    float4 sums[WIDE];
    FOR_UNROLLED(int k = 0; k < WIDE; k++) sums[k] = 0;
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
            float others[4 * WINDOW_QUADS];
            FOR_UNROLLED(int q = 0; q < WINDOW_QUADS; q++)
                unpack(others + 4 * q, tile[c][ONE_CELLS + (row + dy) * HALO_QUADS + quad + q]);
            FOR_UNROLLED(int dx = 0; dx < WIDE; dx++)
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
    if (BY_PIXEL && apart == 1) {
        __local float *own =
            (__local float *)memory + ((row * QUADS + quad) * 4 * side + i) * side + first_j;
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_UNROLLED(int k = 0; k < WIDE; k++) {
            float values[4];
            unpack(values, sums[k] * scale);
            FOR_UNROLLED(int p = 0; p < 4; p++)
                if (within(i, side) && within(first_j + k, side))
                    own[p * side * side + k] = values[p];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        store_pixels(STACK(out, n), corner, (__local float *)memory);
        return;
    }
    __global T *to = AT(out, n, i * side + first_j, y, x);
    if (aligned && end == 4) {
        FOR_UNROLLED(int k = 0; k < WIDE; k++)
            if (within(first_j + k, side)) store_quad(to + k * apart, sums[k] * scale);
        return;
    }
    FOR_ROLLED(int at = 0; at < end; at += step)
        FOR_UNROLLED(int k = 0; k < WIDE; k++) {
            if (within(first_j + k, side))
                store(to + at * (BY_PIXEL ? (int)out.stride[3] : 1) + k * apart, sums[k].x * scale);
            sums[k] = sums[k].yzwx;
        }
}
