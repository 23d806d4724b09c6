// The features' gradients, from the weights in `cells`, over the boxes of boxes.cl:
//     grad_one[query] += sum of weight level[pixel]      sums[pixel] += sum of weight one[query]
//
// A group owns a tile of queries in GROUP channels, and stages the weights of CHUNK pixels at a
// time. An item owns a channel, with every query's feature and sum. A pixel costs it one load, one
// atomic, and two multiply-adds for each query in the rows of the tile whose windows reach it.

#define CHUNK (GROUP / TILE_H)
#define AT_ONCE 4

typedef struct {
    float4 weights[CHUNK][QUERIES / 4];
    uchar4 queries[CHUNK]; // a bit for each whose window holds the pixel
    int2 places[CHUNK];
} chunk;

// An item stages one row of the tile for one pixel.
INLINE void stage_weights(__local chunk *k, TENSOR(cells), int side, position tile,
                          const __local int2 *firsts, box b, int start) {
    const int i = get_local_id(0) / TILE_H, row = get_local_id(0) % TILE_H;
    const int pixels = b.size.x * b.size.y;
    const int2 place = place_of(b, min(start + i, pixels - 1));
    float weights[TILE_W];
    uint holding = 0;
    FOR_UNROLLED(int x = 0, q = row * TILE_W; x < TILE_W; x++, q++) {
        const int2 cell = place - firsts[q];
        const bool holds = start + i < pixels && b.members >> q & 1 && within(cell.x, side + 1) &&
                           within(cell.y, side + 1);
        weights[x] = holds ? *cell_of(PASS(cells), side, query_of(tile, q), cell) : 0;
        holding |= holds << x;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    k->weights[i][2 * row] = pack(weights), k->weights[i][2 * row + 1] = pack(weights + 4);
    ((__local uchar *)(k->queries + i))[row] = holding;
    if (row == 0) k->places[i] = place;
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Returns the pixel's term. A weight of 0 would pass on a value that is not finite to a query that
// does not depend on it, so with `by_bits` each query is taken by its bit.
INLINE float add_pixel(const __local chunk *k, int i, float other, const float *own, float *parts,
                       bool by_bits) {
    const uchar4 all = k->queries[i];
    const uint rows[TILE_H] = {all.x, all.y, all.z, all.w};
    float terms[2] = {0, 0};
    FOR_UNROLLED(int row = 0; row < TILE_H; row++) {
        if (!rows[row]) continue;
        float weights[TILE_W];
        unpack(weights, k->weights[i][2 * row]), unpack(weights + 4, k->weights[i][2 * row + 1]);
        FOR_UNROLLED(int x = 0, q = row * TILE_W; x < TILE_W; x++, q++) {
            if (by_bits && !(rows[row] >> x & 1)) continue;
            parts[q] += weights[x] * other, terms[x % 2] += weights[x] * own[q];
        }
    }
    return terms[0] + terms[1];
}

TILED void features(TENSOR(one), LEVEL, SUMS, TENSOR(totals), TENSOR(gradient)) {
    __local chunk k;
    __local int2 firsts[QUERIES];
    const int channels = one.shape[1], height = one.shape[2], width = one.shape[3];
    const position tile = position_of(get_group_id(0), CEIL_DIV(channels, GROUP),
                                      CEIL_DIV(height, TILE_H), CEIL_DIV(width, TILE_W));
    const bool exists = tile.c * GROUP + get_local_id(0) < channels;
    const int c = exists ? tile.c * GROUP + get_local_id(0) : 0;
    float own[QUERIES], parts[QUERIES];
    bool is_finite = true;
    FOR_UNROLLED(int q = 0; q < QUERIES; q++) {
        const position at = query_of(tile, q);
        own[q] = GET(one, at.n, c, min(at.y, height - 1), min(at.x, width - 1)), parts[q] = 0;
    }
    FOR_UNROLLED(int q = 0; q < QUERIES; q++) is_finite &= isfinite(own[q]);

    for (uint waiting = find_windows(firsts, PASS_LEVEL, tile); waiting;) {
        const box b = next_box(firsts, waiting, level, side);
        waiting &= ~b.members;
        FOR_ROLLED(int start = 0; start < b.size.x * b.size.y; start += CHUNK) {
            stage_weights(&k, PASS(cells), side, tile, firsts, b, start);
            float next[AT_ONCE];
            FOR_UNROLLED(int j = 0; j < AT_ONCE; j++)
                next[j] = GET(level, tile.n, c, k.places[j].y, k.places[j].x);
            FOR_ROLLED(int i = 0; i < min(b.size.x * b.size.y - start, CHUNK); i += AT_ONCE) {
                float others[AT_ONCE], size = 0;
                FOR_UNROLLED(int j = 0; j < AT_ONCE; j++) {
                    const int2 place = k.places[min(i + AT_ONCE + j, CHUNK - 1)];
                    others[j] = next[j], size += fabs(others[j]);
                    next[j] = GET(level, tile.n, c, place.y, place.x);
                }
                FOR_UNROLLED(int j = 0; j < AT_ONCE; j++) {
                    const float term = is_finite && isfinite(size)
                                           ? add_pixel(&k, i + j, others[j], own, parts, false)
                                           : add_pixel(&k, i + j, others[j], own, parts, true);
                    if (PRESENT(sums) && exists)
                        add_to_sum(PASS_SUMS, tile.n, k.places[i + j].y, k.places[i + j].x, c,
                                   term);
                }
            }
        }
    }
    if (!PRESENT(totals) || !exists) return;
    FOR_UNROLLED(int q = 0; q < QUERIES; q++) {
        const position at = query_of(tile, q);
        own[q] =
            depth ? *AT_AS(float, totals, at.n, min(at.y, height - 1), min(at.x, width - 1), c) : 0;
    }
    FOR_UNROLLED(int q = 0; q < QUERIES; q++) {
        const position at = query_of(tile, q);
        if (at.y >= height || at.x >= width) continue;
        if (PRESENT(gradient))
            SET(gradient, at.n, c, at.y, at.x, own[q] + parts[q]);
        else
            *AT_AS(float, totals, at.n, at.y, at.x, c) = own[q] + parts[q];
    }
}
