// sepconv's gradients by the `tiled` kernels on any strides, for small windows. Each lane then
// reads a cache line of its own, and with more taps that takes longer than copying them does.
#include "backends/cuda/ops/sepconv/problem.cuh"

namespace avk::sepconv {

namespace tiled_pixels_backward {

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    return avk_max(op.vertical.shape[1], op.horizontal.shape[1]) < FEWEST_TAPS &&
           tiled_backward_kernel.accepts(call);
}

avk_status run(const avk_call *call) {
    return tiled_backward_kernel.run(call);
}

} // namespace tiled_pixels_backward

const avk_kernel tiled_pixels_backward_kernel{
    .name = "tiled_pixels",
    .layout = AVK_ANY_STRIDES,
    .accepts = tiled_pixels_backward::accepts,
    .run = tiled_pixels_backward::run,
};

} // namespace avk::sepconv
