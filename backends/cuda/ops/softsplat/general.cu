// softsplat and its gradients for any strides and type: the steps of `lists`, in float64 with
// 64-bit counts.
#include "backends/cuda/ops/softsplat/lists/backward.cuh"
#include "backends/cuda/ops/softsplat/lists/forward.cuh"

namespace avk::softsplat {

const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .accepts = lists::forward::accepts<double>,
    .workspace = lists::forward::workspace<double>,
    .run = lists::forward::run<double>,
};
const avk_kernel general_backward_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .accepts = lists::backward::accepts<double>,
    .workspace = lists::backward::workspace<double>,
    .run = lists::backward::run<double>,
};

} // namespace avk::softsplat
