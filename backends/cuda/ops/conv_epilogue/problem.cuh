// What follows a convolution:
//
//     v = (input + bias[c]) gain[c] + skip        output = v > 0 ? v : slope v
#pragma once

#include <avkern/ops/conv_epilogue.h>

#include "backends/cuda/device/images.cuh"

namespace avk::conv_epilogue {

// ReLU turns minus infinity into 0, where a product would be NaN.
template <typename Real>
__device__ __forceinline__ Real activated(Real v, Real slope, bool is_relu) {
    return !(v < 0) ? v : is_relu ? 0 : slope * v;
}

inline bool is_relu(const avk_conv_epilogue_desc &op) {
    return !avk_present(&op.slopes) && op.slope == 0;
}

extern const avk_kernel packs_kernel, general_kernel;

} // namespace avk::conv_epilogue
