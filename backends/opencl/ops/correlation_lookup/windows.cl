// RAFT's lookup, a level at a time. A query's window is `side` x `side` samples, which share one
// fraction, and so lie among (side + 1)^2 cells. `cells`, [N, cell, H, W], holds a float for each:
// its dot product with the query, or in the backward its weight.

#define LEVEL TENSOR(coords), TENSOR(level), TENSOR(cells), int depth, int side
#define PASS_LEVEL PASS(coords), PASS(level), PASS(cells), depth, side

typedef struct {
    int2 first;           // cell
    float2 before, after; // the shares of a sample's corners
    int is_nan;
} window;

// A NaN counts as far away.
INLINE window window_of(LEVEL, position q) {
    const float2 centre =
        (float2)(GET_ANY(coords, q.n, 0, q.y, q.x), GET_ANY(coords, q.n, 1, q.y, q.x)) *
        ldexp(1.0f, -depth);
    const float2 at = all(fabs(centre) < 0x1.000004p30f) ? centre : (float2)-256, whole = floor(at);
    const window w = {max(convert_int2(whole), (int2)-256) - side / 2,
                      select(whole + 1 - at, (float2)1, at == whole), at - whole,
                      any(isnan(centre))};
    return w;
}

INLINE bool holds(layout image, int2 at) {
    return within(at.y, image.shape[2]) && within(at.x, image.shape[3]);
}

INLINE __global float *cell_of(TENSOR(cells), int side, position q, int2 cell) {
    return AT_AS(float, cells, q.n, cell.y *(side + 1) + cell.x, q.y, q.x);
}

// Stores the dot of one cell, if that is inside the level.
INLINE void multiply_cell(TENSOR(one), LEVEL, position q, int2 first, int index) {
    const int2 cell = (int2)(index % (side + 1), index / (side + 1)), at = first + cell;
    if (!holds(level, at)) return;
    float sum = 0;
    for (long c = 0; c < one.shape[1]; c++)
        sum += GET(one, q.n, c, q.y, q.x) * GET(level, q.n, c, at.y, at.x);
    *cell_of(PASS(cells), side, q, cell) = sum;
}

// Whether two windows start near enough to share a box.
INLINE bool is_near(int2 first, int2 other) {
    return all(abs(first - other) <= 12);
}

INLINE bool meets(layout image, int2 first, int side) {
    return all(first + side >= 0) && first.y < image.shape[2] && first.x < image.shape[3];
}
