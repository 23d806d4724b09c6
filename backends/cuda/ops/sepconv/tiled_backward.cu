// grad_vertical[i,y,x] = sum over c, j of (grad[c,y,x] horizontal[j,y,x]) input[c,y+i,x+j], and
// grad_horizontal likewise with the axes exchanged, a launch for each. grad_input has kernels of
// its own in tiled/.
//
// Block:  one chunk of the gradient's taps, on a tile of 32 x 32 pixels (tiled/mainloop.cuh).
// Warp:   4 rows of the tile.
// Thread: a run of 4 pixels along the axis whose gradient is wanted. It holds their sums through
//         all lines and all channels, so nothing is summed across threads.
// Shared: float [line][channel][place along the axis], the input under the chunk and one band of
//         lines.
#include "backends/cuda/ops/sepconv/tiled/mainloop.cuh"

namespace avk::sepconv {

namespace tiled::backward {

constexpr int RUN = 4, RESIDENT_BLOCKS = 2;

template <typename T, Axis AXIS, int TAPS, int GROUP, bool COMPENSATED>
__global__ void __launch_bounds__(Patch<AXIS, TAPS, RUN, GROUP>::THREADS, RESIDENT_BLOCKS)
    sepconv_tap_gradient(Planes<T> input, Planes<T> other_taps, Planes<T> grad_output,
                         Planes<T> grad_taps, bool aligned, Sizes sizes, Grid grid) {
    constexpr int AHEAD = COMPENSATED           ? 2
                          : TAPS == SHORT_CHUNK ? 5
                                                : 3; // lines whose taps are on their way
    const BlockCoord block(grid);
    const Run<AXIS, RUN> run(block, sizes);
    const Chunk<TAPS> chunk(block.part, sizes.along);
    float sums[TAPS][RUN] = {}, excess[TAPS][RUN] = {};
    static_assert(GROUP <= KAHAN_GROUP);

    await_previous();
    for (int first_channel = 0; first_channel < sizes.channels; first_channel += GROUP)
        for (int first_line = 0; first_line < sizes.across; first_line += BAND) {
            const Patch<AXIS, TAPS, RUN, GROUP> patch(first_line, sizes);
            const RunView<T, RUN> held(grad_output, block.n, 0, run);
            RunView<T, RUN> streamed(other_taps, block.n, first_line, run);
            T loaded[GROUP][RUN], coming[AHEAD][RUN] = {};
            patch.fill(input, block, sizes, first_channel, chunk.first);
#pragma unroll
            for (int c = 0; c < GROUP; c++)
                held.load(min(first_channel + c, sizes.channels - 1), loaded[c]);
            patch.fetch(streamed, patch.lines, coming);
            float grads[GROUP][RUN];
#pragma unroll
            for (int c = 0; c < GROUP; c++)
#pragma unroll
                for (int p = 0; p < RUN; p++)
                    grads[c][p] = first_channel + c < sizes.channels ? float(loaded[c][p]) : 0.f;

            patch.walk(streamed, coming, run, [&](const auto *values, const float *weights) {
                float (&terms)[TAPS][RUN] = COMPENSATED ? excess : sums;
#pragma unroll
                for (int i = 0; i < TAPS * RUN && COMPENSATED; i++) terms[i / RUN][i % RUN] *= -1;
#pragma unroll
                for (int c = 0; c < GROUP; c++)
#pragma unroll
                    for (int p = 0; p < RUN; p++) {
                        const float factor = grads[c][p] * weights[p];
#pragma unroll
                        for (int k = 0; k < TAPS; k++)
                            terms[k][p] = fmaf(factor, values[c].at[p + k], terms[k][p]);
                    }
#pragma unroll
                for (int i = 0; i < TAPS * RUN && COMPENSATED; i++)
                    add_compensated(sums[i / RUN][i % RUN], excess[i / RUN][i % RUN],
                                    terms[i / RUN][i % RUN]);
            });
        }

    const RunView<T, RUN> result(grad_taps, block.n, chunk.first, run, aligned);
#pragma unroll
    for (int k = 0; k < TAPS; k++)
        if (k >= chunk.repeated) result.store(k, sums[k]);
}

template <Axis AXIS>
avk_status run_tap_gradient(const avk_call *call, const avk_tensor &result,
                            const avk_tensor &other_taps) {
    if (!avk_present(&result)) return AVK_OK;
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes sizes(op.input, result, other_taps);
    return with_type_and_group(call, sizes.channels, [&](auto type, auto group) {
        constexpr int GROUP = group();
        const auto in_chunks = [&](auto chunk, auto compensated) {
            const Grid grid(result, avk_ceil_div(sizes.along, chunk()));
            return launch(
                call, sepconv_tap_gradient<decltype(type), AXIS, chunk(), GROUP, compensated()>,
                Patch<AXIS, chunk(), RUN, GROUP>::launch(grid, sizes), op.input, other_taps,
                op.grad_output, result, avk_rows_aligned(&result, RUN * sizeof type), sizes, grid);
        };
        if (op.compensated) return in_chunks(Constant<SHORT_CHUNK>{}, std::true_type{});
        return sizes.along < MEDIUM_CHUNK ? in_chunks(Constant<SHORT_CHUNK>{}, std::false_type{})
                                          : in_chunks(Constant<MEDIUM_CHUNK>{}, std::false_type{});
    });
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    for (const avk_tensor *tensor : {&op.input, &op.vertical, &op.horizontal, &op.grad_output,
                                     &op.grad_input, &op.grad_vertical, &op.grad_horizontal})
        if (!fits_planes(*tensor)) return false;
    for (const avk_tensor *taps : {&op.grad_vertical, &op.grad_horizontal})
        if (avk_present(taps) &&
            (taps->shape[1] < SHORT_CHUNK || Grid(*taps, taps->shape[1]).blocks > MAX_GRID_X))
            return false;
    return call->dtype != AVK_FLOAT64 &&
           Grid(op.input, op.input.shape[1], INPUT_ROWS).blocks <= MAX_GRID_X;
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    AVK_TRY(run_tap_gradient<DOWN>(call, op.grad_vertical, op.horizontal));
    AVK_TRY(run_tap_gradient<RIGHT>(call, op.grad_horizontal, op.vertical));
    if (!avk_present(&op.grad_input)) return AVK_OK;
    if (op.compensated) return general::run_input_gradient(call);
    const bool small = avk_max(op.vertical.shape[1], op.horizontal.shape[1]) <= MEDIUM_CHUNK;
    return small ? run_input_strips(call) : run_input_gradient(call);
}

} // namespace tiled::backward

const avk_kernel tiled_backward_kernel{
    .name = "tiled",
    .layout = AVK_UNIT_ROWS,
    .accepts = tiled::backward::accepts,
    .run = tiled::backward::run,
};

} // namespace avk::sepconv
