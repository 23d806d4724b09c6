// The forward for any radius (columns/forward.cuh), with columns of 4 pixels.
#include "backends/cuda/ops/volume/columns/forward.cuh"

namespace avk::volume {

using Tall = columns::KernelTraits</*PIXELS=*/4, /*AT_ONCE=*/2, /*MOST_WARPS=*/8>;

const avk_kernel costvol_columns{
    .name = "columns",
    .layout = AVK_UNIT_ROWS,
    .accepts = columns::accepts<Distance, Tall>,
    .run = columns::run<Distance, Tall>,
};
const avk_kernel correlation_columns{
    .name = "columns",
    .layout = AVK_UNIT_ROWS,
    .accepts = columns::accepts<Product, Tall>,
    .run = columns::run<Product, Tall>,
};

} // namespace avk::volume
