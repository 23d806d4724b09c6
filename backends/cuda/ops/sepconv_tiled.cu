// output[c,y,x] = sum over j of horizontal[j,y,x] (sum over i of vertical[i,y,x] input[c,y+i,x+j])
//
// Tiled as sepconv_tiled.cuh describes, with runs that go down. A thread holds a chunk of its
// pixels' vertical taps, and a warp spans 32 columns, so every global access is a whole row of the
// tile whatever its alignment. A block sums over all chunks for one group of channels.
#include "backends/cuda/ops/sepconv_tiled.cuh"

namespace avk {
namespace tiled {
namespace {

template <typename T, int TAPS, int GROUP>
__global__ void __launch_bounds__(THREADS, resident_blocks(TAPS))
    sepconv_tiles(Planes<T> input, Planes<T> vertical, Planes<T> horizontal, Planes<T> output,
                  Sizes sizes, Grid grid) {
    const Block block(grid);
    const Run<DOWN> run(block, sizes);
    const int first_channel = block.part * GROUP;
    float sums[GROUP][RUN] = {};

    await_previous();
    for (int index = 0; index * TAPS < sizes.along; index++)
        for (int first_line = 0; first_line < sizes.across; first_line += BAND) {
            const Chunk<TAPS> chunk(index, sizes.along);
            const Patch<DOWN, TAPS, GROUP> patch(first_line, sizes);
            patch.fill(input, block, sizes, first_channel, chunk.first);

            const RunView<T> held(vertical, block.n, run), streamed(horizontal, block.n, run);
            T loaded[TAPS][RUN], coming[patch.AHEAD][RUN];
#pragma unroll
            for (int k = 0; k < TAPS; k++) held.load(chunk.first + k, loaded[k]);
            patch.prime(streamed, coming);
            float taps[TAPS][RUN];
#pragma unroll
            for (int k = 0; k < TAPS; k++)
#pragma unroll
                for (int p = 0; p < RUN; p++)
                    taps[k][p] = k < chunk.repeated ? 0.f : float(loaded[k][p]);

            patch.walk(streamed, coming, run,
                       [&](int c, const float *values, const float *weights) {
#pragma unroll
                           for (int p = 0; p < RUN; p++) {
                               float column = taps[0][p] * values[p];
#pragma unroll
                               for (int k = 1; k < TAPS; k++)
                                   column = fmaf(taps[k][p], values[p + k], column);
                               sums[c][p] = fmaf(column, weights[p], sums[c][p]);
                           }
                       });
        }

    const RunView<T> result(output, block.n, run);
#pragma unroll
    for (int c = 0; c < GROUP; c++)
        if (first_channel + c < sizes.channels) result.store(first_channel + c, sums[c]);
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
    return with_shape(call, sizes, [&](auto type, auto taps, auto group) {
        const Grid grid(op.output, avk_ceil_div(sizes.channels, group()));
        return launch(call, sepconv_tiles<decltype(type), taps(), group()>,
                      grid.launch(THREADS, Patch<DOWN, taps(), group()>::bytes(sizes)), op.input,
                      op.vertical, op.horizontal, op.output, sizes, grid);
    });
}

} // namespace
} // namespace tiled

extern const avk_kernel sepconv_tiled{"tiled", AVK_UNIT_ROWS, tiled::accepts, nullptr, tiled::run};

} // namespace avk
