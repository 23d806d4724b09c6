/* Forward warping: each pixel adds weight x input, bilinearly, around (x, y) + flow, and the sums
 * are divided by the weight that landed.
 *
 * scatter.h gives the tiling. A band is filled once for the weights and once for each four
 * channels, and divided as it is written. The backward pass splats again, keeps for each target
 * pixel gain = 1 / divisor        drag = sum over c of grad[c] output[c] and then gathers: a corner
 * pulls on its source by gain (sum over c of grad[c] input[c] - drag). */
#include "backends/cpu/ops/softsplat.h"

typedef struct job {
    const splatting *splat;
    bands bands;
    extent *extents; /* of each source row's upper target rows */
    void *scratch;
} job;

enum { WEIGHTS = -1 }; /* in place of a group of channels */

static void measure_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *j = argument;
    for (int64_t item = begin; item < end; item++) {
        const int64_t y = item % j->bands.height, n = item / j->bands.height;
        const row flow = row_of(j->splat->flow, n, 1, y);
        bounds rows = no_bounds();
        for (int64_t x = 0; x < j->bands.width; x += LANES)
            include(&rows, land(get_until(flow, x, j->bands.width), splat((float)y)).first);
        j->extents[item] = extent_of(rows);
    }
}

static void splat_row(const job *j, band b, int64_t group, int64_t y) {
    const splatting *s = j->splat;
    const int64_t width = j->bands.width;
    const row flow_x = row_of(s->flow, b.n, 0, y), flow_y = row_of(s->flow, b.n, 1, y);
    const quad_row input = quad_row_of(s->input, b.n, avk_max(group, 0), y);
    for (int64_t x = 0; x < width; x += LANES) {
        const axis down = land(get_until(flow_y, x, width), splat((float)y));
        unsigned hits = lanes_of(reaching(&b, down.first)) & lanes_until(x, width);
        if (!hits) continue;
        const axis across = land(get_until(flow_x, x, width), lane_numbers() + (float)x);
        hits &=
            lanes_of(at_least(across.first, splat(-1)) & below(across.first, splat((float)width)));
        footprints f = {.cell.ints = cell_at(&b, down.first, across.first)};
        set_shares(&f, down.shares[0], down.shares[1], across.shares[0], across.shares[1]);
        vec channels[QUAD] = {splat(1), splat(0), splat(0), splat(0)};
        if (group != WEIGHTS) get_channels(channels, &input, x, width);
        const vec weight = weight_of(s, b.n, y, x);
        UNROLLED(c, QUAD) channels[c] *= weight;
        scatter(&b, &f, hits, channels);
    }
}

static void splat_band(const job *j, const band *b, int64_t group) {
    const extent *extents = j->extents + b->n * j->bands.height;
    clear_band(b);
    for (int64_t y = 0; y < j->bands.height; y++)
        if (may_reach(b, extents[y])) splat_row(j, *b, group, y);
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
        from_quads(sums, cells_of(b, r) + x);
        store(totals + x, sums[0]);
        if (s->output) continue;
        put_until(row_of(&s->gain, b->n, 0, b->top + r), x, width, 1 / divisor_of(s->eps, sums[0]));
        put_until(row_of(&s->drag, b->n, 0, b->top + r), x, width, splat(0));
    }
}

static void write_output(const job *j, const band *b, int64_t group, int64_t r,
                         const float *totals) {
    const splatting *s = j->splat;
    quad_row output = quad_row_of(s->output, b->n, group, b->top + r);
    const bool streams = worth_streaming(s->output);
    UNROLLED(c, QUAD) output.of[c] = streaming(output.of[c], streams);
    for (int64_t x = 0, width = j->bands.width; x < width; x += LANES) {
        vec sums[QUAD];
        from_quads(sums, cells_of(b, r) + x);
        if (s->mode != AVK_SPLAT_SUM) {
            const vec gain = 1 / divisor_of(s->eps, load(totals + x));
            UNROLLED(c, QUAD) sums[c] *= gain;
        }
        put_channels(&output, x, width, sums);
    }
}

static void add_drag(const job *j, const band *b, int64_t group, int64_t r, const float *totals) {
    const splatting *s = j->splat;
    const quad_row grad = quad_row_of(s->grad, b->n, group, b->top + r);
    const row drag = row_of(&s->drag, b->n, 0, b->top + r);
    for (int64_t x = 0, width = j->bands.width; x < width; x += LANES) {
        const vec total = load(totals + x), gain = 1 / divisor_of(s->eps, total);
        vec sums[QUAD], grads[QUAD], sum = get_until(drag, x, width);
        from_quads(sums, cells_of(b, r) + x);
        get_channels(grads, &grad, x, width);
        UNROLLED(c, QUAD)
            if (c < grad.count) sum = vfma(grads[c], sums[c] * gain, sum);
        put_until(drag, x, width, pick(is_guarded(s->eps, total), splat(0), sum));
    }
}

static void do_bands(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const splatting *s = j->splat;
    const int64_t groups = s->output || s->grad ? avk_ceil_div(s->input->shape[1], QUAD) : 0;
    for (int64_t item = begin; item < end; item++) {
        const band b = band_at(&j->bands, item, scratch_of(j->scratch, &j->bands.tiling, thread));
        float *totals = (float *)(b.cells + (b.rows + 2) * b.pitch);
        for (int64_t group = s->mode == AVK_SPLAT_SUM ? 0 : WEIGHTS; group < groups; group++) {
            splat_band(j, &b, group);
            for (int64_t r = 0; r < b.rows; r++)
                if (group == WEIGHTS)
                    keep_totals(j, &b, r, totals + r * b.pitch);
                else if (s->output)
                    write_output(j, &b, group, r, totals + r * b.pitch);
                else
                    add_drag(j, &b, group, r, totals + r * b.pitch);
        }
    }
}

size_t splat_workspace(const avk_call *call, const avk_tensor *input) {
    const bands b = cut_bands(call, input, 1);
    return workspace_of(call, &b.tiling) + (size_t)(input->shape[0] * b.height) * sizeof(extent);
}

void splat_all(const avk_call *call, const splatting *s, void *workspace) {
    enum { COST_PER_QUAD = 30 };
    job j = {s, cut_bands(call, s->input, 1), .scratch = workspace};
    const bands *b = &j.bands;
    j.extents = (extent *)((char *)workspace + workspace_of(call, &b->tiling));
    avk_parallel_for(call, s->input->shape[0] * b->height, b->width, measure_rows, &j);
    avk_parallel_for(call, b->tiling.items,
                     COST_PER_QUAD * b->rows * b->width * avk_ceil_div(s->input->shape[1], QUAD),
                     do_bands, &j);
}

static bool accepts(const avk_call *call) {
    return fits_float(call) && can_cut_bands(&((const avk_softsplat_desc *)call->desc)->input);
}

static size_t workspace(const avk_call *call) {
    return splat_workspace(call, &((const avk_softsplat_desc *)call->desc)->input);
}

static void forward(const avk_call *call) {
    const avk_softsplat_desc *op = call->desc;
    const splatting s = {&op->input, &op->flow, &op->metric, op->mode, op->eps, &op->output};
    splat_all(call, &s, call->workspace);
}

DEFINE_KERNEL(softsplat, forward, AVK_FLUSH_SUBNORMALS, .accepts = accepts, .workspace = workspace);
