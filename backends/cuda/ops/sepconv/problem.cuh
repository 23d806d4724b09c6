// Adaptive separable convolution:
//
//     output[c,y,x] = sum over i, j of input[c,y+i,x+j] vertical[i,y,x] horizontal[j,y,x]
//
// The kernels call the count of vertical taps `tall`, and that of horizontal taps `wide`. Each
// keeps the sizes in the widths that its arithmetic needs.
#pragma once

#include <avkern/ops/sepconv.h>

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/view.cuh"

namespace avk::sepconv {

extern const avk_kernel wgmma_kernel, wgmma_pixels_kernel, wgmma_backward_kernel;
extern const avk_kernel mma_kernel, mma_pixels_kernel, mma_backward_kernel;
extern const avk_kernel tiled_kernel, tiled_backward_kernel;
extern const avk_kernel general_kernel, general_backward_kernel;

namespace general {
// The part of its backward that writes grad_input, if that is present.
avk_status run_input_gradient(const avk_call *call);
} // namespace general

} // namespace avk::sepconv
