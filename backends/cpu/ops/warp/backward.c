/* The warp's gradients. Neither depends on how the work is shared out.
 *
 * The flow's follows from dots[k], the sum over channels of grad times corner k. An item is a tile
 * of pixels, which sums it over a few planes at a time.
 * The input's scatters grad to the corners. An item is a quad of channels of a whole image. */
#include "backends/cpu/ops/warp/warp.h"

enum { TILE_ROWS = 64, TILE_COLUMNS = 1024, ELEMENT_COST = 6 };

typedef struct job {
    const avk_warp_backward_desc *op;
    tiling tiles, images;
    void *workspace;
} job;

static job job_of(const avk_call *call) {
    const avk_warp_backward_desc *op = call->desc;
    const int64_t *shape = op->input.shape;
    job j = {.op = op, .workspace = call->workspace};
    if (avk_present(&op->grad_flow))
        j.tiles = (tiling){shape[0] * avk_ceil_div(shape[2], TILE_ROWS) *
                               avk_ceil_div(shape[3], TILE_COLUMNS),
                           2 * avk_min(shape[2], TILE_ROWS) *
                               avk_min(avk_round_up(shape[3], LANES), TILE_COLUMNS)};
    if (avk_present(&op->grad_input))
        j.images =
            (tiling){shape[0] * avk_ceil_div(shape[1], QUAD), QUAD * (shape[2] * shape[3] + LANES)};
    return j;
}

/* Adds one quad of channels to the gradient of the flow's two. */
INLINE void add_slopes(const avk_warp_backward_desc *op, int64_t c, pixels p, vec *slopes) {
    const sample s = flow_sample(&op->flow, 0, p, op->padding == AVK_PADDING_BORDER);
    corners at;
    find_corners(&at, &s, op->input.strides);
    vec dots[CORNERS] = {0};
    for (int64_t end = c + quad_size(&op->input, c); c < end; c++) {
        vec values[CORNERS];
        prefetch_below(&op->input, c, p);
        read_corners(values, row_of(&op->input, p.n, c, 0), &at);
        const vec grad = get_pixels(&op->grad_output, c, p);
        UNROLLED(k, CORNERS) dots[k] = vfma(grad, values[k], dots[k]);
    }
    vec right = s.otherwise, down = s.otherwise;
    UNROLLED(k, CORNERS) {
        right = add_where(s.is_visible & s.across.moves[k % 2], right,
                          (k % 2 ? dots[k] : -dots[k]) * s.down.shares[k / 2]);
        down = add_where(s.is_visible & s.down.moves[k / 2], down,
                         (k / 2 ? dots[k] : -dots[k]) * s.across.shares[k % 2]);
    }
    slopes[0] += right;
    slopes[1] += down;
}

static void do_tiles(const void *argument, int64_t begin, int64_t end, int thread) {
    const job *j = argument;
    const avk_warp_backward_desc op = *j->op;
    const int64_t *shape = op.input.shape;
    for (int64_t item = begin; item < end; item++) {
        int64_t n = item;
        const int64_t left = split(&n, avk_ceil_div(shape[3], TILE_COLUMNS)) * TILE_COLUMNS;
        const int64_t top = split(&n, avk_ceil_div(shape[2], TILE_ROWS)) * TILE_ROWS;
        for (int64_t c = 0; c < shape[1]; c += QUAD) {
            vec *slopes = scratch_of(j->workspace, &j->tiles, thread);
            for (pixels p = {n, top, 0}; p.y < avk_min(top + TILE_ROWS, shape[2]); p.y++)
                for (p.x = left; p.x < avk_min(left + TILE_COLUMNS, shape[3]);
                     p.x += LANES, slopes += 2) {
                    if (c == 0) slopes[0] = slopes[1] = splat(0);
                    add_slopes(&op, c, p, slopes);
                    if (c + QUAD >= shape[1])
                        UNROLLED(i, 2) put_pixels(&op.grad_flow, i, p, slopes[i]);
                }
        }
    }
}

INLINE void scatter_pixels(const avk_warp_backward_desc *op, int64_t c, pixels p, quad *sums) {
    const int64_t width = op->input.shape[3];
    const sample s = flow_sample(&op->flow, 0, p, op->padding == AVK_PADDING_BORDER);
    corners at;
    find_corners(&at, &s, (int64_t[]){0, 0, width, 1});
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
        for (pixels p = {.n = n}; p.y < shape[2]; p.y++)
            for (p.x = 0; p.x < shape[3]; p.x += LANES) {
                vec values[QUAD];
                from_cells(values, QUAD, sums + p.y * shape[3] + p.x);
                put_quads(&op.grad_input, c, quad_size(&op.input, c), p, values);
            }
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
