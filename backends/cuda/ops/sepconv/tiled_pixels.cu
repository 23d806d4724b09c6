// sepconv and its gradients by the `tiled` kernels on any strides, for small windows. Each lane
// then reads a cache line of its own, and with more taps that takes longer than copying them does.
#include "backends/cuda/ops/sepconv/problem.cuh"

namespace avk::sepconv {

namespace tiled_pixels {

template <typename Desc, const avk_kernel &TILED>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<Desc>(call);
    return avk_max(op.vertical.shape[1], op.horizontal.shape[1]) < FEWEST_TAPS &&
           TILED.accepts(call);
}

template <const avk_kernel &TILED>
avk_status run(const avk_call *call) {
    return TILED.run(call);
}

} // namespace tiled_pixels

const avk_kernel tiled_pixels_kernel{
    .name = "tiled_pixels",
    .layout = AVK_ANY_STRIDES,
    .accepts = tiled_pixels::accepts<avk_sepconv_desc, tiled_kernel>,
    .run = tiled_pixels::run<tiled_kernel>,
};

const avk_kernel tiled_pixels_backward_kernel{
    .name = "tiled_pixels",
    .layout = AVK_ANY_STRIDES,
    .accepts = tiled_pixels::accepts<avk_sepconv_backward_desc, tiled_backward_kernel>,
    .run = tiled_pixels::run<tiled_backward_kernel>,
};

} // namespace avk::sepconv
