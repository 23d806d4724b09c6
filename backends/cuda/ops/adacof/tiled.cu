// output[c,y,x] = sum over taps t of weight[t,y,x] bilinear(input[c], tap t's place + its offsets)
//
// Block:  a tile of 32 x 32 pixels in up to 4 channels (tiled/tile.cuh).
// Warp:   two rows of the tile, one after the other.
// Thread: a pixel of the row, with a sum for each channel.
// Shared: float [channel][64][64], the patch of the input around the tile.
#include "backends/cuda/ops/adacof/tiled/tile.cuh"

namespace avk::adacof {

namespace tiled::forward {

template <typename T, bool TURNED>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    adacof_tiles(const __grid_constant__ Problem<T> p, StridedPlanes<T> output) {
    const Tile<T, TURNED> tile(p);
    await_previous();
    tile.load_patch();
    tile.for_each_pixel([&](const Pixel &pixel) {
        float sums[GROUP] = {};
        tile.for_each_tap(pixel, [&](const Tap &tap) {
            float shares[CORNERS];
#pragma unroll
            for (int k = 0; k < CORNERS; k++) shares[k] = tap.mix.share(k, tap.weight);
            tile.for_each_corner(tap, p.input, [&](int c, int k, float value) {
                sums[c] = fmaf(shares[k], value, sums[c]);
            });
        });
        if (!pixel.exists()) return;
        tile.for_each_channel([&](int c) {
            *output.at(tile.n, tile.first_channel + c, pixel.y, pixel.x) = T(sums[c]);
        });
    });
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_adacof_desc>(call);
    return accepts_inputs(call, op) && fits_strided_planes(op.output);
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_adacof_desc>(call);
    return with_type_and_order(call, op.offset_x, [&](auto type, auto turned) {
        using T = decltype(type);
        const Problem<T> p(op);
        return launch(call, adacof_tiles<T, turned()>, p.launch(op.input.shape[0]), p, op.output);
    });
}

} // namespace tiled::forward

const avk_kernel tiled_kernel{
    .name = "tiled",
    .layout = AVK_ANY_STRIDES,
    .accepts = tiled::forward::accepts,
    .run = tiled::forward::run,
};

} // namespace avk::adacof
