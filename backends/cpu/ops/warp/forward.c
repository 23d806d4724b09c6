/* output[c, y, x] = bilinear(input[c], y + flow[1, y, x], x + flow[0, y, x])
 *
 * In planes, an item is one row of a few channels, so that the rows which it samples stay in the
 * cache for the next. With many channels last, it is a row of them all, with lanes across them. */
#include "backends/cpu/ops/warp/warp.h"

enum { PLANES = 4, ELEMENT_COST = 4 };

static void do_plane_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const avk_warp_desc *op = argument;
    const avk_tensor input = op->input, flow = op->flow, output = op->output;
    const bool streams = worth_streaming(&output) && output.strides[3] == 1;
    for (int64_t item = begin; item < end; item++) {
        pixels p = {.n = item};
        p.y = split(&p.n, input.shape[2]);
        const int64_t first = split(&p.n, avk_ceil_div(input.shape[1], PLANES)) * PLANES;
        for (; p.x < input.shape[3]; p.x += LANES) {
            const sample s = flow_sample(&flow, 0, p, op->padding == AVK_PADDING_BORDER);
            corners at;
            find_corners(&at, &s, input.strides);
            for (int64_t c = first; c < avk_min(first + PLANES, input.shape[1]); c++) {
                prefetch_below(&input, c, p);
                put_strided(streaming(row_of(&output, p.n, c, p.y), streams), output.strides[3],
                            p.x, output.shape[3], sample_plane(row_of(&input, p.n, c, 0), &s, &at));
            }
        }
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
    const bool streams = worth_streaming(&op->output);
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

static void forward(const avk_call *call) {
    const avk_warp_desc *op = call->desc;
    const int64_t *shape = op->input.shape;
    if (shape[1] >= QUAD && op->input.strides[1] == 1 && op->output.strides[1] == 1)
        for_each_vector(call, &op->output, 1, do_channels_last);
    else
        avk_parallel_for(call, shape[0] * avk_ceil_div(shape[1], PLANES) * shape[2],
                         ELEMENT_COST * PLANES * avk_round_up(shape[3], LANES), do_plane_rows, op);
}

static bool accepts(const avk_call *call) {
    return fits_image(&((const avk_warp_desc *)call->desc)->input);
}

DEFINE_KERNEL_FOR(AVK_ANY_STRIDES, warp, forward, AVK_KEEP_SUBNORMALS, .accepts = accepts);
