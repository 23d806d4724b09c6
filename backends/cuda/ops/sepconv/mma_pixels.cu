// sepconv's forward on tensor cores (mma/forward.cuh) with mma, from sm_80 on, for channels-last
// taps.
#include "backends/cuda/ops/sepconv/mma/forward.cuh"

namespace avk::sepconv {

const avk_kernel mma_pixels_kernel{
    .name = "mma_pixels",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = mma::forward::accepts<ptx::Arch::AMPERE, /*BY_PIXEL=*/true>,
    .run = mma::forward::run<ptx::Arch::AMPERE, /*BY_PIXEL=*/true>,
    .except = mma::forward::IMAGES,
};

} // namespace avk::sepconv
