// The gradients for radius 4 (tiles/backward.cuh) with nine warps to a tile, which end sooner where
// a multiprocessor has a single tile to work on. They take aligned rows alone.
#include "backends/cuda/ops/volume/tiles/backward.cuh"

namespace avk::volume {

namespace tiles_backward {

using NineWarps = KernelTraits</*ROWS=*/1, /*CHUNK=*/4, /*BLOCKS=*/2, /*REGROUPS=*/false>;

template <typename Op>
bool accepts_few(const avk_call *call) {
    const auto &op = desc_of<typename Op::Backward>(call);
    return accepts<Op>(call) && is_aligned(op) &&
           Tiles(op).count() <= device_of(call).multiprocessors;
}

template <typename Op>
avk_status run_few(const avk_call *call) {
    return run_with<Op, /*ALIGNED=*/true, NineWarps>(call);
}

} // namespace tiles_backward

const avk_kernel costvol_backward_few_tiles{
    .name = "few_tiles",
    .layout = AVK_UNIT_ROWS,
    .accepts = tiles_backward::accepts_few<Distance>,
    .run = tiles_backward::run_few<Distance>,
};
const avk_kernel correlation_backward_few_tiles{
    .name = "few_tiles",
    .layout = AVK_UNIT_ROWS,
    .accepts = tiles_backward::accepts_few<Product>,
    .run = tiles_backward::run_few<Product>,
};

} // namespace avk::volume
