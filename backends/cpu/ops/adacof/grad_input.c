/* AdaCoF's input gradient: every tap scatters weight x grad to its four corners.
 *
 * scatter.h gives the tiling; a source row here is one tap of one output row. What a clamp sends
 * past an edge of the input lands in a band's border, and is added to that edge afterwards. */
#include "backends/cpu/ops/adacof/adacof.h"

typedef struct job {
    const avk_adacof_backward_desc *op;
    bands bands;
    int64_t side, taps, height, width; /* the last two are the output's */
    extent *extents;                   /* [N, height, taps] */
    void *scratch;
} job;

static float origin_of(const job *j, int64_t pixel, int64_t taps) {
    return (float)(pixel + taps * j->op->dilation);
}

static void measure_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    for (int64_t item = begin; item < end; item++) {
        int64_t n = item;
        const int64_t tap = split(&n, j->taps), y = split(&n, j->height);
        const channel_rows offsets = channel_rows_of(&j->op->offset_y, n, tap, y);
        const vec origin = splat(origin_of(j, y, tap / j->side));
        bounds rows = no_bounds();
        for (int64_t x = 0; x < j->width; x += LANES)
            include(&rows, span_of(get_first(&offsets, x), origin, j->bands.height).first);
        j->extents[item] = extent_of(rows);
    }
}

static void scatter_row(const job *j, band b, int64_t group, int64_t y, int64_t tap) {
    const avk_adacof_backward_desc *op = j->op;
    const int64_t width = j->width;
    const channel_rows offset_y = channel_rows_of(&op->offset_y, b.n, tap, y);
    const channel_rows offset_x = channel_rows_of(&op->offset_x, b.n, tap, y);
    const channel_rows weight = channel_rows_of(&op->weight, b.n, tap, y);
    const channel_rows grad = channel_rows_of(&op->grad_output, b.n, group * QUAD, y);
    const vec top = splat(origin_of(j, y, tap / j->side));
    const vec left = lane_numbers() + origin_of(j, 0, tap % j->side);
    for (int64_t x = 0; x < width; x += LANES) {
        const span down = span_of(get_first(&offset_y, x), top, j->bands.height);
        const unsigned hits = lanes_of(reaching(&b, down.first)) & lanes_until(x, width);
        if (!hits) continue;
        const span across = span_of(get_first(&offset_x, x), left + (float)x, j->bands.width);
        footprints f = {.cell.ints = cell_at(&b, down.first, across.first)};
        weigh_corners(&f, down, across, get_first(&weight, x));
        vec channels[QUAD];
        get_channels(channels, QUAD, &grad, x);
        _Alignas(CACHE_LINE) float values[LANES * QUAD];
        to_cells(values, QUAD, channels);
        scatter(&b, QUAD, &f, hits, values);
    }
}

static quad *quads_of(const band *b, int64_t r) {
    return cell_of(b, QUAD, r, 0);
}

static void write_band(const job *j, const band *b, int64_t group) {
    const int64_t width = j->bands.width;
    for (int64_t x = -1; x <= width; x++) {
        if (b->top == 0) quads_of(b, 0)[x] += quads_of(b, -1)[x];
        if (b->top + b->rows == j->bands.height)
            quads_of(b, b->rows - 1)[x] += quads_of(b, b->rows)[x];
    }
    for (int64_t r = 0; r < b->rows; r++) {
        const channel_rows output =
            channel_rows_of(&j->op->grad_input, b->n, group * QUAD, b->top + r);
        quad *cells = quads_of(b, r);
        cells[0] += cells[-1];
        cells[width - 1] += cells[width];
        for (int64_t x = 0; x < width; x += LANES) {
            vec channels[QUAD];
            from_cells(channels, QUAD, cells + x);
            put_channels(&output, QUAD, x, channels);
        }
    }
}

static void do_bands(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const int64_t sources = j->height * j->taps;
    for (int64_t item = begin; item < end; item++) {
        const band b = band_at(&j->bands, item, scratch_of(j->scratch, &j->bands.tiling, thread));
        for (int64_t group = 0; group * QUAD < j->op->input.shape[1]; group++) {
            clear_band(&b, QUAD);
            for (int64_t i = 0; i < sources; i++)
                if (may_reach(&b, j->extents[b.n * sources + i]))
                    scatter_row(j, b, group, i / j->taps, i % j->taps);
            write_band(j, &b, group);
        }
    }
}

size_t adacof_input_workspace(const avk_call *call) {
    const avk_adacof_backward_desc *op = call->desc;
    const bands b = cut_bands(call, &op->input, QUAD, 0);
    const int64_t sources = avk_element_count(&op->weight) / op->weight.shape[3];
    return workspace_of(call, &b.tiling) + (size_t)sources * sizeof(extent);
}

void adacof_input_gradient(const avk_call *call) {
    enum { COST_PER_QUAD = 30 };
    const avk_adacof_backward_desc *op = call->desc;
    const int64_t *shape = op->weight.shape;
    job j = {op,
             cut_bands(call, &op->input, QUAD, 0),
             avk_square_side(shape[1]),
             shape[1],
             shape[2],
             shape[3],
             .scratch = call->workspace};
    j.extents = (extent *)((char *)call->workspace + workspace_of(call, &j.bands.tiling));
    const int64_t quads = j.height * j.width * j.taps * avk_ceil_div(op->input.shape[1], QUAD);
    avk_parallel_for(call, shape[0] * j.height * j.taps, j.width, measure_rows, &j);
    widen_bands(&j.bands, j.extents, shape[0] * j.height * j.taps);
    avk_parallel_for(call, j.bands.tiling.items, COST_PER_QUAD * quads / j.bands.count, do_bands,
                     &j);
}
