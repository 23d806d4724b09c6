// sepconv's forward on tensor cores (mma/forward.cuh) with wgmma and bulk copies, on sm_90a.
#include "backends/cuda/ops/sepconv/mma/forward.cuh"

namespace avk::sepconv {

const avk_kernel wgmma_kernel{
    .name = "wgmma",
    .layout = AVK_UNIT_ROWS,
    .accepts = mma::forward::accepts<ptx::Arch::HOPPER>,
    .run = mma::forward::run<ptx::Arch::HOPPER>,
};

} // namespace avk::sepconv
