// softsplat's forward over the index:
//
//     output[c, t] = sum over sources s of share(s, t) weight(s) input[c, s] / divisor(t)
//
// It builds the lists, sums the cells that overflow, and gathers as lists/gather.cuh describes.
#pragma once

#include "backends/cuda/ops/softsplat/lists/gather.cuh"

namespace avk::softsplat::lists::forward {

template <int GROUP, typename Tensor, typename Real = Tensor::Real>
__global__ void __launch_bounds__(GATHER_THREADS, gathering_blocks<Real>(GROUP))
    gather_output(Index<Real> index, Tiling tiling, Tensor input, Tensor output) {
    const ThreadCoord<Real> coord(index, tiling);
    await_previous();
    Real values[GROUP];
    gather(index, coord, input, values);
    if (!coord.has_pixel) return;
    auto pixel = output.pixel(coord.n, coord.first, coord.y, coord.x);
#pragma unroll
    for (int c = 0; c < GROUP; c++, pixel.step())
        if (c < coord.count) pixel.store(0, values[c]);
}

template <typename Real>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_desc>(call);
    return fits_grids(op.input) &&
           (sizeof(Real) == sizeof(double) || fits_words(call, {&op.input, &op.output}));
}

template <typename Real>
size_t workspace(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_desc>(call);
    Arena arena{nullptr};
    Index<Real>(op, op.input.shape[1], arena);
    return arena.used;
}

template <typename Real>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_desc>(call);
    Arena arena{call->workspace};
    const Index<Real> index(op, op.input.shape[1], arena);
    AVK_TRY(build_lists(call, index));
    AVK_TRY(sum_overflow(call, index, op.input));
    const Tiling tiling(index);
    return with_image<Real>(op.input, [&](auto input) {
        using Tensor = decltype(input);
        return launch(call,
                      index.channels <= FEW_CHANNELS ? gather_output<FEW_CHANNELS, Tensor>
                                                     : gather_output<MANY_CHANNELS, Tensor>,
                      tiling.launch(index.batch), index, tiling, input, Tensor(op.output));
    });
}

} // namespace avk::softsplat::lists::forward
