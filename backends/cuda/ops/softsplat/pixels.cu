// softsplat's forward for channels-last images:
//
//     output[c, t] = sum over sources s of share(s, t) weight(s) input[c, s] / divisor(t)
//
// It builds the lists, sums the cells that overflow, and gathers as pixels/gather.cuh describes.
#include "backends/cuda/ops/softsplat/pixels/gather.cuh"

namespace avk::softsplat {
namespace pixels {

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    gather_pixels(const __grid_constant__ Index<float> index, Tiling tiling, Images<T> input,
                  Images<T> output) {
    const PixelCoord pixel = tiling.pixel();
    await_previous();
    if (!pixel.exists) return;
    gather(index, tiling, pixel, input, [&](unsigned c, const float *values, const auto &) {
        Words<T, PER_16_BYTES<T>, Reuse::NONE>::store(output.at(pixel.n, c, pixel.y, pixel.x),
                                                      values);
    });
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_desc>(call);
    return fits_words(call, {&op.input}) && has_packs(call, {&op.input, &op.output});
}

size_t workspace(const avk_call *call) {
    return lists_kernel.workspace(call);
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_desc>(call);
    Arena arena{call->workspace};
    const Index<float> index(op, op.input.shape[1], arena);
    AVK_TRY(build_lists(call, index));
    AVK_TRY(sum_overflow(call, index, op.input));
    const Tiling tiling(call, op.input);
    return with_storage_type(call->dtype, [&](auto type) {
        return launch(call, gather_pixels<decltype(type)>, tiling.launch(), index, tiling, op.input,
                      op.output);
    });
}

} // namespace pixels

const avk_kernel pixels_kernel{
    .name = "pixels",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = pixels::accepts,
    .workspace = pixels::workspace,
    .run = pixels::run,
    .except = pixels::MOTION,
};

} // namespace avk::softsplat
