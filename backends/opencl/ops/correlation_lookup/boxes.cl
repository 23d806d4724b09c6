// A tile of TILE_H x TILE_W queries, and the boxes around their windows. Where the flow is smooth
// one box holds them all.

#define QUERIES (TILE_H * TILE_W)

typedef struct {
    uint members;
    int2 low, size;
} box;

INLINE box next_box(const __local int2 *firsts, uint waiting, layout image, int side) {
    const int2 leader = firsts[31 - clz(waiting & -waiting)];
    int2 low = INT_MAX, high = INT_MIN;
    uint members = 0;
    for (int q = 0; q < QUERIES; q++)
        if (waiting >> q & 1 && is_near(leader, firsts[q]))
            members |= 1u << q, low = min(low, firsts[q]), high = max(high, firsts[q]);
    low = max(low, (int2)0); // Oclgrind errs with a scalar here
    const box b = {members, low,
                   min(high + side + 1, (int2)((int)image.shape[3], (int)image.shape[2])) - low};
    return b;
}

INLINE position query_of(position tile, int q) {
    tile.y = tile.y * TILE_H + q / TILE_W, tile.x = tile.x * TILE_W + q % TILE_W;
    return tile;
}

INLINE int2 place_of(box b, int pixel) {
    return b.low + (int2)(pixel % b.size.x, pixel / b.size.x);
}

// Stores each window's first cell, and returns a bit for each that meets the level. It holds a
// barrier.
INLINE uint find_windows(__local int2 *firsts, LEVEL, position tile) {
    const position own = query_of(tile, get_local_id(0));
    if (get_local_id(0) < QUERIES)
        firsts[get_local_id(0)] = own.y < coords.shape[2] && own.x < coords.shape[3]
                                      ? window_of(PASS_LEVEL, own).first
                                      : (int2)-256;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint waiting = 0;
    for (int q = 0; q < QUERIES; q++) waiting |= (uint)meets(level, firsts[q], side) << q;
    return waiting;
}
