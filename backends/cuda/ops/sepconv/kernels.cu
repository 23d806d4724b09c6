// sepconv's kernels, best first.
#include "backends/cuda/runtime/device.h"

namespace avk {
extern const avk_kernel sepconv_wgmma, sepconv_backward_wgmma;
extern const avk_kernel sepconv_mma, sepconv_backward_mma;
extern const avk_kernel sepconv_tiled, sepconv_backward_tiled;
extern const avk_kernel sepconv_general, sepconv_backward_general;
} // namespace avk

const avk_kernel *const avk_cuda_sepconv[] = {&avk::sepconv_wgmma, &avk::sepconv_mma,
                                              &avk::sepconv_tiled, &avk::sepconv_general, nullptr};
const avk_kernel *const avk_cuda_sepconv_backward[] = {
    &avk::sepconv_backward_wgmma, &avk::sepconv_backward_mma, &avk::sepconv_backward_tiled,
    &avk::sepconv_backward_general, nullptr};
