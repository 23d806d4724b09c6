// output = base + gain resize(input), by a bilinear resize with half-pixel centres.
#pragma once

#include <avkern/ops/resize_add.h>

#include "backends/cuda/device/bilinear.cuh"

namespace avk::resize_add {

extern const avk_kernel tiles_kernel, general_kernel;

} // namespace avk::resize_add
