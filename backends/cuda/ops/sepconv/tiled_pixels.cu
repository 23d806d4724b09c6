// sepconv's forward by the `tiled` kernels on any strides, for small windows. Each lane then
// reads a cache line of its own, and with more taps that takes longer than copying them does.
#include "backends/cuda/ops/sepconv/problem.cuh"

namespace avk::sepconv {

namespace tiled_pixels {

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    return avk_max(op.vertical.shape[1], op.horizontal.shape[1]) < FEWEST_TAPS &&
           tiled_kernel.accepts(call);
}

avk_status run(const avk_call *call) {
    return tiled_kernel.run(call);
}

} // namespace tiled_pixels

const avk_kernel tiled_pixels_kernel{
    .name = "tiled_pixels",
    .layout = AVK_ANY_STRIDES,
    .accepts = tiled_pixels::accepts,
    .run = tiled_pixels::run,
};

} // namespace avk::sepconv
