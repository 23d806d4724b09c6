// softsplat's forward over the index (lists/forward.cuh), in float32 with 32-bit counts.
#include "backends/cuda/ops/softsplat/lists/forward.cuh"

namespace avk::softsplat {

const avk_kernel lists_kernel{
    .name = "lists",
    .layout = AVK_UNIT_ROWS,
    .accepts = lists::forward::accepts<float>,
    .workspace = lists::forward::workspace<float>,
    .run = lists::forward::run<float>,
};

} // namespace avk::softsplat
