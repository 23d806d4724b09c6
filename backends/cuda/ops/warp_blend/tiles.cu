// output = s warp(one, flow[0:2]) + (1 - s) warp(two, flow[2:4]), read through L1.
//
// Block:  a tile of 8 x 32 pixels.
// Thread: one pixel, three channels at a time, as a frame has.
// Shared: none.
#include "backends/cuda/ops/warp_blend/problem.cuh"

namespace avk::warp_blend {
namespace tiles {

constexpr int THREADS = 256, AT_ONCE = 3;

template <typename T, typename F>
struct Problem {
    PixelTiles tiles;
    Images<const T> one, two;
    Images<const F> flow;
    AnyView<float> logit;
    Images<T> output;
    unsigned channels;
};

template <typename T, typename F>
__global__ void __launch_bounds__(THREADS) warp_blend_tiles(Problem<T, F> p) {
    const auto [n, y, x, exists] = p.tiles.locate(threadIdx.x);
    await_previous();
    if (!exists) return;
    F flow[4];
#pragma unroll
    for (int i = 0; i < 4; i++) flow[i] = *p.flow.at(n, i, y, x);
    const Shares<float> shares(p.logit(n, 0, y, x));
    const auto first = warped_sample<float>(y, x, flow[0], flow[1], p.tiles.height, p.tiles.width,
                                            /*clamps=*/true);
    const auto second = warped_sample<float>(y, x, flow[2], flow[3], p.tiles.height, p.tiles.width,
                                             /*clamps=*/true);
    const Footprint in_one(p.one, first), in_two(p.two, second);

    for (unsigned c = 0; c < p.channels; c += AT_ONCE) {
        Pack<T, 1> ones[AT_ONCE][SAMPLE_CORNERS], twos[AT_ONCE][SAMPLE_CORNERS];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            in_one.load(ones[i], p.one.plane(n, min(c + i, p.channels - 1)));
            in_two.load(twos[i], p.two.plane(n, min(c + i, p.channels - 1)));
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (c + i < p.channels)
                *p.output.at(n, c + i, y, x) = T(shares.one * first.value([&](int k) {
                    return ones[i][k].at[0];
                }) + shares.two * second.value([&](int k) { return twos[i][k].at[0]; }));
    }
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_warp_blend_desc>(call);
    return fits_images({&op.one, &op.two, &op.flow, &op.output}) &&
           op.output.shape[2] * op.output.shape[3] >= WARP &&
           PixelTiles(op.output, THREADS, WARP).fit_grid();
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_warp_blend_desc>(call);
    const PixelTiles tiles(op.output, THREADS, WARP);
    return with_storage_types(call->dtype, op.flow.dtype, [&](auto type, auto flow_type) {
        using T = decltype(type);
        using F = decltype(flow_type);
        const Problem<T, F> p{.tiles = tiles,
                              .one = op.one,
                              .two = op.two,
                              .flow = op.flow,
                              .logit = op.logit,
                              .output = op.output,
                              .channels = unsigned(op.output.shape[1])};
        return launch(call, warp_blend_tiles<T, F>,
                      {.grid = unsigned(tiles.count), .block = THREADS, .awaits_previous = true},
                      p);
    });
}

} // namespace tiles

const avk_kernel tiles_kernel{
    .name = "tiles",
    .layout = AVK_ANY_STRIDES,
    .accepts = tiles::accepts,
    .run = tiles::run,
};

} // namespace avk::warp_blend
