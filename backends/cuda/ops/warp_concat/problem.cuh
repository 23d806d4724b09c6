// Pieces that are warped or resized to one size, the field, then joined and resized again:
//
//     output[first(i) + c] = gain[i] resize(warp(image[i][c], flow[i]), or resize(image[i][c]))
//
// Only the field's pixels that the last resize reads are computed.
#pragma once

#include <avkern/ops/warp_concat.h>

#include "backends/cuda/device/bilinear.cuh"

namespace avk::warp_concat {

constexpr int PIECES = AVK_WARP_CONCAT_IMAGES;

extern const avk_kernel tiles_kernel, general_kernel;

} // namespace avk::warp_concat
