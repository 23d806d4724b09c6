// sepconv's gradients on tensor cores (mma/backward.cuh) with wgmma and bulk copies, on sm_90a, for
// channels-last operands.
#include "backends/cuda/ops/sepconv/mma/backward.cuh"

namespace avk::sepconv {

const avk_kernel wgmma_pixels_backward_kernel{
    .name = "wgmma_pixels",
    .layout = AVK_ANY_STRIDES,
    .accepts = mma::backward::accepts<ptx::Arch::HOPPER>,
    .workspace = mma::backward::workspace<ptx::Arch::HOPPER>,
    .run = mma::backward::run<ptx::Arch::HOPPER, /*BY_PIXEL=*/true>,
};

} // namespace avk::sepconv
