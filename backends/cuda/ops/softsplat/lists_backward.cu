// softsplat's gradients (lists/backward.cuh), in float32 with 32-bit counts.
#include "backends/cuda/ops/softsplat/lists/backward.cuh"

namespace avk::softsplat {

const avk_kernel lists_backward_kernel{
    .name = "lists",
    .layout = AVK_UNIT_ROWS,
    .accepts = lists::backward::accepts<float>,
    .workspace = lists::backward::workspace<float>,
    .run = lists::backward::run<float>,
};

} // namespace avk::softsplat
