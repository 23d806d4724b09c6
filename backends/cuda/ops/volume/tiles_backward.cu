// The gradients for radius 4 (tiles/backward.cuh) with three warps to a tile, which do the least
// beside the arithmetic.
#include "backends/cuda/ops/volume/tiles/backward.cuh"

namespace avk::volume {

namespace tiles_backward {

using ThreeWarps = KernelTraits</*ROWS=*/3, /*CHUNK=*/3, /*BLOCKS=*/4, /*REGROUPS=*/true>;

template <typename Op>
avk_status run(const avk_call *call) {
    return is_aligned(desc_of<typename Op::Backward>(call))
               ? run_with<Op, /*ALIGNED=*/true, ThreeWarps>(call)
               : run_with<Op, /*ALIGNED=*/false, ThreeWarps>(call);
}

} // namespace tiles_backward

const avk_kernel costvol_backward_tiles{
    .name = "tiles",
    .layout = AVK_UNIT_ROWS,
    .accepts = tiles_backward::accepts<Distance>,
    .run = tiles_backward::run<Distance>,
};
const avk_kernel correlation_backward_tiles{
    .name = "tiles",
    .layout = AVK_UNIT_ROWS,
    .accepts = tiles_backward::accepts<Product>,
    .run = tiles_backward::run<Product>,
};

} // namespace avk::volume
