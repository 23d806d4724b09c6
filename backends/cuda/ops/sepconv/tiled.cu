// output[c,y,x] = sum over j of horizontal[j,y,x] (sum over i of vertical[i,y,x] input[c,y+i,x+j])
//
// Block:  a tile of 32 x 32 pixels in a group of channels, for all chunks (tiled/mainloop.cuh).
// Warp:   32 columns, so every global access is a whole row of the tile whatever its alignment.
// Thread: a run of 4 or 8 pixels going down, with their sums and a chunk of their vertical taps.
// Shared: float [column][channel][row], the input under one chunk and one band of columns.
#include "backends/cuda/ops/sepconv/tiled/mainloop.cuh"

namespace avk::sepconv {

namespace tiled::forward {

// Long runs need fewer loads and fewer register reads for each multiply-add, but leave room for
// only half the warps. They win where the window is large enough for arithmetic to be the cost.
template <int TAPS, int GROUP>
struct KernelTraits {
    static constexpr int RUN = TAPS == LONG_CHUNK ? 8 : 4;
    static constexpr int AHEAD = TAPS == LONG_CHUNK ? 1 : 3; // lines whose taps are on their way
    static constexpr int RESIDENT_BLOCKS = TAPS == SHORT_CHUNK ? 3 : 2;
    using Patch = tiled::Patch<DOWN, TAPS, RUN, GROUP>;
};

template <typename T, int TAPS, int GROUP, typename Traits = KernelTraits<TAPS, GROUP>>
__global__ void __launch_bounds__(Traits::Patch::THREADS, Traits::RESIDENT_BLOCKS)
    sepconv_tiles(Planes<T> input, Planes<T> vertical, Planes<T> horizontal, Planes<T> output,
                  Sizes sizes, Grid grid) {
    constexpr int RUN = Traits::RUN;
    const BlockCoord block(grid);
    const Run<DOWN, RUN> run(block, sizes);
    const int first_channel = block.part * GROUP;
    float sums[GROUP][RUN] = {};

    await_previous();
    for (int index = 0; index * TAPS < sizes.along; index++)
        for (int first_line = 0; first_line < sizes.across; first_line += BAND) {
            const Chunk<TAPS> chunk(index, sizes.along);
            const typename Traits::Patch patch(first_line, sizes);
            patch.fill(input, block, sizes, first_channel, chunk.first);

            const RunView<T, RUN> held(vertical, block.n, chunk.first, run);
            RunView<T, RUN> streamed(horizontal, block.n, first_line, run);
            T loaded[TAPS][RUN], coming[Traits::AHEAD][RUN] = {};
#pragma unroll
            for (int k = 0; k < TAPS; k++) held.load(k, loaded[k]);
            patch.fetch(streamed, patch.lines, coming);
            float taps[TAPS][RUN];
#pragma unroll
            for (int k = 0; k < TAPS; k++)
#pragma unroll
                for (int p = 0; p < RUN; p++)
                    taps[k][p] = k < chunk.repeated ? 0.f : float(loaded[k][p]);

            patch.walk(streamed, coming, run, [&](const auto *values, const float *weights) {
#pragma unroll
                for (int c = 0; c < GROUP; c++)
#pragma unroll
                    for (int p = 0; p < RUN; p++) {
                        float column = taps[0][p] * values[c].at[p];
#pragma unroll
                        for (int k = 1; k < TAPS; k++)
                            column = fmaf(taps[k][p], values[c].at[p + k], column);
                        sums[c][p] = fmaf(column, weights[p], sums[c][p]);
                    }
            });
        }

    const RunView<T, RUN> result(output, block.n, first_channel, run);
#pragma unroll
    for (int c = 0; c < GROUP; c++)
        if (first_channel + c < sizes.channels) result.store(c, sums[c]);
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    for (const avk_tensor *tensor : {&op.input, &op.vertical, &op.horizontal, &op.output})
        if (!fits_planes(*tensor)) return false;
    return call->dtype != AVK_FLOAT64 && !op.compensated && op.vertical.shape[1] >= SHORT_CHUNK &&
           Grid(op.output, op.output.shape[1]).blocks <= MAX_GRID_X;
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    const Sizes sizes(op.input, op.vertical, op.horizontal);
    const int taps = sizes.along;
    return with_type_and_group(call, sizes.channels, [&](auto type, auto group) {
        constexpr int GROUP = group();
        const auto in_chunks = [&](auto chunk) {
            const Grid grid(op.output, avk_ceil_div(sizes.channels, GROUP));
            return launch(call, sepconv_tiles<decltype(type), chunk(), GROUP>,
                          KernelTraits<chunk(), GROUP>::Patch::launch(grid, sizes), op.input,
                          op.vertical, op.horizontal, op.output, sizes, grid);
        };
        if (taps < MEDIUM_CHUNK) return in_chunks(Constant<SHORT_CHUNK>{});
        if (taps < LONG_CHUNK || avk_round_up(taps, MEDIUM_CHUNK) < avk_round_up(taps, LONG_CHUNK))
            return in_chunks(Constant<MEDIUM_CHUNK>{});
        return in_chunks(Constant<LONG_CHUNK>{});
    });
}

} // namespace tiled::forward

const avk_kernel tiled_kernel{
    .name = "tiled",
    .layout = AVK_UNIT_ROWS,
    .accepts = tiled::forward::accepts,
    .run = tiled::forward::run,
};

} // namespace avk::sepconv
