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

extern const avk_kernel wgmma_kernel, wgmma_backward_kernel;
extern const avk_kernel wgmma_pixels_kernel, wgmma_pixels_backward_kernel;
extern const avk_kernel mma_kernel, mma_backward_kernel;
extern const avk_kernel mma_pixels_kernel, mma_pixels_backward_kernel;
extern const avk_kernel tiled_kernel, tiled_backward_kernel;
extern const avk_kernel tiled_pixels_kernel, tiled_pixels_backward_kernel;
extern const avk_kernel general_kernel, general_backward_kernel;

constexpr int FEWEST_TAPS = 16; // for tensor cores: with fewer, plain FMA is faster

// The pieces of a result that a tensor-core kernel may leave to `tiled` (tiled/repair.cuh).
constexpr int MARKED_ROWS = 2, MARKED_COLUMNS = 8; // of the output and the taps' gradients
constexpr int MARKED_INPUT_ROWS = 8, MARKED_INPUT_COLUMNS = 32; // of the input's gradient

namespace tiled {
bool can_repair_output(const avk_call *call);
avk_status repair_output(const avk_call *call);
bool can_repair_tap_gradients(const avk_call *call);
avk_status repair_tap_gradients(const avk_call *call);
bool can_repair_input_gradient(const avk_call *call);
avk_status repair_input_gradient(const avk_call *call);
} // namespace tiled

} // namespace avk::sepconv
