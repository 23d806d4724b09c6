// output[c, t] = sum over sources s of share(s, t) weight(s) input[c, s] / divisor(t), where the
// divisor is the same sum without the input, guarded by the eps rule.
//
// problem.cuh explains the index that turns this into a gather. Two kernels run those same steps:
// "lists" in float32 with 32-bit counts, and "general" in float64 with 64-bit ones. In front of
// them stands "windows", for few channels.
#include "backends/cuda/ops/softsplat/lists/gather.cuh"

namespace avk::softsplat {
namespace {

template <int GROUP, typename Tensor, typename Real = typename Tensor::Real>
__global__ void __launch_bounds__(GATHER_THREADS, gathering_blocks<Real>(GROUP))
    gather_output(Index<Real> index, Tiling tiling, Tensor input, Tensor output) {
    const Seat<Real> seat(index, tiling);
    await_previous();
    Real values[GROUP];
    gather(index, seat, input, values);
    if (!seat.has_pixel) return;
    const auto pixel = output.pixel(seat.n, seat.first, seat.y, seat.x);
#pragma unroll
    for (int c = 0; c < GROUP; c++)
        if (c < seat.count) pixel.store(c, values[c]);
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
    AVK_TRY(sum_crowds(call, index, op.input));
    const Tiling tiling(index);
    return with_image<Real>(op.input, [&](auto input) {
        using Tensor = decltype(input);
        return launch(call,
                      index.channels <= FEW_CHANNELS ? gather_output<FEW_CHANNELS, Tensor>
                                                     : gather_output<MANY_CHANNELS, Tensor>,
                      tiling.launch(index.batch), index, tiling, input, Tensor(op.output));
    });
}

constexpr avk_kernel lists{"lists", AVK_UNIT_ROWS, accepts<float>, workspace<float>, run<float>};
constexpr avk_kernel general{"general", AVK_ANY_STRIDES, accepts<double>, workspace<double>,
                             run<double>};

} // namespace
} // namespace avk::softsplat

const avk_kernel *const avk_cuda_softsplat[] = {&avk::softsplat::windows, &avk::softsplat::lists,
                                                &avk::softsplat::general, nullptr};
