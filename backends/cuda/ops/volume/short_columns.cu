// The forward for any radius (columns/forward.cuh) on a tiny image, whose time is all latency.
// Short columns make more threads, each with more channels in flight.
#include "backends/cuda/ops/volume/columns/forward.cuh"

namespace avk::volume {

using Short = columns::KernelTraits</*PIXELS=*/2, /*AT_ONCE=*/4, /*MOST_WARPS=*/16>;

template <typename Op>
bool accepts_short(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    const columns::Items items(Extent(op.one, op.output), Short::PIXELS);
    return columns::accepts<Op, Short>(call) &&
           items.blocks() <= 2 * device_of(call).multiprocessors;
}

const avk_kernel costvol_short_columns{
    .name = "short_columns",
    .layout = AVK_UNIT_ROWS,
    .accepts = accepts_short<Distance>,
    .run = columns::run<Distance, Short>,
};
const avk_kernel correlation_short_columns{
    .name = "short_columns",
    .layout = AVK_UNIT_ROWS,
    .accepts = accepts_short<Product>,
    .run = columns::run<Product, Short>,
};

} // namespace avk::volume
