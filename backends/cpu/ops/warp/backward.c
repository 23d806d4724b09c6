/* The warp's gradients. Neither depends on how the work is shared out.
 *
 * The flow's is the sum over channels of grad times the sample's slopes. An item is one of warp.h's
 * tiles. The input's is a splat of grad along the flow. */
#include "backends/cpu/ops/warp/warp.h"
#include "backends/cpu/vector/splat.h"

enum { ELEMENT_COST = 6, SLOPES = 2 };

typedef struct job {
    const avk_warp_backward_desc *op;
    tiles tiles;
    void *workspace;
} job;

/* `is_usual` promises dense rows of float32, for a loop without branches. */
INLINE void add_slopes(const avk_warp_backward_desc *op, tile t, int64_t c, footings all,
                       bool is_usual) {
    const plane from = plane_of(&op->input, t.n, c, is_usual);
    const int64_t ahead = c + 1 < op->input.shape[1] ? op->grad_output.strides[1] : 0;
    vec *sums = all.extra;
    for (int64_t y = t.top, i = 0; y < t.bottom; y++) {
        channel_rows grads = channel_rows_of(&op->grad_output, t.n, c, y);
        if (is_usual) grads.first.type = AVK_FLOAT32, grads.apart = 1;
        for (int64_t x = t.left; x < t.right; x += LANES, i++, sums += SLOPES) {
            prefetch_far(address_of(grads.first, ahead + x * grads.apart));
            const square s = read_square(&from, &all, i);
            const vec grad = get_first(&grads, x), *v = s.values;
            sums[0] = vfma(grad, mixed(v[1] - v[0], v[3] - v[2], s.down), sums[0]);
            sums[1] = vfma(grad, mixed(v[2] - v[0], v[3] - v[1], s.across), sums[1]);
        }
    }
}

/* A square that was moved into the image may have a lone corner on its other side. */
INLINE vec slope_along(const axis *a, int64_t size, const sample *s, vec sum) {
    const vec turned = pick(below(square_start(a, size), a->at[0]), sum, -sum);
    const vec slope = pick(is_single(a), pick(a->moves[1], turned, -turned), sum);
    return pick(s->is_visible & (a->moves[0] | a->moves[1]), slope, s->otherwise);
}

static void write_slopes(const avk_warp_backward_desc *op, tile t, const footings *all) {
    int64_t i = 0;
    FOR_EACH_VECTOR(p, t) {
        vec right = all->extra[SLOPES * i], down = all->extra[SLOPES * i + 1];
        if (all->has_edge[i++]) {
            const sample s = flow_sample(&op->flow, 0, p, op->padding == AVK_PADDING_BORDER);
            right = slope_along(&s.across, op->input.shape[3], &s, right);
            down = slope_along(&s.down, op->input.shape[2], &s, down);
        }
        put_pixels(&op->grad_flow, 0, p, right);
        put_pixels(&op->grad_flow, 1, p, down);
    }
}

static void do_tiles(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const avk_warp_backward_desc op = *j->op;
    const footings all =
        footings_in(scratch_of(j->workspace, &j->tiles.tiling, thread), &j->tiles, SLOPES);
    const bool is_usual = has_usual_rows(&op.input) && has_usual_rows(&op.grad_output);
    for (int64_t item = begin; item < end; item++) {
        const tile t = tile_at(&j->tiles, item);
        find_footings(&all, &op.input, &op.flow, t, op.padding == AVK_PADDING_BORDER);
        memset(all.extra, 0, (size_t)(SLOPES * j->tiles.vectors) * sizeof(vec));
        for (int64_t c = 0; c < op.input.shape[1]; c++)
            if (is_usual)
                add_slopes(&op, t, c, all, /*is_usual=*/true);
            else
                add_slopes(&op, t, c, all, /*is_usual=*/false);
        write_slopes(&op, t, &all);
    }
}

static void backward(const avk_call *call) {
    const avk_warp_backward_desc *op = call->desc;
    if (avk_present(&op->grad_flow)) {
        const job j = {op, cut_tiles(call, &op->input, SLOPES), call->workspace};
        const int64_t items = j.tiles.tiling.items;
        avk_parallel_for(call, items, ELEMENT_COST * avk_element_count(&op->input) / items,
                         do_tiles, &j);
    }
    if (!avk_present(&op->grad_input)) return;
    const splatting s = {.input = &op->grad_output,
                         .flow = &op->flow,
                         .metric = &(avk_tensor){0},
                         .mode = AVK_SPLAT_SUM,
                         .clamps = op->padding == AVK_PADDING_BORDER,
                         .output = &op->grad_input};
    splat_all(call, &s, call->workspace);
}

static size_t workspace(const avk_call *call) {
    const avk_warp_backward_desc *op = call->desc;
    const tiles t = cut_tiles(call, &op->input, SLOPES);
    const size_t for_flow = avk_present(&op->grad_flow) ? workspace_of(call, &t.tiling) : 0;
    const size_t for_input = avk_present(&op->grad_input) ? splat_workspace(call, &op->input) : 0;
    return for_flow > for_input ? for_flow : for_input;
}

static bool accepts(const avk_call *call) {
    const avk_warp_backward_desc *op = call->desc;
    return fits_image(&op->input) && (!avk_present(&op->grad_input) || can_cut_bands(&op->input));
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, warp_backward, backward, AVK_KEEP_SUBNORMALS, .accepts = accepts,
                  .workspace = workspace);
