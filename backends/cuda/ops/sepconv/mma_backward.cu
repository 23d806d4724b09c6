// sepconv's gradients on tensor cores (mma/backward.cuh) with mma, from sm_80 on.
#include "backends/cuda/ops/sepconv/mma/backward.cuh"

namespace avk::sepconv {

const avk_kernel mma_backward_kernel{
    .name = "mma",
    .layout = AVK_UNIT_ROWS,
    .accepts = mma::backward::accepts<ptx::Arch::AMPERE>,
    .workspace = mma::backward::workspace<ptx::Arch::AMPERE>,
    .run = mma::backward::run<ptx::Arch::AMPERE>,
};

} // namespace avk::sepconv
