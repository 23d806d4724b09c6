// sepconv's forward on tensor cores (mma/forward.cuh) with wgmma, on sm_90a, for channels-last
// taps.
#include "backends/cuda/ops/sepconv/mma/forward.cuh"

namespace avk::sepconv {

const avk_kernel wgmma_pixels_kernel{
    .name = "wgmma_pixels",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = mma::forward::accepts<ptx::Arch::HOPPER, /*BY_PIXEL=*/true>,
    .run = mma::forward::run<ptx::Arch::HOPPER, /*BY_PIXEL=*/true>,
    .except = mma::forward::IMAGES,
};

} // namespace avk::sepconv
