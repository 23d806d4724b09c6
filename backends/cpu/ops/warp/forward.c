/* output[c, y, x] = bilinear(input[c], y + flow[1, y, x], x + flow[0, y, x])
 *
 * In planes, an item is one of warp.h's tiles, or where those are few, a run of its planes. With
 * many channels last, it is a row of them all, with lanes across them. */
#include "backends/cpu/ops/warp/warp.h"

enum { ELEMENT_COST = 4, LEAST_PLANES = 8 };

typedef struct job {
    const avk_warp_desc *op;
    tiles tiles;
    int64_t planes; /* of an item */
    void *workspace;
} job;

/* `is_usual` promises dense rows of float32, for a loop without branches. */
INLINE void warp_plane(const avk_warp_desc *op, tile t, int64_t c, footings all, bool is_usual) {
    const plane from = plane_of(&op->input, t.n, c, is_usual);
    const int64_t apart = is_usual ? 1 : op->output.strides[3];
    const bool streams = worth_streaming(&op->output) && apart == 1;
    for (int64_t y = t.top, i = 0; y < t.bottom; y++) {
        row to = streaming(row_of(&op->output, t.n, c, y), streams);
        to.type = from.first.type;
        for (int64_t x = t.left; x < t.right; x += LANES, i++) {
            const square s = read_square(&from, &all, i);
            const vec upper = mixed(s.values[0], s.values[1], s.across),
                      lower = mixed(s.values[2], s.values[3], s.across);
            put_strided(to, apart, x, t.right, mixed(upper, lower, s.down));
        }
    }
}

static void do_tiles(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const avk_warp_desc op = *j->op;
    const footings all =
        footings_in(scratch_of(j->workspace, &j->tiles.tiling, thread), &j->tiles, 0);
    const bool is_usual = has_usual_rows(&op.input) && has_usual_rows(&op.output);
    for (int64_t item = begin; item < end; item++) {
        int64_t rest = item;
        const int64_t channels = op.input.shape[1],
                      first = split(&rest, avk_ceil_div(channels, j->planes)) * j->planes;
        const tile t = tile_at(&j->tiles, rest);
        find_footings(&all, &op.input, &op.flow, t, op.padding == AVK_PADDING_BORDER);
        for (int64_t c = first; c < avk_min(first + j->planes, channels); c++)
            if (is_usual)
                warp_plane(&op, t, c, all, /*is_usual=*/true);
            else
                warp_plane(&op, t, c, all, /*is_usual=*/false);
    }
}

static void do_channels_last(const void *desc, pixels p) {
    enum { ROWS_AHEAD = 2 };
    const avk_warp_desc *op = desc;
    const sample s = flow_sample(&op->flow, 0, p, op->padding == AVK_PADDING_BORDER);
    corners at;
    find_corners(&at, &s, op->input.strides);
    const row image = row_of(&op->input, p.n, 0, 0), line = row_of(&op->output, p.n, 0, p.y);
    const int64_t channels = op->input.shape[1], ahead = ROWS_AHEAD * op->input.strides[2];
    const bool streams = worth_streaming(&op->output) && fills_lines(channels);
    const lanes otherwise = {s.otherwise};
    for (int lane = 0; lane < avk_min(op->input.shape[3] - p.x, LANES); lane++) {
        const row to = streaming(advanced(line, (p.x + lane) * op->output.strides[3]), streams);
        const bool is_visible = lanes_of(s.is_visible) >> lane & 1;
        for (int64_t c = 0; c < channels; c += LANES) {
            vec sum = splat(0);
            prefetch_far(address_of(image, at.offsets[CORNERS - 1].int_at[lane] + ahead + c));
            UNROLLED(k, CORNERS)
                sum = vfma(get_until(advanced(image, at.offsets[k].int_at[lane]), c, channels),
                           splat(at.shares[k].at[lane]), sum);
            put_until(to, c, channels, is_visible ? sum : splat(otherwise.at[lane]));
        }
    }
}

/* Without tiles where the channels are last. */
static job job_of(const avk_call *call) {
    const avk_warp_desc *op = call->desc;
    const bool are_last =
        op->input.shape[1] >= QUAD && op->input.strides[1] == 1 && op->output.strides[1] == 1;
    if (are_last) return (job){op};
    job j = {op, cut_tiles(call, &op->input, 0), .workspace = call->workspace};
    j.planes =
        rows_per_item(call, j.tiles.tiling.items, op->input.shape[1], LEAST_PLANES, INT32_MAX);
    j.tiles.tiling.items *= avk_ceil_div(op->input.shape[1], j.planes);
    return j;
}

static void forward(const avk_call *call) {
    const job j = job_of(call);
    if (j.tiles.tiling.items)
        avk_parallel_for(call, j.tiles.tiling.items,
                         ELEMENT_COST * avk_element_count(&j.op->input) / j.tiles.tiling.items,
                         do_tiles, &j);
    else
        for_each_vector(call, &j.op->output, 1, do_channels_last);
}

static size_t workspace(const avk_call *call) {
    const job j = job_of(call);
    return workspace_of(call, &j.tiles.tiling);
}

static bool accepts(const avk_call *call) {
    return fits_image(&((const avk_warp_desc *)call->desc)->input);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, warp, forward, AVK_KEEP_SUBNORMALS, .accepts = accepts,
                  .workspace = workspace);
