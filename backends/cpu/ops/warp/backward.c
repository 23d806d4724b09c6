/* The warp's gradients. Neither depends on how the work is shared out.
 *
 * The flow's follows from dots[k], the sum over channels of grad times corner k. An item is one of
 * warp.h's tiles. The input's scatters grad to the corners. An item is a quad of channels of a
 * whole image. */
#include "backends/cpu/ops/warp/warp.h"

enum { ELEMENT_COST = 6 };

typedef struct job {
    const avk_warp_backward_desc *op;
    tiling tiles, images;
    void *workspace;
} job;

static job job_of(const avk_call *call) {
    const avk_warp_backward_desc *op = call->desc;
    const int64_t *shape = op->input.shape;
    job j = {.op = op, .workspace = call->workspace};
    if (avk_present(&op->grad_flow)) j.tiles = cut_tiles(&op->input, CORNERS);
    if (avk_present(&op->grad_input))
        j.images =
            (tiling){shape[0] * avk_ceil_div(shape[1], QUAD), QUAD * (shape[2] * shape[3] + LANES)};
    return j;
}

static void add_dots(const avk_warp_backward_desc *op, tile t, int64_t c, const footing *f,
                     vec *dots) {
    const avk_tensor *input = &op->input;
    const int64_t after = avk_min(c + 1, input->shape[1] - 1), pitch = input->strides[2];
    const row plane = row_of(input, t.n, c, 0), next = row_of(input, t.n, after, 0);
    for (int64_t y = t.top; y < t.bottom; y++) {
        const channel_rows grads = channel_rows_of(&op->grad_output, t.n, c, y);
        const row next_grads = row_at(&grads, after - c);
        for (int64_t x = t.left; x < t.right; x += LANES, f++, dots += CORNERS) {
            vec values[CORNERS];
            prefetch_samples(next, f);
            prefetch_far(address_of(next_grads, x * grads.apart));
            read_footing(values, plane, pitch, f);
            const vec grad = get_first(&grads, x);
            UNROLLED(k, CORNERS) dots[k] = vfma(grad, values[k], c ? dots[k] : splat(0));
        }
    }
}

INLINE void write_slopes(const avk_warp_backward_desc *op, pixels p, const vec *dots) {
    const sample s = flow_sample(&op->flow, 0, p, op->padding == AVK_PADDING_BORDER);
    vec right = s.otherwise, down = s.otherwise;
    UNROLLED(k, CORNERS) {
        right = add_where(s.is_visible & s.across.moves[k % 2], right,
                          (k % 2 ? dots[k] : -dots[k]) * s.down.shares[k / 2]);
        down = add_where(s.is_visible & s.down.moves[k / 2], down,
                         (k / 2 ? dots[k] : -dots[k]) * s.across.shares[k % 2]);
    }
    put_pixels(&op->grad_flow, 0, p, right);
    put_pixels(&op->grad_flow, 1, p, down);
}

static void do_tiles(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const avk_warp_backward_desc op = *j->op;
    footing *footings = scratch_of(j->workspace, &j->tiles, thread);
    for (int64_t item = begin; item < end; item++) {
        const tile t = tile_at(&op.input, item);
        vec *dots = (vec *)(footings + TILE_PIXELS / LANES);
        find_footings(footings, &op.input, &op.flow, t, op.padding == AVK_PADDING_BORDER);
        for (int64_t c = 0; c < op.input.shape[1]; c++) add_dots(&op, t, c, footings, dots);
        FOR_EACH_VECTOR(p, t) write_slopes(&op, p, dots), dots += CORNERS;
    }
}

INLINE void scatter_pixels(const avk_warp_backward_desc *op, int64_t c, pixels p, quad *sums) {
    const int64_t width = op->input.shape[3];
    const sample s = flow_sample(&op->flow, 0, p, op->padding == AVK_PADDING_BORDER);
    corners at;
    find_corners(&at, &s, (int64_t[]){0, 0, width, 1});
    UNROLLED(i, 2) prefetch_pixels(&op->flow, i, p, 1, 0);
    for (int i = 0; i < quad_size(&op->input, c); i++)
        prefetch_pixels(&op->grad_output, c + i, p, 1, 0);
    UNROLLED(i, (LANES + 3) / 4)
        prefetch_far((uintptr_t)sums +
                     sizeof(quad) * (uintptr_t)(at.offsets[2].int_at[4 * i] + 3 * width));
    vec grads[QUAD];
    quad cells[LANES];
    get_quads(grads, &op->grad_output, c, p);
    to_cells(cells, QUAD, grads);
    const unsigned hits = lanes_of(s.is_visible) & ((1u << avk_min(width - p.x, LANES)) - 1);
    /* Neighbours share corners, so every other lane goes first: it need not wait for the last. */
    UNROLLED(parity, 2)
        for (unsigned left = hits & 0x5555u << parity; left; left &= left - 1) {
            const int lane = __builtin_ctz(left);
            UNROLLED(k, CORNERS) {
                quad *sum = sums + at.offsets[k].int_at[lane];
                *sum = qfma(cells[lane], at.shares[k].at[lane], *sum);
            }
        }
}

static void write_sums(const avk_tensor *to, int64_t n, int64_t c, int64_t y, const quad *sums) {
    enum { PIECE = 256 };
    const channel_rows rows =
        streaming_rows(at_most(channel_rows_of(to, n, c, y), QUAD), worth_streaming(to));
    for (int64_t x = 0; x < rows.width; x += PIECE) {
        const int64_t columns = avk_min(rows.width - x, PIECE);
        vec values[PIECE / LANES][QUAD];
        for (int64_t v = 0; v * LANES < columns; v++)
            from_cells(values[v], QUAD, sums + x + v * LANES);
        write_channels(&rows, x, columns, values[0], (steps){1, QUAD});
    }
}

static void do_images(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const avk_warp_backward_desc op = *j->op;
    const int64_t *shape = op.input.shape;
    quad *sums = scratch_of(j->workspace, &j->images, thread);
    for (int64_t item = begin; item < end; item++) {
        int64_t n = item;
        const int64_t c = split(&n, avk_ceil_div(shape[1], QUAD)) * QUAD;
        memset(sums, 0, (size_t)j->images.floats * sizeof(float));
        for (pixels p = {.n = n}; p.y < shape[2]; p.y++)
            for (p.x = 0; p.x < shape[3]; p.x += LANES) scatter_pixels(&op, c, p, sums);
        for (int64_t y = 0; y < shape[2]; y++)
            write_sums(&op.grad_input, n, c, y, sums + y * shape[3]);
    }
}

static void backward(const avk_call *call) {
    const job j = job_of(call);
    const int64_t cost = ELEMENT_COST * avk_element_count(&j.op->input);
    if (j.tiles.items) avk_parallel_for(call, j.tiles.items, cost / j.tiles.items, do_tiles, &j);
    if (j.images.items)
        avk_parallel_for(call, j.images.items, cost / j.images.items, do_images, &j);
}

static size_t workspace(const avk_call *call) {
    const job j = job_of(call);
    return (size_t)avk_max((int64_t)workspace_of(call, &j.tiles),
                           (int64_t)workspace_of(call, &j.images));
}

static bool accepts(const avk_call *call) {
    const avk_tensor *input = &((const avk_warp_backward_desc *)call->desc)->input;
    return fits_image(input) && input->shape[2] * input->shape[3] <= INT32_MAX;
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, warp_backward, backward, AVK_KEEP_SUBNORMALS, .accepts = accepts,
                  .workspace = workspace);
