// The lookup by multiply-adds (tiles/dots.cuh).
#include "backends/cuda/ops/correlation_lookup/tiles/fma.cuh"

namespace avk::correlation_lookup {

const avk_kernel tiles_kernel{
    .name = "tiles",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = fits_forward,
    .run = run_forward<FmaProduct>,
    .except = NOT_FEATURES,
};

} // namespace avk::correlation_lookup
