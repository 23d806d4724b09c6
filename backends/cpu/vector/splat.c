/* Forward warping: each pixel adds weight x input, bilinearly, around (x, y) + flow, and the sums
 * are divided by the weight that landed.
 *
 * scatter.h gives the tiling. A band is filled once for the weights and once for each cell's worth
 * of channels, and divided as it is written. The backward pass splats in the same way, but keeps
 * only two numbers for each target pixel:
 * its divisor, and drag = sum over c of grad[c] output[c]. */
#include "backends/cpu/vector/splat.h"
#include "core/ops/softsplat.h"

typedef struct job {
    const splatting *splat;
    bands bands;
    extent *extents; /* of each source row's upper target rows */
    extent *limits;  /* the least of those from a row on, and the most up to it */
    void *scratch;
    bool streams;
} job;

enum { WEIGHTS = -QUAD }; /* in place of a first channel */

/* Past an edge, the corner without a share is the one in a band's border. */
INLINE straddle land_in(const splatting *s, vec flow, vec origin, int64_t size) {
    const straddle loose = land(flow, origin);
    if (!s->clamps) return loose;
    const vec last = splat((float)(size - 1));
    const mask low = at_least(-origin, flow), high = at_least(loose.first, last);
    return (straddle){pick(high, last, pick(low, splat(-1), loose.first)),
                      {pick(high, splat(1), pick(low, splat(0), loose.shares[0])),
                       pick(high, splat(0), pick(low, splat(1), loose.shares[1]))}};
}

static void measure_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    const int64_t height = j->bands.height, width = j->bands.width;
    for (int64_t item = begin; item < end; item++) {
        const int64_t y = item % height, n = item / height;
        const channel_rows flow = channel_rows_of(j->splat->flow, n, 1, y);
        bounds rows = no_bounds();
        for (int64_t x = 0; x < width; x += LANES) {
            const vec to = land_in(j->splat, get_first(&flow, x), splat((float)y), height).first;
            const mask lands = at_least(to, splat(-1)) & below(to, splat((float)height)) &
                               below(lane_numbers(), splat((float)(width - x)));
            include(&rows, pick(lands, to, splat(NAN)));
        }
        j->extents[item] = extent_of(rows);
    }
}

/* Whether a vector of pixels in the tensor is deep cells already. */
INLINE bool lies_as_cells(const channel_rows *r, int depth, int64_t x) {
    return depth == LINE && r->stride == 1 && r->count >= LINE && x + LANES <= r->width;
}

/* weight x input as cells; without an input, the weight. */
INLINE void weigh_cells(float *to, const channel_rows *input, int depth, int64_t x, vec weight) {
    if (depth != QUAD && depth != LINE) __builtin_unreachable(); /* for the static analyser */
    if (input && lies_as_cells(input, depth, x)) {
        const lanes weights = {weight};
        for (int lane = 0; lane < LANES; lane++)
            UNROLLED(v, LINE / LANES)
                store(to + lane * LINE + v * LANES,
                      get(input->first, (x + lane) * input->apart + v * LANES) * weights.at[lane]);
        return;
    }
    vec channels[LINE];
    if (input) get_channels(channels, depth, input, x);
    UNROLLED(c, depth) channels[c] = input ? channels[c] * weight : weight;
    to_cells(to, depth, channels);
}

/* Where a vector hits, the one below it probably will, so that is prefetched. */
INLINE void splat_row(const job *j, band b, int64_t first, int depth, int64_t y) {
    const splatting *s = j->splat;
    const int64_t width = j->bands.width;
    const channel_rows flow_x = channel_rows_of(s->flow, b.n, 0, y);
    const channel_rows flow_y = channel_rows_of(s->flow, b.n, 1, y);
    const channel_rows input = channel_rows_of(s->input, b.n, avk_max(first, 0), y);
    const int64_t under = avk_min(y + 1, j->bands.height - 1);
    const row next = row_of(s->input, b.n, avk_max(first, 0), under),
              next_flow = row_of(s->flow, b.n, 0, under);
    /* A vector's lines: one for each channel, or where those are last, for each pixel. */
    const bool is_planar = input.apart == 1;
    const int64_t lines = first == WEIGHTS ? 0 : is_planar ? avk_min(input.count, depth) : LANES;
    const int64_t between = is_planar ? input.stride : input.apart;
    for (int64_t x = 0; x < width; x += LANES) {
        const straddle down = land_in(s, get_first(&flow_y, x), splat((float)y), j->bands.height);
        unsigned hits = lanes_of(reaching(&b, down.first)) & lanes_until(x, width);
        if (!hits) continue;
        const straddle across = land_in(s, get_first(&flow_x, x), lane_numbers() + (float)x, width);
        hits &=
            lanes_of(at_least(across.first, splat(-1)) & below(across.first, splat((float)width)));
        footprints f = {.cell.ints = cell_at(&b, down.first, across.first)};
        set_shares(&f, down.shares[0], down.shares[1], across.shares[0], across.shares[1]);
        const vec weight = weight_of(s, b.n, y, x);
        prefetch_far(address_of(next_flow, x * flow_x.apart));
        for (int64_t i = 0; i < lines; i++)
            prefetch_far(address_of(next, i * between + x * input.apart));
        _Alignas(CACHE_LINE) float values[LANES * LINE];
        weigh_cells(values, depth == QUAD && first == WEIGHTS ? NULL : &input, depth, x, weight);
        scatter(&b, depth, &f, hits, values);
    }
}

INLINE void splat_band(const job *j, const band *b, int64_t first, int depth) {
    const int64_t height = j->bands.height;
    const extent *extents = j->extents + b->n * height, *limits = j->limits + b->n * height;
    clear_band(b, depth);
    /* Testing the limits within the loop would cost the inlined row a tenth of its speed. */
    int64_t y = first_to_reach(b, limits, height), end = y;
    while (end < height && may_reach(b, limits[end])) end++;
    for (; y < end; y++)
        if (may_reach(b, extents[y])) splat_row(j, *b, first, depth, y);
}

/* Where the rule replaces the total weight by a constant. */
INLINE mask is_guarded(int64_t eps, vec total) {
    if (eps == AVK_SPLAT_EPS_ZERO) return equal(total, splat(0));
    return below(total, splat(eps == AVK_SPLAT_EPS_CLIP ? (float)AVK_SPLAT_EPSILON : -INFINITY));
}

INLINE vec divisor_of(int64_t eps, vec total) {
    const vec tiny = splat((float)AVK_SPLAT_EPSILON);
    if (eps == AVK_SPLAT_EPS_ADD) return total + tiny;
    return pick(is_guarded(eps, total), eps == AVK_SPLAT_EPS_ZERO ? splat(1) : tiny, total);
}

/* Takes row r of a band that holds the weights. */
static void keep_totals(const job *j, const band *b, int64_t r, float *totals) {
    const splatting *s = j->splat;
    for (int64_t x = 0, width = j->bands.width; x < width; x += LANES) {
        vec sums[QUAD];
        from_cells(sums, QUAD, cell_of(b, QUAD, r, x));
        store(totals + x, sums[0]);
        if (s->output) continue;
        put_until(row_of(&s->divisors, b->n, 0, b->top + r), x, width, divisor_of(s->eps, sums[0]));
        put_until(row_of(&s->drag, b->n, 0, b->top + r), x, width, splat(0));
    }
}

/* Divides a vector of deep cells into a tensor that holds them so. */
INLINE void write_cells(const channel_rows *output, int64_t x, const float *cells,
                        reciprocal gain) {
    const lanes scales = {gain.scale}, rests = {gain.rest};
    row to = output->first;
    to.streams &= output->apart % LINE == 0;
    for (int lane = 0; lane < LANES; lane++)
        UNROLLED(v, LINE / LANES)
            put(to, (x + lane) * output->apart + v * LANES,
                load(cells + lane * LINE + v * LANES) * scales.at[lane] * rests.at[lane]);
}

INLINE reciprocal gain_of(const splatting *s, const float *totals) {
    if (s->mode == AVK_SPLAT_SUM) return (reciprocal){splat(1), splat(1)};
    return reciprocal_of(divisor_of(s->eps, load(totals)));
}

INLINE void write_output(const job *j, const band *b, int64_t first, int depth, int64_t r,
                         const float *totals) {
    const splatting *s = j->splat;
    const channel_rows all = channel_rows_of(s->output, b->n, first, b->top + r);
    const channel_rows output = streaming_rows(at_most(all, depth), j->streams);
    int64_t x = 0;
    for (; lies_as_cells(&output, depth, x); x += LANES)
        write_cells(&output, x, cell_of(b, depth, r, x), gain_of(s, totals + x));
    /* A streaming store needs its cache line whole, before the next channel's. */
    enum { PIECE = 8 * LINE };
    for (; x < output.width; x += PIECE) {
        vec sums[PIECE / LANES * LINE];
        const int64_t columns = avk_min(output.width - x, PIECE);
        for (int64_t v = 0; v * LANES < columns; v++) {
            from_cells(sums + v * depth, depth, cell_of(b, depth, r, x + v * LANES));
            if (s->mode == AVK_SPLAT_SUM) continue;
            const reciprocal gain = gain_of(s, totals + x + v * LANES);
            UNROLLED(c, depth) sums[v * depth + c] = divided(sums[v * depth + c], gain);
        }
        write_channels(&output, x, columns, sums, (steps){1, depth});
    }
}

INLINE void add_drag(const job *j, const band *b, int64_t first, int depth, int64_t r,
                     const float *totals) {
    const splatting *s = j->splat;
    const channel_rows grad = channel_rows_of(s->grad, b->n, first, b->top + r);
    const row drag = row_of(&s->drag, b->n, 0, b->top + r);
    for (int64_t x = 0, width = j->bands.width; x < width; x += LANES) {
        const vec total = load(totals + x);
        const reciprocal gain = gain_of(s, totals + x);
        vec sums[LINE], grads[LINE], sum = get_until(drag, x, width);
        from_cells(sums, depth, cell_of(b, depth, r, x));
        get_channels(grads, depth, &grad, x);
        UNROLLED(c, depth)
            if (c < grad.count) sum = vfma(grads[c], divided(sums[c], gain), sum);
        put_until(drag, x, width, pick(is_guarded(s->eps, total), splat(0), sum));
    }
}

INLINE void do_channels(const job *j, const band *b, int64_t first, int depth, float *totals) {
    splat_band(j, b, first, depth);
    for (int64_t r = 0; r < b->rows; r++, totals += b->pitch)
        if (first == WEIGHTS)
            keep_totals(j, b, r, totals);
        else if (j->splat->output)
            write_output(j, b, first, depth, r, totals);
        else
            add_drag(j, b, first, depth, r, totals);
}

/* Deep cells share each pixel's geometry among more channels. They pay when over half full. */
static int depth_for(int64_t channels) {
    return LANES > 1 && channels > LINE / 2 ? LINE : QUAD;
}

static void do_bands(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const splatting *s = j->splat;
    const int64_t channels = s->output || s->grad ? s->input->shape[1] : 0;
    for (int64_t item = begin; item < end; item++) {
        const band b = band_at(&j->bands, item, scratch_of(j->scratch, &j->bands.tiling, thread));
        float *totals = b.cells + (b.rows + 2) * b.pitch * depth_for(s->input->shape[1]);
        for (int64_t first = s->mode == AVK_SPLAT_SUM ? 0 : WEIGHTS; first < channels;) {
            const int depth = first == WEIGHTS ? QUAD : depth_for(channels - first);
            if (depth == QUAD)
                do_channels(j, &b, first, QUAD, totals);
            else
                do_channels(j, &b, first, LINE, totals);
            first += depth;
        }
    }
}

static bands bands_of(const avk_call *call, const avk_tensor *input) {
    return cut_bands(call, input, depth_for(input->shape[1]), 1);
}

size_t splat_workspace(const avk_call *call, const avk_tensor *input) {
    const bands b = bands_of(call, input);
    return workspace_of(call, &b.tiling) + (size_t)(b.images * b.height) * 2 * sizeof(extent);
}

void splat_all(const avk_call *call, const splatting *s, void *workspace) {
    enum { COST_PER_QUAD = 30 };
    job j = {.splat = s, .bands = bands_of(call, s->input), .scratch = workspace};
    bands *b = &j.bands;
    j.streams = s->output && worth_streaming(s->output);
    j.extents = (extent *)((char *)workspace + workspace_of(call, &b->tiling));
    avk_parallel_for(call, b->images * b->height, b->width, measure_rows, &j);
    j.limits = j.extents + b->images * b->height;
    for (int64_t at = 0; at < b->images * b->height; at += b->height)
        find_limits(j.limits + at, j.extents + at, b->height);
    widen_bands(b, j.extents, b->images * b->height);
    avk_parallel_for(call, b->tiling.items,
                     COST_PER_QUAD * b->rows * b->width * avk_ceil_div(s->input->shape[1], QUAD),
                     do_bands, &j);
}
