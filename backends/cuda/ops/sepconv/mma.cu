// sepconv's forward on tensor cores (mma/forward.cuh) with mma, from sm_80 on.
#include "backends/cuda/ops/sepconv/mma/forward.cuh"

namespace avk::sepconv {

const avk_kernel mma_kernel{
    .name = "mma",
    .layout = AVK_UNIT_ROWS,
    .accepts = mma::forward::accepts<ptx::Arch::AMPERE>,
    .run = mma::forward::run<ptx::Arch::AMPERE>,
};

} // namespace avk::sepconv
