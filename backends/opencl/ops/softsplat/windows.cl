// softsplat of up to four planes, the weight's included, where lists for the whole image would cost
// more than the data.
//
// A group takes a tile of sources and keeps their lists in local memory, one for each pixel of a
// window around where the tile's middle lands. An item for each such pixel walks its list, and adds
// the result to the image's sums with one atomic a plane. Corners that stray outside the window add
// themselves. `sums` is dense float32: the output itself, or planes that `finish` divides and
// rounds.

#define SOURCES (TILE_W * TILE_H)
#define EACH (SOURCES / GROUP)
#define WINDOW_W 64
#define WINDOW_H (TILE_H + 24)

// Neighbouring items take a patch of pixels, whose rows are 32 bytes long and lie in different
// banks.
#define PATCH_W 8
#define PATCH_H 4
#define PITCH (WINDOW_W + PATCH_W)

// An entry is a corner of a source, of number corner * SOURCES + source.
#define END 0xffff

TILED void clear(TENSOR(sums)) {
    const long first = 4 * get_global_id(0), count = element_count(sums);
    __global float *to = AT_AS(float, sums, 0, 0, 0, 0) + first;
    if (first + 4 <= count)
        *(__global float4 *)to = 0;
    else
        for (int i = 0; first + i < count; i++) to[i] = 0;
}

INLINE void add_pixel(__global float *image, layout sums, int y, int x, float4 four,
                      bool weighted) {
    float terms[4];
    unpack(terms, four);
    __global float *to = image + (y * (int)sums.shape[3] + x);
    // The division can make subnormal terms count, and add_atomically may flush them.
    if (weighted && any(fabs(four) < 0x1p-100f)) {
        FOR_ROLLED(int c = 0; c < sums.shape[1]; c++, four = four.yzwx)
            if (four.x != 0) add_by_exchange(to + c * sums.stride[1], four.x);
        return;
    }
    FOR_UNROLLED(int c = 0; c < 4; c++)
        if (c < sums.shape[1]) add_atomically(to + c * sums.stride[1], terms[c]);
}

TILED void add_windows(TENSOR(in), TENSOR(flow), TENSOR(metric), int mode, TENSOR(sums)) {
    __local int heads[WINDOW_H * PITCH];
    __local ushort successors[4 * SOURCES];
    __local float shares[4 * SOURCES];
    __local float4 values[SOURCES];
    const int height = in.shape[2], width = in.shape[3];
    const uint item = get_local_id(0);
    uint n = get_group_id(0);
    const int tile_left = divmod32(&n, CEIL_DIV(width, TILE_W)) * TILE_W;
    const int tile_top = divmod32(&n, CEIL_DIV(height, TILE_H)) * TILE_H;
    const int x = tile_left + item % TILE_W, first_y = tile_top + item / TILE_W;
    __global float *image = AT_AS(float, sums, n, 0, 0, 0);

    const stack planes = STACK(in, n);
    const position middle = {n, 0, min(tile_top + TILE_H / 2, height - 1),
                             min(tile_left + TILE_W / 2, width - 1)};
    const float2 drift = flow_at(PASS(flow), middle);
    float2 motions[EACH];
    float loaded[EACH][4], weights[EACH];
    FOR_UNROLLED(int i = 0; i < EACH; i++) {
        const position p = {n, 0, min(first_y + i * (GROUP / TILE_W), height - 1),
                            min(x, width - 1)};
        FOR_UNROLLED(int c = 0; c < 4; c++)
            loaded[i][c] =
                c < planes.planes ? load(element(planes, c, p.y * planes.row_step + p.x)) : 1;
        motions[i] = flow_at(PASS(flow), p);
        weights[i] = weight_of(metric_at(PASS(metric), p), mode);
    }
    FOR_UNROLLED(int at = 0; at < WINDOW_H * PITCH; at += GROUP)
        if (at + item < WINDOW_H * PITCH) heads[at + item] = END;
    // fmin turns NaN into its bound.
    const int top = (int)fmax(fmin(middle.y + drift.y, height), 0) - WINDOW_H / 2;
    const int left =
        ((int)fmax(fmin(middle.x + drift.x, width), 0) - (WINDOW_W - PATCH_W) / 2) & -PATCH_W;
    barrier(CLK_LOCAL_MEM_FENCE);

    FOR_UNROLLED(int i = 0; i < EACH; i++) {
        const int y = first_y + i * (GROUP / TILE_W), source = i * GROUP + item;
        int2 cell;
        if (y >= height || x >= width || !land(motions[i], y, x, height, width, &cell)) continue;
        values[source] = pack(loaded[i]);
        FOR_UNROLLED(int k = 0; k < 4; k++) {
            const int row = cell.y - 1 + k / 2, column = cell.x - 1 + k % 2,
                      entry = k * SOURCES + source;
            if (!within(row, height) || !within(column, width)) continue;
            const float share =
                weights[i] * (share_of(motions[i].x, k % 2) * share_of(motions[i].y, k / 2));
            if (within(row - top, WINDOW_H) && within(column - left, WINDOW_W)) {
                shares[entry] = share;
                successors[entry] = atomic_xchg(&heads[(row - top) * PITCH + column - left], entry);
            } else {
                add_pixel(image, sums, row, column, share * pack(loaded[i]), PRESENT(metric));
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Items take patches along diagonals, so that each has its share of the window's middle.
    FOR_UNROLLED(uint down = 0; down < WINDOW_H / PATCH_H; down++) {
        const int row = down * PATCH_H + item / PATCH_W % PATCH_H;
        const int column =
            (item / (PATCH_W * PATCH_H) + 3 * down) * PATCH_W % WINDOW_W + item % PATCH_W;
        uint entry = heads[row * PITCH + column];
        if (entry == END) continue;
        float4 total = 0;
        do {
            total += shares[entry] * values[entry % SOURCES];
            entry = successors[entry];
        } while (entry != END);
        add_pixel(image, sums, top + row, left + column, total, PRESENT(metric));
    }
}

TILED void finish(TENSOR(sums), TENSOR(out), int mode, int eps) {
    const long item = get_global_id(0);
    if (item >= out.shape[0] * out.shape[2] * out.shape[3]) return;
    const position p = position_of(item, 1, out.shape[2], out.shape[3]);
    const __global float *from = AT_AS(float, sums, p.n, 0, p.y, p.x);
    float values[4];
    FOR_UNROLLED(int c = 0; c < 4; c++) values[c] = c < out.shape[1] ? from[c * sums.stride[1]] : 0;
    bool moves;
    divide(values, 4, divisor_of(from[(sums.shape[1] - 1) * sums.stride[1]], mode, eps, &moves));
    FOR_UNROLLED(int c = 0; c < 4; c++)
        if (c < out.shape[1]) SET(out, p.n, c, p.y, p.x, values[c]);
}
