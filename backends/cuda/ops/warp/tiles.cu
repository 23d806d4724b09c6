// output[c, y, x] = bilinear(input[c], y + flow[1, y, x], x + flow[0, y, x]), read through L1.
//
// Block:  a tile of pixels, whose samples overlap, in a share of the channels.
// Thread: a pixel's channels; in channels-last, every few packs of them. It finds the sample once.
// Shared: none.
#include "backends/cuda/device/ptx.cuh"
#include "backends/cuda/ops/warp/problem.cuh"

namespace avk::warp {
namespace tiles {

template <typename T, typename F, int PACK>
__global__ void __launch_bounds__(Tiling::THREADS)
    warp_tiles(Tiling tiling, Images<const T> input, Images<const F> flow, Images<T> output,
               unsigned block_channels, bool clamps) {
    constexpr int AT_ONCE = PACK > 1 ? 2 : Tiling::AT_ONCE, TURNS_AHEAD = 2;
    const auto [n, y, x, exists] = tiling.pixel();
    await_previous();
    if (!exists) return;
    const auto sample = warped_sample<float>(y, x, *flow.at(n, 0, y, x), *flow.at(n, 1, y, x),
                                             tiling.tiles.height, tiling.tiles.width, clamps);
    const Footprint footprint(input, sample);
    const unsigned step = PACK << tiling.group_bits, first = blockIdx.y * block_channels;
    const unsigned end = min(first + block_channels, tiling.channels);

    for (unsigned c = first + tiling.member() * PACK; c < end; c += AT_ONCE * step) {
        Pack<T, PACK> corners[AT_ONCE][SAMPLE_CORNERS];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (c + i * step < end) footprint.load(corners[i], input.plane(n, c + i * step));
        // Neighbouring lanes share cache lines, so each asks for one of a later turn's planes.
        if (const unsigned later = c + (TURNS_AHEAD * AT_ONCE + threadIdx.x % AT_ONCE) * step;
            PACK == 1 && later < end)
            ptx::prefetch(input.at(n, later, sample.y(0), sample.x(0)));
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            if (c + i * step >= end) break;
            float values[PACK];
#pragma unroll
            for (int j = 0; j < PACK; j++)
                values[j] = sample.value([&](int k) { return corners[i][k].at[j]; });
            store_global<PACK>(output.at(n, c + i * step, y, x), values);
        }
    }
}

int pack_of(const avk_warp_desc &op) {
    const int pack = 16 / int(avk_dtype_size(avk_dtype(op.input.dtype)));
    return has_channel_packs(op.input, pack) && has_channel_packs(op.output, pack) ? pack : 1;
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_warp_desc>(call);
    return fits_images({&op.input, &op.flow, &op.output}) && Tiling(op.output, pack_of(op)).suits();
}

// A small image's channels are shared out among blocks, until the device is full.
unsigned channels_per_block(const avk_call *call, const Tiling &tiling, int pack) {
    constexpr int ENOUGH_PER_MULTIPROCESSOR = 32;
    const int64_t wanted = avk_ceil_div(ENOUGH_PER_MULTIPROCESSOR * device_of(call).multiprocessors,
                                        tiling.tiles.count);
    const int64_t least = Tiling::AT_ONCE * pack << tiling.group_bits;
    return unsigned(avk_round_up(avk_ceil_div(tiling.channels, wanted), least));
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_warp_desc>(call);
    const int pack = pack_of(op);
    const Tiling tiling(op.output, pack);
    const unsigned block_channels = channels_per_block(call, tiling, pack);
    const Launch how{.grid = {unsigned(tiling.tiles.count),
                              unsigned(avk_ceil_div(tiling.channels, block_channels))},
                     .block = Tiling::THREADS,
                     .awaits_previous = true};
    return with_storage_types(call->dtype, op.flow.dtype, [&](auto type, auto flow_type) {
        using T = decltype(type);
        using F = decltype(flow_type);
        return launch(call, pack > 1 ? warp_tiles<T, F, PER_16_BYTES<T>> : warp_tiles<T, F, 1>, how,
                      tiling, op.input, op.flow, op.output, block_channels,
                      op.padding == AVK_PADDING_BORDER);
    });
}

} // namespace tiles

const avk_kernel tiles_kernel{
    .name = "tiles",
    .layout = AVK_ANY_STRIDES,
    .accepts = tiles::accepts,
    .run = tiles::run,
};

} // namespace avk::warp
