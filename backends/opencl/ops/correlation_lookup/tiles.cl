// The dots of windows.cl, as a product of a tile's queries and the pixels of a box (boxes.cl).
// Scattered windows are multiplied cell by cell.
//
// A group owns TILE_H x TILE_W queries, and stages DEPTH channels of them and of GROUP pixels at a
// time, while it loads the next. An item owns 8 queries by 4 pixels.

#define DEPTH 16
#define STAGED                                                                                     \
    100 // windows of up to so many cells leave through local memory, a row of the tile at once

// Four channels of a pixel from `first` on, with zeros past the last.
INLINE float4 load_channels(stack image, int pixel, int first, bool has_quads) {
    if (has_quads) return first < image.planes ? load_quad(image.data + pixel + first) : 0;
    float values[4];
    FOR_UNROLLED(int c = 0; c < 4; c++)
        values[c] = first + c < image.planes ? load(element(image, first + c, pixel)) : 0;
    return pack(values);
}

TILED void multiply(TENSOR(one), LEVEL, int has_quads) {
    __local float4 owns[DEPTH / 4][QUERIES + 2],
        others[DEPTH / 4][GROUP + 2]; // padded for the banks
    __local float dots[STAGED][QUERIES + 1];
    __local int2 firsts[QUERIES];
    const int item = get_local_id(0), height = one.shape[2], width = one.shape[3];
    const position tile =
        position_of(get_group_id(0), 1, CEIL_DIV(height, TILE_H), CEIL_DIV(width, TILE_W));
    const position own = query_of(tile, item / 4);
    const bool exists = own.y < height && own.x < width;
    const stack ones = STACK(one, tile.n), twos = STACK(level, tile.n);
    const int own_pixel = exists ? pixel_of(ones, own.y, own.x) : 0;
    const int staged = cells.shape[1] <= STAGED ? cells.shape[1] : 0;
    for (int index = item / QUERIES; index < staged; index += GROUP / QUERIES)
        dots[index][item % QUERIES] = 0;
    uint waiting = find_windows(firsts, PASS_LEVEL, tile);

    uint alone = 0;
    while (waiting) {
        const box b = next_box(firsts, waiting, level, side);
        const int pixels = popcount(b.members) > 4 ? b.size.x * b.size.y : 0;
        waiting &= ~b.members, alone |= pixels ? 0 : b.members;
        for (int start = 0; start < pixels; start += GROUP) {
            float sums[8][4] = {{0}};
            float4 next[DEPTH / 4], next_own;
            // Four neighbouring items load one pixel's channels.
            int from[DEPTH / 4];
            FOR_UNROLLED(int k = 0; k < DEPTH / 4; k++) {
                const int2 place = place_of(b, min(start + k * QUERIES + item / 4, pixels - 1));
                from[k] = pixel_of(twos, place.y, place.x);
                next[k] = load_channels(twos, from[k], item % 4 * 4, has_quads);
            }
            next_own = load_channels(ones, own_pixel, item % 4 * 4, has_quads);
            FOR_ROLLED(int first = DEPTH; first < ones.planes + DEPTH; first += DEPTH) {
                barrier(CLK_LOCAL_MEM_FENCE);
                FOR_UNROLLED(int k = 0; k < DEPTH / 4; k++) {
                    others[item % 4][k * QUERIES + item / 4] = next[k];
                    next[k] = load_channels(twos, from[k], first + item % 4 * 4, has_quads);
                }
                owns[item % 4][item / 4] = next_own;
                next_own = load_channels(ones, own_pixel, first + item % 4 * 4, has_quads);
                barrier(CLK_LOCAL_MEM_FENCE);
                FOR_ROLLED(int k = 0; k < (start + item / 32 * 32 < pixels ? DEPTH / 4 : 0); k++) {
                    float4 two[4];
                    FOR_UNROLLED(int p = 0; p < 4; p++)
                        two[p] = others[k][item / 32 * 32 + item / 4 % 8 + 8 * p];
                    FOR_UNROLLED(int q = 0; q < 8; q++) {
                        const float4 a = owns[k][4 * q + item % 4];
                        FOR_UNROLLED(int p = 0; p < 4; p++)
                            sums[q][p] = sums[q][p] + a.x * two[p].x + a.y * two[p].y +
                                         a.z * two[p].z + a.w * two[p].w;
                    }
                }
            }
            FOR_UNROLLED(int p = 0; p < 4; p++) {
                const int index = start + item / 32 * 32 + item / 4 % 8 + 8 * p;
                FOR_UNROLLED(int i = 0; i < 8; i++) {
                    const int q = 4 * i + item % 4;
                    const int2 cell = place_of(b, index) - firsts[q];
                    if (!(index < pixels && b.members >> q & 1 && within(cell.x, side + 1) &&
                          within(cell.y, side + 1)))
                        continue;
                    if (staged)
                        dots[cell.y * (side + 1) + cell.x][q] = sums[i][p];
                    else
                        *cell_of(PASS(cells), side, query_of(tile, q), cell) = sums[i][p];
                }
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const position to = query_of(tile, item % QUERIES);
    if (to.y < height && to.x < width && !(alone >> item % QUERIES & 1))
        for (int index = item / QUERIES; index < staged; index += GROUP / QUERIES)
            *AT_AS(float, cells, to.n, index, to.y, to.x) = dots[index][item % QUERIES];
    for (int q = 0; q < QUERIES; q++)
        for (int index = item; alone >> q & 1 && index < cells.shape[1]; index += GROUP)
            multiply_cell(PASS(one), PASS_LEVEL, query_of(tile, q), firsts[q], index);
}
