/* sepconv's input gradient, gathered:
 *     grad_input[c, Y, X] = sum over y of (sum over j of
 *         vertical[Y - y, y, X - j] (grad[c, y, X - j] horizontal[j, y, X - j]))
 *
 * An item is a band of rows by TILE columns, for GROUP channels. For each row y of pixels that
 * reaches it, the bracket is packed as [vector, j, channel], already shifted, and meets DEPTH
 * planes of `vertical` at a time. Both factors are 0 beside the image. */
#include "backends/cpu/ops/sepconv/sepconv.h"

enum { LEAST_ROWS = 2 * DEPTH, MOST_ROWS = 96 };

typedef struct job {
    const avk_sepconv_backward_desc *op;
    void *workspace;
    int64_t height, width, tall, wide;
    int64_t band, bands, tiles, groups;
    int64_t pitch; /* in vectors, of a row of the pixels that reach a tile */
    tiling tiling;
} job;

static job plan(const avk_call *call) {
    const avk_sepconv_backward_desc *op = call->desc;
    const int64_t *shape = op->input.shape, *taps = op->vertical.shape;
    job j = {op, call->workspace, taps[2], taps[3], taps[1], op->horizontal.shape[1]};
    j.tiles = avk_ceil_div(shape[3], TILE);
    j.groups = avk_ceil_div(shape[1], GROUP);
    const int64_t strips = shape[0] * j.groups * j.tiles;
    j.band = avk_round_up(rows_per_item(call, strips, shape[2], LEAST_ROWS, MOST_ROWS), DEPTH);
    j.bands = avk_ceil_div(shape[2], j.band);
    j.pitch = avk_ceil_div(TILE + j.wide - 1, LANES);
    j.tiling.items = strips * j.bands;
    const int64_t sums = (1 + (op->compensated != 0)) * j.band;
    j.tiling.floats =
        LANES * ((sums + j.wide) * VECTORS * GROUP + (j.band + GROUP + j.wide) * j.pitch);
    return j;
}

typedef struct tile {
    int64_t n, c, top, left, channels, rows, columns, vectors;
    vec *sums;       /* [row, vector, channel]; if compensated, then what they have rounded off */
    vec *bracket;    /* [vector, j, channel] */
    vec *vertical;   /* [row, pitch], from column left - wide + 1 on */
    vec *grad;       /* [channel, pitch], likewise */
    vec *horizontal; /* [j, pitch], likewise, where that tensor's rows are not dense */
} tile;

static tile tile_at(const job *j, int64_t item, vec *scratch) {
    const int64_t *shape = j->op->input.shape;
    tile t = {.left = split(&item, j->tiles) * TILE, .sums = scratch};
    t.top = split(&item, j->bands) * j->band;
    t.c = split(&item, j->groups) * GROUP;
    t.n = item;
    t.channels = avk_min(GROUP, shape[1] - t.c);
    t.rows = avk_min(j->band, shape[2] - t.top);
    t.columns = avk_min(TILE, shape[3] - t.left);
    t.vectors = avk_ceil_div(t.columns, LANES);
    t.bracket = t.sums + (1 + (j->op->compensated != 0)) * j->band * VECTORS * GROUP;
    t.vertical = t.bracket + j->wide * VECTORS * GROUP;
    t.grad = t.vertical + j->band * j->pitch;
    t.horizontal = t.grad + GROUP * j->pitch;
    return t;
}

/* The taps that bring some pixel to vector v. */
static int64_t first_tap(const job *j, const tile *t, int64_t v) {
    return avk_max(t->left + v * LANES - j->width + 1, 0);
}

static int64_t end_tap(const job *j, const tile *t, int64_t v) {
    return avk_min(t->left + (v + 1) * LANES, j->wide);
}

/* Some channels of the pixels in row y that reach the tile. */
static void read_reach(vec *to, const job *j, const tile *t, const avk_tensor *from, int64_t first,
                       int64_t count, int64_t y) {
    const channel_rows rows = at_most(channel_rows_of(from, t->n, first, y), count);
    read_channels(to, (steps){j->pitch, 1}, j->pitch, &rows, t->left - j->wide + 1);
}

INLINE void pack_bracket(const job *j, const tile *t, int64_t y, int channels) {
    const int64_t wide = j->wide, pitch = j->pitch * LANES;
    channel_rows taps = channel_rows_of(&j->op->horizontal, t->n, 0, y);
    int64_t left = t->left;
    if (taps.apart != 1) {
        read_reach(t->horizontal, j, t, &j->op->horizontal, 0, wide, y);
        taps = rows_in_array(t->horizontal, wide, j->pitch), left = wide - 1;
    }
    read_reach(t->grad, j, t, &j->op->grad_output, t->c, channels, y);
    for (int64_t tap = 0; tap < wide; tap++) {
        const row horizontal = row_at(&taps, tap);
        const float *grad = (const float *)t->grad + wide - 1 - tap;
        for (int64_t v = 0; v < t->vectors; v++) {
            const vec weight = get_padded(horizontal, left + v * LANES - tap, taps.width);
            vec *to = t->bracket + (v * wide + tap) * GROUP;
            UNROLLED(c, channels) to[c] = weight * load(grad + c * pitch + v * LANES);
        }
    }
}

/* How many of the tile's rows row y of the pixels reaches, and the first of them. */
static int64_t rows_reached(const job *j, const tile *t, int64_t y, int64_t *first) {
    *first = avk_max(y - t->top, 0);
    return avk_min(y + j->tall - t->top, t->rows) - *first;
}

static void look_ahead(lookahead *next, const job *j, const tile *t, int64_t y) {
    const avk_sepconv_backward_desc *op = j->op;
    start_lookahead(next);
    int64_t first;
    const int64_t count = rows_reached(j, t, y, &first), x = avk_max(t->left - j->wide + 1, 0);
    const int64_t columns = avk_min(t->left + t->columns, j->width) - x;
    if (y == j->height || count <= 0 || columns <= 0) return;
    expect(next, &op->horizontal, row_of(&op->horizontal, t->n, 0, y), x, columns, j->wide);
    expect(next, &op->vertical, row_of(&op->vertical, t->n, t->top + first - y, y), x, columns,
           count);
    pace(next, t->vectors * avk_ceil_div(count, DEPTH));
}

/* Adds what row y of the pixels gives the tile. */
INLINE void add_row(const job *j, const tile *t, int64_t y, int channels) {
    int64_t first;
    const int64_t count = rows_reached(j, t, y, &first), pitch = j->pitch * LANES;
    lookahead next;
    look_ahead(&next, j, t, y + 1);
    pack_bracket(j, t, y, channels);
    read_reach(t->vertical, j, t, &j->op->vertical, t->top + first - y, count, y);
    const bool compensated = j->op->compensated;
    const int64_t chain = compensated ? CHAIN : j->wide, apart = j->band * VECTORS * GROUP;
    for (int64_t v = 0; v < t->vectors; v++)
        for (int64_t r = 0; r < count; r += DEPTH) {
            const float *vertical =
                (const float *)t->vertical + r * pitch + v * LANES + j->wide - 1;
            const vec *bracket = t->bracket + v * j->wide * GROUP;
            prefetch_some(&next);
            for (int64_t tap = first_tap(j, t, v), last = end_tap(j, t, v); tap < last;) {
                products sums;
                clear(&sums);
                for (const int64_t end = avk_min(tap + chain, last); tap < end; tap++)
                    multiply(&sums, bracket + tap * GROUP, vertical - tap, pitch, 0, channels);
                UNROLLED(d, DEPTH) {
                    if (r + d >= count) continue;
                    vec *to = t->sums + ((first + r + d) * VECTORS + v) * GROUP;
                    if (compensated)
                        UNROLLED(c, channels)
                            add_compensated(to + c, to + apart + c, splat(1), sums.at[c][d]);
                    else
                        UNROLLED(c, channels) to[c] += sums.at[c][d];
                }
            }
        }
}

static void do_tiles(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    for (int64_t item = begin; item < end; item++) {
        const tile t = tile_at(j, item, scratch_of(j->workspace, &j->tiling, thread));
        memset(t.sums, 0, (size_t)(t.bracket - t.sums) * sizeof(vec));
        const int64_t end_y = avk_min(t.top + t.rows, j->height);
        for (int64_t y = avk_max(t.top - j->tall + 1, 0); y < end_y; y++) switch (t.channels) {
            case 1:
                add_row(j, &t, y, 1);
                break;
            case 2:
                add_row(j, &t, y, 2);
                break;
            case 3:
                add_row(j, &t, y, 3);
                break;
            default:
                add_row(j, &t, y, GROUP);
            }
        for (int64_t r = 0; r < t.rows; r++) {
            const channel_rows rows =
                at_most(channel_rows_of(&j->op->grad_input, t.n, t.c, t.top + r), GROUP);
            write_channels(&rows, t.left, t.columns, t.sums + r * VECTORS * GROUP,
                           (steps){1, GROUP});
        }
    }
}

size_t sepconv_input_workspace(const avk_call *call) {
    const job j = plan(call);
    return avk_present(&j.op->grad_input) ? workspace_of(call, &j.tiling) : 0;
}

void sepconv_input_gradient(const avk_call *call) {
    const job j = plan(call);
    const int64_t cost = avk_min(j.band, j.height) * j.tall * j.wide * VECTORS * GROUP;
    avk_parallel_for(call, j.tiling.items, cost, do_tiles, &j);
}
