// sepconv's gradients on tensor cores (mma/backward.cuh) with mma, from sm_80 on, for channels-last
// operands.
#include "backends/cuda/ops/sepconv/mma/backward.cuh"

namespace avk::sepconv {

const avk_kernel mma_pixels_backward_kernel{
    .name = "mma_pixels",
    .layout = AVK_ANY_STRIDES,
    .accepts = mma::backward::accepts<ptx::Arch::AMPERE>,
    .workspace = mma::backward::workspace<ptx::Arch::AMPERE>,
    .run = mma::backward::run<ptx::Arch::AMPERE, /*BY_PIXEL=*/true>,
};

} // namespace avk::sepconv
