/* output = sum over i of vertical[i] (sum over j of horizontal[j] input[y + i, x + j]),
 * and the gradients of both sets of taps.
 *
 * An item is a tile of GROUP rows by TILE columns, with all its channels. Its rows' windows
 * overlap, so each vector of input that is loaded serves all of them. The taps, whose planes lie
 * far apart and collide in the cache, are packed first as [vector, tap, row]. The vertical ones are
 * skewed, so that their index is that of the input row that they meet. While a tile is computed,
 * the next one's taps are prefetched. */
#include "backends/cpu/ops/sepconv/sepconv.h"

typedef struct job {
    const avk_tensor *input, *vertical, *horizontal;
    const void *desc;
    void *workspace;
    int64_t height, width, tall, wide;
    int64_t deep, broad; /* the tile's input rows and the horizontal taps, rounded up to DEPTH */
    int64_t reach;       /* the horizontal taps that the loops run over: wide or broad */
    int64_t pitch;       /* of a packed window, in vectors */
    bool compensated;
    tiling tiling;
} job;

/* Packed taps, or their gradients. */
typedef struct taps {
    vec *vertical, *horizontal;
} taps;

static int64_t taps_size(const job *j) {
    return VECTORS * (j->deep + j->broad) * GROUP;
}

static job plan(const avk_call *call, const avk_tensor *input, const avk_tensor *vertical,
                const avk_tensor *horizontal, bool backward, bool compensated) {
    job j = {input,
             vertical,
             horizontal,
             call->desc,
             call->workspace,
             vertical->shape[2],
             vertical->shape[3],
             vertical->shape[1],
             horizontal->shape[1]};
    j.compensated = compensated;
    j.deep = avk_round_up(j.tall + GROUP - 1, DEPTH);
    j.broad = avk_round_up(j.wide, DEPTH);
    j.reach = backward ? j.broad : j.wide;
    j.pitch = avk_ceil_div(TILE + j.reach - 1, LANES);
    j.tiling.items = input->shape[0] * avk_ceil_div(j.height, GROUP) * avk_ceil_div(j.width, TILE);
    j.tiling.floats = LANES * (j.deep * j.pitch + (backward ? 2 + compensated : 1) * taps_size(&j));
    return j;
}

/* A thread's scratch memory holds a window, and then the taps, their gradients, and what the
 * compensated sums of those have rounded off. */
static taps taps_in(const job *j, vec *scratch, int set) {
    vec *vertical = scratch + j->deep * j->pitch + set * taps_size(j);
    return (taps){vertical, vertical + VECTORS * j->deep * GROUP};
}

typedef struct tile {
    int64_t n, y, x, rows, columns, vectors;
} tile;

static tile tile_at(const job *j, int64_t item) {
    tile t = {.x = split(&item, avk_ceil_div(j->width, TILE)) * TILE};
    t.y = split(&item, avk_ceil_div(j->height, GROUP)) * GROUP;
    t.n = item;
    t.rows = avk_min(GROUP, j->height - t.y);
    t.columns = avk_min(TILE, j->width - t.x);
    t.vectors = avk_ceil_div(t.columns, LANES);
    return t;
}

INLINE row row_in(const avk_tensor *tensor, const tile *t, int64_t plane, int64_t r) {
    return advanced(row_of(tensor, t->n, plane, t->y + r), t->x);
}

/* Rows below the image repeat the last one; their results are dropped. */
static void pack_taps(vec *to, int64_t slots, int skew, const avk_tensor *from, const tile *t) {
    for (int r = 0; r < GROUP; r++) {
        const channel_rows rows = channel_rows_of(from, t->n, 0, t->y + avk_min(r, t->rows - 1));
        read_channels(to + skew * r * GROUP + r, (steps){GROUP, slots * GROUP}, t->vectors, &rows,
                      t->x);
    }
}

static void unpack_taps(const avk_tensor *to, const tile *t, const vec *from, int64_t slots,
                        int skew) {
    for (int r = 0; avk_present(to) && r < t->rows; r++) {
        const channel_rows rows =
            streaming_rows(channel_rows_of(to, t->n, 0, t->y + r), worth_streaming(to));
        write_channels(&rows, t->x, t->columns, from + skew * r * GROUP + r,
                       (steps){GROUP, slots * GROUP});
    }
}

/* The input under a tile, for one channel. */
typedef struct window {
    const float *data;
    int64_t pitch;
} window;

/* The tensor itself serves where it holds floats and covers all that the loops read. */
static window window_of(const job *j, const tile *t, int64_t c, vec *buffer) {
    const avk_tensor *input = j->input;
    const int64_t rows = input->shape[2] - t->y, columns = input->shape[3] - t->x;
    if (input->dtype == AVK_FLOAT32 && rows >= j->deep &&
        columns >= t->vectors * LANES + j->reach - 1)
        return (window){(const float *)row_in(input, t, c, 0).data, input->strides[2]};
    for (int64_t r = 0; r < j->deep; r++)
        read_row(buffer + r * j->pitch, 1, j->pitch, row_in(input, t, c, avk_min(r, rows - 1)), 0,
                 columns);
    return (window){(const float *)buffer, j->pitch * LANES};
}

static void expect_taps(lookahead *next, const avk_tensor *tensor, const tile *t) {
    for (int r = 0; r < t->rows; r++)
        expect(next, tensor, row_of(tensor, t->n, 0, t->y + r), t->x, t->columns, tensor->shape[1]);
}

static void look_ahead(lookahead *next, const job *j, int64_t item, int64_t end, int64_t passes) {
    start_lookahead(next);
    if (item == end) return;
    const tile t = tile_at(j, item);
    expect_taps(next, j->vertical, &t);
    expect_taps(next, j->horizontal, &t);
    pace(next, passes * j->input->shape[1] * VECTORS * j->deep / DEPTH);
}

/* The horizontal sums of DEPTH input rows, for each row of the tile. */
INLINE void sum_across(products *sums, const vec *horizontal, int64_t count, const float *input,
                       int64_t pitch) {
    clear(sums);
    for (int64_t tap = 0; tap < count; tap++)
        multiply(sums, horizontal + tap * GROUP, input + tap, pitch, 0, GROUP);
}

/* Its sums take every register. Inlined, it loses one to the caller's loops, and half its speed. */
__attribute__((noinline)) static void convolve(const job *j, const taps *packed, window in,
                                               int64_t v, lookahead *next, vec *out) {
    const vec *horizontal = packed->horizontal + v * j->broad * GROUP;
    const vec *vertical = packed->vertical + v * j->deep * GROUP;
    for (int r = 0; r < GROUP; r++) out[r] = splat(0);
    for (int64_t top = 0, tall = j->tall; top < j->deep; top += DEPTH) {
        prefetch_some(next);
        products sums;
        sum_across(&sums, horizontal, j->wide, in.data + top * in.pitch + v * LANES, in.pitch);
        UNROLLED(r, GROUP) {
            vec sum = out[r];
            UNROLLED(d, DEPTH)
                if ((uint64_t)(top + d - r) < (uint64_t)tall)
                    sum = vfma(vertical[(top + d) * GROUP + r], sums.at[r][d], sum);
            out[r] = sum;
        }
    }
}

static void convolve_compensated(const job *j, const taps *packed, window in, int64_t v, vec *out) {
    const vec *horizontal = packed->horizontal + v * j->broad * GROUP;
    const vec *vertical = packed->vertical + v * j->deep * GROUP;
    vec totals[GROUP], excess[GROUP];
    UNROLLED(r, GROUP) totals[r] = excess[r] = splat(0);
    for (int64_t top = 0, tall = j->tall; top < j->deep; top += DEPTH)
        for (int64_t tap = 0; tap < j->wide; tap += CHAIN) {
            products sums;
            sum_across(&sums, horizontal + tap * GROUP, avk_min(CHAIN, j->wide - tap),
                       in.data + top * in.pitch + v * LANES + tap, in.pitch);
            UNROLLED(d, DEPTH) {
                UNROLLED(r, GROUP)
                    if ((uint64_t)(top + d - r) < (uint64_t)tall)
                        add_compensated(&totals[r], &excess[r], vertical[(top + d) * GROUP + r],
                                        sums.at[r][d]);
            }
        }
    UNROLLED(r, GROUP) out[r] = totals[r];
}

static void forward_tiles(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const avk_tensor *output = &((const avk_sepconv_desc *)j->desc)->output;
    vec *scratch = scratch_of(j->workspace, &j->tiling, thread);
    const taps packed = taps_in(j, scratch, 0);
    for (int64_t item = begin; item < end; item++) {
        const tile t = tile_at(j, item);
        lookahead next;
        look_ahead(&next, j, item + 1, end, 1);
        pack_taps(packed.vertical, j->deep, 1, j->vertical, &t);
        pack_taps(packed.horizontal, j->broad, 0, j->horizontal, &t);
        for (int64_t c = 0; c < j->input->shape[1]; c++) {
            const window in = window_of(j, &t, c, scratch);
            vec out[VECTORS][GROUP];
            for (int64_t v = 0; v < t.vectors; v++)
                if (j->compensated)
                    convolve_compensated(j, &packed, in, v, out[v]);
                else
                    convolve(j, &packed, in, v, &next, out[v]);
            for (int r = 0; r < t.rows; r++) {
                const channel_rows rows = at_most(channel_rows_of(output, t.n, c, t.y + r), 1);
                write_channels(&rows, t.x, t.columns, out[0] + r, (steps){0, GROUP});
            }
        }
    }
}

/* to[d][r] += grad[r] sums[r][d] */
INLINE void add_weighted(vec *to, const products *sums, const vec *grad) {
    UNROLLED(r, GROUP) {
        const vec weight = grad[r];
        UNROLLED(d, DEPTH) to[d * GROUP + r] = vfma(weight, sums->at[r][d], to[d * GROUP + r]);
    }
}

static void add_vertical_gradient(const job *j, const taps *packed, window in, int64_t v,
                                  lookahead *next, const vec *grad, vec *to) {
    const vec *horizontal = packed->horizontal + v * j->broad * GROUP;
    for (int64_t top = 0; top < j->deep; top += DEPTH) {
        prefetch_some(next);
        products sums;
        sum_across(&sums, horizontal, j->wide, in.data + top * in.pitch + v * LANES, in.pitch);
        add_weighted(to + (v * j->deep + top) * GROUP, &sums, grad);
    }
}

/* The same with the roles exchanged: vertical sums of DEPTH input columns. The first and last few
 * input rows lie in the windows of only some of the tile's rows. */
static void add_horizontal_gradient(const job *j, const taps *packed, window in, int64_t v,
                                    lookahead *next, const vec *grad, vec *to) {
    const vec *vertical = packed->vertical + v * j->deep * GROUP;
    for (int64_t left = 0, tall = j->tall; left < j->broad; left += DEPTH) {
        prefetch_some(next);
        const float *input = in.data + v * LANES + left;
        products sums;
        clear(&sums);
        int64_t i = 0;
        for (; i < GROUP - 1; i++)
            multiply(&sums, vertical + i * GROUP, input + i * in.pitch, 1, i - tall + 1, i + 1);
        for (; i < tall; i++)
            multiply(&sums, vertical + i * GROUP, input + i * in.pitch, 1, 0, GROUP);
        for (; i < tall + GROUP - 1; i++)
            multiply(&sums, vertical + i * GROUP, input + i * in.pitch, 1, i - tall + 1, GROUP);
        add_weighted(to + (v * j->broad + left) * GROUP, &sums, grad);
    }
}

/* Either gradient. What its sums have rounded off lies one set of taps after them. */
static void add_compensated_gradient(const job *j, const taps *packed, window in, int64_t v,
                                     const vec *grad, bool of_vertical, vec *to) {
    const int64_t slots = of_vertical ? j->deep : j->broad, apart = taps_size(j);
    const int64_t terms = of_vertical ? j->wide : j->tall + GROUP - 1;
    const int64_t along = of_vertical ? in.pitch : 1, across = of_vertical ? 1 : in.pitch;
    const vec *others = of_vertical ? packed->horizontal + v * j->broad * GROUP
                                    : packed->vertical + v * j->deep * GROUP;
    for (int64_t slot = 0; slot < slots; slot += DEPTH)
        for (int64_t first = 0; first < terms; first += CHAIN) {
            products sums;
            clear(&sums);
            for (int64_t i = first; i < avk_min(first + CHAIN, terms); i++)
                multiply(&sums, others + i * GROUP, in.data + v * LANES + slot * along + i * across,
                         along, of_vertical ? 0 : i - j->tall + 1, of_vertical ? GROUP : i + 1);
            vec *totals = to + (v * slots + slot) * GROUP;
            UNROLLED(d, DEPTH) {
                UNROLLED(r, GROUP)
                    add_compensated(&totals[d * GROUP + r], &totals[apart + d * GROUP + r], grad[r],
                                    sums.at[r][d]);
            }
        }
}

static void backward_tiles(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const avk_sepconv_backward_desc *op = j->desc;
    const bool by_vertical = avk_present(&op->grad_vertical);
    const bool by_horizontal = avk_present(&op->grad_horizontal);
    vec *scratch = scratch_of(j->workspace, &j->tiling, thread);
    const taps packed = taps_in(j, scratch, 0), grads = taps_in(j, scratch, 1);
    for (int64_t item = begin; item < end; item++) {
        const tile t = tile_at(j, item);
        lookahead next;
        look_ahead(&next, j, item + 1, end, by_vertical + by_horizontal);
        if (by_horizontal) pack_taps(packed.vertical, j->deep, 1, j->vertical, &t);
        if (by_vertical) pack_taps(packed.horizontal, j->broad, 0, j->horizontal, &t);
        memset(grads.vertical, 0, (size_t)taps_size(j) * (1 + j->compensated) * sizeof(vec));
        for (int64_t c = 0; c < j->input->shape[1]; c++) {
            const window in = window_of(j, &t, c, scratch);
            vec grad[VECTORS][GROUP];
            for (int r = 0; r < GROUP; r++) {
                const int64_t y = t.y + avk_min(r, t.rows - 1);
                const channel_rows rows = at_most(channel_rows_of(&op->grad_output, t.n, c, y), 1);
                read_channels(grad[0] + r, (steps){0, GROUP}, t.vectors, &rows, t.x);
            }
            for (int64_t v = 0; v < t.vectors; v++) {
                if (j->compensated) {
                    if (by_vertical)
                        add_compensated_gradient(j, &packed, in, v, grad[v], true, grads.vertical);
                    if (by_horizontal)
                        add_compensated_gradient(j, &packed, in, v, grad[v], false,
                                                 grads.horizontal);
                    continue;
                }
                if (by_vertical)
                    add_vertical_gradient(j, &packed, in, v, &next, grad[v], grads.vertical);
                if (by_horizontal)
                    add_horizontal_gradient(j, &packed, in, v, &next, grad[v], grads.horizontal);
            }
        }
        unpack_taps(&op->grad_vertical, &t, grads.vertical, j->deep, 1);
        unpack_taps(&op->grad_horizontal, &t, grads.horizontal, j->broad, 0);
    }
}

static void for_tiles(const avk_call *call, const job *j, avk_range_body *body) {
    const int64_t cost = (j->input->shape[1] * j->deep * j->wide * GROUP + taps_size(j)) * VECTORS;
    avk_parallel_for(call, j->tiling.items, cost, body, j);
}

static job plan_forward(const avk_call *call) {
    const avk_sepconv_desc *op = call->desc;
    return plan(call, &op->input, &op->vertical, &op->horizontal, false, op->compensated);
}

static size_t forward_workspace(const avk_call *call) {
    const job j = plan_forward(call);
    return workspace_of(call, &j.tiling);
}

static void forward(const avk_call *call) {
    const job j = plan_forward(call);
    for_tiles(call, &j, forward_tiles);
}

static job plan_backward(const avk_call *call) {
    const avk_sepconv_backward_desc *op = call->desc;
    return plan(call, &op->input, &op->vertical, &op->horizontal, true, op->compensated);
}

static size_t backward_workspace(const avk_call *call) {
    const job j = plan_backward(call);
    return (size_t)avk_max((int64_t)workspace_of(call, &j.tiling),
                           (int64_t)sepconv_input_workspace(call));
}

static void backward(const avk_call *call) {
    const avk_sepconv_backward_desc *op = call->desc;
    const job j = plan_backward(call);
    if (avk_present(&op->grad_vertical) || avk_present(&op->grad_horizontal))
        for_tiles(call, &j, backward_tiles);
    if (avk_present(&op->grad_input)) sepconv_input_gradient(call);
}

/* Every tile reads a window of many times its own size, so turning the input once is cheaper. */
static const avk_operand_layout planar_input[] = {{"input", AVK_UNIT_ROWS}, {0}};

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, sepconv, forward, AVK_FLUSH_SUBNORMALS, .accepts = fits_float,
                  .workspace = forward_workspace, .except = planar_input);
DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, sepconv_backward, backward, AVK_FLUSH_SUBNORMALS,
                  .accepts = fits_float, .workspace = backward_workspace, .except = planar_input);
