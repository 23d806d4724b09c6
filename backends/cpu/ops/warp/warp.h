/* What the warp's two directions share: sampling planes, a tile of pixels at a time.
 *
 * Each sample is a square of four elements within the image, of which those that do not count are
 * masked. A tile's squares are found once, and then serve plane after plane. They jump between
 * rows, which the hardware's prefetchers do not follow, but they fall on the same places in every
 * plane. So each pass asks for the lines that the next will read. */
#ifndef AVK_CPU_OPS_WARP_H
#define AVK_CPU_OPS_WARP_H

#include "backends/cpu/vector/bilinear.h"

/* Where a vector of pixels reads. Every plane loads this again, so it is kept small. */
typedef struct footing {
    lanes offsets; /* of the upper left corners */
    vec right, down;
} footing;

/* Their shares, if any corner does not count. Such a side of the square has -1. */
typedef struct edging {
    vec across[2], down[2];
} edging;

typedef struct footings {
    footing *at;
    edging *edges;
    bool *has_edge;
    vec *extra;
} footings;

enum { VECTORS_AHEAD = 8 }; /* the footings go on for as many past a tile's end */

typedef struct tiles {
    int64_t height, width, rows, columns, vectors;
    tiling tiling;
} tiles;

INLINE bool has_usual_rows(const avk_tensor *t) {
    return t->dtype == AVK_FLOAT32 && t->strides[3] == 1 && t->shape[3] > 1;
}

/* A large tile reads few lines that its neighbours read too. That pays for footings outside the
 * second-level cache if there are many planes, and each has lines of its own. The scratch memory
 * has `extra` vectors for each vector of pixels. */
static inline tiles cut_tiles(const avk_call *call, const avk_tensor *image, int extra) {
    enum { LEAST = 4096, MOST = 65536, PER_PLANE = 1024, LEAST_COLUMNS = 256, ROWS = 64 };
    const int64_t *shape = image->shape, planes = image->strides[3] == 1 ? shape[1] : 1;
    const int64_t area = avk_min(avk_max(PER_PLANE * planes, LEAST), MOST);
    const int64_t strips = avk_ceil_div(shape[3], avk_max(area / ROWS, LEAST_COLUMNS));
    tiles t = {shape[2], shape[3], .columns = avk_round_up(avk_ceil_div(shape[3], strips), LINE)};
    t.rows = rows_per_item(call, shape[0] * strips, t.height, LEAST / t.columns, area / t.columns);
    t.vectors = avk_min(t.rows, t.height) * t.columns / LANES + VECTORS_AHEAD;
    t.tiling.items = shape[0] * avk_ceil_div(t.height, t.rows) * avk_ceil_div(t.width, t.columns);
    const size_t bytes = sizeof(footing) + sizeof(edging) + (size_t)extra * sizeof(vec);
    t.tiling.floats = t.vectors * (int64_t)(bytes / sizeof(float) + 1);
    return t;
}

static inline footings footings_in(void *scratch, const tiles *t, int extra) {
    footings all = {.at = scratch};
    all.edges = (edging *)(all.at + t->vectors);
    all.extra = (vec *)(all.edges + t->vectors);
    all.has_edge = (bool *)(all.extra + extra * t->vectors);
    return all;
}

typedef struct tile {
    int64_t n, top, bottom, left, right;
} tile;

static inline tile tile_at(const tiles *t, int64_t item) {
    const int64_t left = split(&item, avk_ceil_div(t->width, t->columns)) * t->columns;
    const int64_t top = split(&item, avk_ceil_div(t->height, t->rows)) * t->rows;
    return (tile){item, top, avk_min(top + t->rows, t->height), left,
                  avk_min(left + t->columns, t->width)};
}

#define FOR_EACH_VECTOR(p, t)                                                                      \
    for (pixels p = {(t).n, (t).top}; (p).y < (t).bottom; (p).y++)                                 \
        for ((p).x = (t).left; (p).x < (t).right; (p).x += LANES)

typedef struct plane {
    row first, next;
    int64_t right, down; /* from a corner to its neighbours */
} plane;

INLINE plane plane_of(const avk_tensor *t, int64_t n, int64_t c, bool is_usual) {
    plane p = {row_of(t, n, c, 0), row_of(t, n, avk_min(c + 1, t->shape[1] - 1), 0),
               t->shape[3] > 1 ? t->strides[3] : 0, t->strides[2]};
    if (is_usual) p.first.type = p.next.type = AVK_FLOAT32, p.right = 1;
    return p;
}

INLINE void prefetch_squares(row first, int64_t down, const footing *f) {
    UNROLLED(i, (LANES + 3) / 4)
        prefetch_far(address_of(first, f->offsets.int_at[4 * i] + i % 2 * down));
}

/* Along one axis, the square's first place. */
INLINE vec square_start(const axis *a, int64_t size) {
    return vmin(a->at[0], splat((float)avk_max(size - 2, 0)));
}

/* Whether only one place counts, or none. */
INLINE mask is_single(const axis *a) {
    return equal(a->at[0], a->at[1]);
}

INLINE void find_sides(vec *shares, const axis *a, int64_t size, const sample *s) {
    const vec start = square_start(a, size), share = a->shares[0] + a->shares[1];
    const vec alone[] = {pick(equal(start, a->at[0]), share, splat(-1)),
                         pick(below(start, a->at[0]), share, splat(-1))};
    UNROLLED(i, 2)
        shares[i] =
            pick(s->is_visible, pick(is_single(a), alone[i], a->shares[i]), s->otherwise - 1);
}

static inline void find_footings(const footings *all, const avk_tensor *input,
                                 const avk_tensor *flow, tile t, bool clamps) {
    const plane first = plane_of(input, t.n, 0, /*is_usual=*/false);
    const int64_t height = input->shape[2], width = input->shape[3];
    const vec last_y = splat((float)(height - 1)), last_x = splat((float)(width - 1));
    int64_t i = 0;
    for (int64_t y = t.top; y < t.bottom; y++) {
        const channel_rows flows[] = {channel_rows_of(flow, t.n, 0, y),
                                      channel_rows_of(flow, t.n, 1, y)};
        for (int64_t x = t.left; x < t.right; x += LANES, i++) {
            UNROLLED(c, 2)
                prefetch_far(address_of(flows[c].first, flow->strides[2] + x * flows[c].apart));
            const vec row_number = splat((float)y), columns = columns_of((pixels){.x = x}, width);
            const vec right = get_first(&flows[0], x), down = get_first(&flows[1], x);
            vec top = row_number + vfloor(down), left = columns + vfloor(right);
            const mask is_inside = below(-row_number, down) & below(top, last_y) &
                                   below(-columns, right) & below(left, last_x);
            all->has_edge[i] = lanes_of(is_inside) != (1u << LANES) - 1;
            if (all->has_edge[i]) {
                const sample s =
                    warped_sample(row_number, columns, right, down, input->shape, clamps);
                top = square_start(&s.down, height), left = square_start(&s.across, width);
                find_sides(all->edges[i].across, &s.across, width, &s);
                find_sides(all->edges[i].down, &s.down, height, &s);
            }
            all->at[i] = (footing){{.ints = offsets_of(input->strides, top, left)}, right, down};
            prefetch_squares(first.first, first.down, all->at + i);
        }
    }
    memset(all->at + i, 0, VECTORS_AHEAD * sizeof(footing));
}

/* The elements at each lane's offset, and those `right` further. */
INLINE void read_pairs(vec *to, row from, int64_t right, const lanes *offsets) {
    if (right != 1) {
        UNROLLED(i, 2) to[i] = gather(advanced(from, i * right), offsets);
    } else if (from.type == AVK_FLOAT32) {
        load_pairs(to, (const float *)from.data, offsets->int_at);
    } else {
        lanes both;
        UNROLLED(lane, LANES)
            memcpy(both.int_at + lane, advanced(from, offsets->int_at[lane]).data, sizeof(int32_t));
        to[0] = from_halves(from.type, narrow_to_halves(both.bits & 0xffff));
        to[1] = from_halves(from.type, narrow_to_halves(both.bits >> 16));
    }
}

/* What does not count is 0, and has no share. A NaN flow's shares are NaN. */
typedef struct square {
    vec values[CORNERS], across[2], down[2];
} square;

INLINE void split_shares(vec *shares, vec offset) {
    const vec whole = vfloor(offset);
    shares[0] = whole + 1 - offset, shares[1] = offset - whole;
}

INLINE square read_square(const plane *p, const footings *all, int64_t i) {
    const footing *f = all->at + i;
    prefetch_squares(p->next, p->down, f);
    UNROLLED(end, LANES > 1 ? 2 : 0)
        prefetch_near(
            address_of(p->first, f[VECTORS_AHEAD].offsets.int_at[end * (LANES - 1)] + p->down));
    square s;
    UNROLLED(k, 2)
        read_pairs(s.values + 2 * k, advanced(p->first, k * p->down), p->right, &f->offsets);
    if (__builtin_expect(!all->has_edge[i], 1)) {
        split_shares(s.across, f->right);
        split_shares(s.down, f->down);
        return s;
    }
    const edging *e = all->edges + i;
    UNROLLED(k, CORNERS)
        s.values[k] =
            pick(at_least(e->across[k % 2], splat(0)) & at_least(e->down[k / 2], splat(0)),
                 s.values[k], splat(0));
    UNROLLED(k, 2)
        s.across[k] = vmax(splat(0), e->across[k]), s.down[k] = vmax(splat(0), e->down[k]);
    return s;
}

INLINE vec mixed(vec first, vec second, const vec *shares) {
    return vfma(second, shares[1], first * shares[0]);
}

#endif
