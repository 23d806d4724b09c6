// output[c, y, x] = bilinear(input[c], y + flow[1, y, x], x + flow[0, y, x]), for three channels.
//
// Block:  a tile of pixels, whose samples overlap.
// Thread: a few pixels. With so few channels the time is that of two loads in a row, the flow's and
//         the corners', so it has all of its pixels' under way at once.
// Shared: none.
#include "backends/cuda/device/ptx.cuh"
#include "backends/cuda/ops/warp/problem.cuh"

namespace avk::warp {
namespace frames {

constexpr int CHANNELS = 3, PIXELS = 2;

template <typename T, typename F>
__global__ void __launch_bounds__(Tiling::THREADS)
    warp_frames(PixelTiles tiles, Images<const T> input, Images<const F> flow, Images<T> output,
                bool clamps) {
    const PixelCoord first = tiles.locate(threadIdx.x);
    const int rows_apart = Tiling::THREADS >> tiles.width_bits;
    const auto row = [&](int i) { return min(first.y + i * rows_apart, tiles.height - 1); };
    await_previous();
    if (!first.exists) return;
    F right[PIXELS], down[PIXELS];
#pragma unroll
    for (int i = 0; i < PIXELS; i++)
        right[i] = *flow.at(first.n, 0, row(i), first.x),
        down[i] = *flow.at(first.n, 1, row(i), first.x);
    // Some tile will read these pixels, and usually one nearby.
    if (const unsigned c = threadIdx.x % 4; c < CHANNELS)
        ptx::prefetch(input.at(first.n, c, row(threadIdx.x / 4 % PIXELS), first.x));

    Sample<float> samples[PIXELS];
    Pack<T, 1> corners[PIXELS][CHANNELS][SAMPLE_CORNERS];
#pragma unroll
    for (int i = 0; i < PIXELS; i++) {
        samples[i] = warped_sample<float>(row(i), first.x, right[i], down[i], tiles.height,
                                          tiles.width, clamps);
        const Footprint footprint(input, samples[i]);
#pragma unroll
        for (int c = 0; c < CHANNELS; c++) footprint.load(corners[i][c], input.plane(first.n, c));
    }
#pragma unroll
    for (int i = 0; i < PIXELS; i++)
#pragma unroll
        for (int c = 0; c < CHANNELS; c++) {
            const float value = samples[i].value([&](int k) { return corners[i][c][k].at[0]; });
            if (first.y + i * rows_apart < tiles.height)
                *output.at(first.n, c, row(i), first.x) = T(value);
        }
}

PixelTiles tiles_of(const avk_warp_desc &op) {
    return {op.output, PIXELS * Tiling::THREADS, WARP};
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_warp_desc>(call);
    const int64_t *shape = op.output.shape;
    return shape[1] == CHANNELS && shape[2] >= 8 && shape[3] >= 8 &&
           fits_images({&op.input, &op.flow, &op.output}) && tiles_of(op).fit_grid();
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_warp_desc>(call);
    const PixelTiles tiles = tiles_of(op);
    const Launch how{
        .grid = unsigned(tiles.count), .block = Tiling::THREADS, .awaits_previous = true};
    return with_storage_types(call->dtype, op.flow.dtype, [&](auto type, auto flow_type) {
        using T = decltype(type);
        using F = decltype(flow_type);
        return launch(call, warp_frames<T, F>, how, tiles, op.input, op.flow, op.output,
                      op.padding == AVK_PADDING_BORDER);
    });
}

} // namespace frames

const avk_kernel frames_kernel{
    .name = "frames",
    .layout = AVK_ANY_STRIDES,
    .accepts = frames::accepts,
    .run = frames::run,
};

} // namespace avk::warp
