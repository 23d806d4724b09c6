// output = base + gain resize(input), read through L1.
//
// Block:  a tile of 8 x 32 pixels.
// Thread: one pixel; in channels-last, four channels at a time.
// Shared: none.
#include "backends/cuda/ops/resize_add/problem.cuh"

namespace avk::resize_add {
namespace tiles {

constexpr int THREADS = 256, QUAD = 4;

template <typename T, typename S>
struct Problem {
    PixelTiles tiles;
    Images<const T> base;
    Images<const S> input;
    Images<T> output;
    Resize down, across;
    float gain;
    unsigned channels;
};

template <typename T, typename S, int PACK>
__global__ void __launch_bounds__(THREADS) resize_add_tiles(Problem<T, S> p) {
    const auto [n, y, x, exists] = p.tiles.locate(threadIdx.x);
    const Sample<float> sample{p.down.axis(y), p.across.axis(x)};
    const Footprint footprint(p.input, sample);
    await_previous();
    for (unsigned c = 0; exists && c < p.channels; c += PACK) {
        const Pack<T, PACK> base = load_pack<PACK>(p.base.at(n, c, y, x));
        Pack<S, PACK> corners[SAMPLE_CORNERS];
        footprint.load(corners, p.input.plane(n, c));
        float values[PACK];
#pragma unroll
        for (int i = 0; i < PACK; i++)
            values[i] =
                fmaf(p.gain, sample.value([&](int k) { return corners[k].at[i]; }), base.at[i]);
        store_global<PACK>(p.output.at(n, c, y, x), values);
    }
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_resize_add_desc>(call);
    const int64_t *to = op.output.shape, *from = op.input.shape;
    return fits_images({&op.base, &op.input, &op.output}) && to[2] * to[3] >= WARP &&
           Resize::fits(from[2], to[2]) && Resize::fits(from[3], to[3]) &&
           PixelTiles(op.output, THREADS, WARP).fit_grid();
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_resize_add_desc>(call);
    const int64_t *to = op.output.shape, *from = op.input.shape;
    const PixelTiles tiles(op.output, THREADS, WARP);
    const bool has_quads = has_channel_packs(op.base, QUAD) && has_channel_packs(op.input, QUAD) &&
                           has_channel_packs(op.output, QUAD);
    return with_storage_type(call->dtype, [&](auto type) {
        return with_storage_type(op.input.dtype, [&](auto input_type) {
            using T = decltype(type);
            using S = decltype(input_type);
            const Problem<T, S> p{.tiles = tiles,
                                  .base = op.base,
                                  .input = op.input,
                                  .output = op.output,
                                  .down = {from[2], to[2]},
                                  .across = {from[3], to[3]},
                                  .gain = float(op.gain),
                                  .channels = unsigned(to[1])};
            return launch(
                call, has_quads ? resize_add_tiles<T, S, QUAD> : resize_add_tiles<T, S, 1>,
                {.grid = unsigned(tiles.count), .block = THREADS, .awaits_previous = true}, p);
        });
    });
}

} // namespace tiles

const avk_kernel tiles_kernel{
    .name = "tiles",
    .layout = AVK_ANY_STRIDES,
    .accepts = tiles::accepts,
    .run = tiles::run,
};

} // namespace avk::resize_add
