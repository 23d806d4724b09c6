// sepconv's gradients on tensor cores (mma/backward.cuh) with wgmma and bulk copies, on sm_90a.
#include "backends/cuda/ops/sepconv/mma/backward.cuh"

namespace avk::sepconv {

const avk_kernel wgmma_backward_kernel{
    .name = "wgmma",
    .layout = AVK_UNIT_ROWS,
    .accepts = mma::backward::accepts<ptx::Arch::HOPPER>,
    .workspace = mma::backward::workspace<ptx::Arch::HOPPER>,
    .run = mma::backward::run<ptx::Arch::HOPPER>,
};

} // namespace avk::sepconv
