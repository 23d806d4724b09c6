// costvol and correlation, with `two` being 0 outside the image:
//
//     output[(dy, dx), y, x] = mean over c of compare(one[c, y, x], two[c, y+dy, x+dx])
//
// The ops differ in how they compare two values, and in that correlation's offsets may be dilated.
#pragma once

#include <avkern/ops/correlation.h>
#include <avkern/ops/costvol.h>

#include <initializer_list>

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/planes.cuh"
#include "core/ops/volume.h"

namespace avk::volume {

struct Distance {
    using Forward = avk_costvol_desc;
    using Backward = avk_costvol_backward_desc;

    template <typename Real>
    __device__ static Real add(Real sum, Real one, Real two) {
        return sum + fabs(one - two);
    }
    template <typename Real>
    __device__ static Real by_one(Real one, Real two) {
        return one - two >= 0 ? 1 : -1;
    }
    template <typename Real>
    __device__ static Real by_two(Real one, Real two) {
        return -by_one(one, two);
    }
};

struct Product {
    using Forward = avk_correlation_desc;
    using Backward = avk_correlation_backward_desc;

    template <typename Real>
    __device__ static Real add(Real sum, Real one, Real two) {
        return fma(one, two, sum);
    }
    template <typename Real>
    __device__ static Real by_one(Real, Real two) {
        return two;
    }
    template <typename Real>
    __device__ static Real by_two(Real one, Real) {
        return one;
    }
};

template <typename Desc>
int dilation_of(const Desc &op) {
    if constexpr (requires { op.dilation; }) return int(avk_max(op.dilation, 1));
    return 1;
}

struct Extent {
    int64_t batch, channels;
    int height, width, side; // side = 2 radius + 1

    Extent(const avk_tensor &image, const avk_tensor &volume)
        : batch(image.shape[0]), channels(image.shape[1]), height(int(image.shape[2])),
          width(int(image.shape[3])), side(avk_square_side(volume.shape[1])) {}

    __device__ bool holds(int y, int x) const {
        return unsigned(y) < unsigned(height) && unsigned(x) < unsigned(width);
    }
};

template <typename Tensor>
struct Forward : Extent {
    Tensor one, two, output;

    template <typename Desc>
    explicit Forward(const Desc &op)
        : Extent(op.one, op.output), one(op.one), two(op.two), output(op.output) {}
};

template <typename Tensor>
struct Backward : Extent {
    Tensor grad, one, two, grad_one, grad_two;

    template <typename Desc>
    explicit Backward(const Desc &op)
        : Extent(op.one, op.grad_output), grad(op.grad_output), one(op.one), two(op.two),
          grad_one(op.grad_one), grad_two(op.grad_two) {}
};

// Planes::at for a row and column that may be negative.
template <typename T>
__device__ __forceinline__ T *signed_at(const Planes<T> &image, unsigned n, unsigned plane, int y,
                                        int x) {
    return image.plane(n, plane) + (int64_t(y) * int(image.row_bytes / sizeof(T)) + x);
}

extern const avk_kernel costvol_short_columns, costvol_bulk, costvol_tiles, costvol_columns,
    costvol_pixels, costvol_general;
extern const avk_kernel costvol_backward_few_tiles, costvol_backward_tiles,
    costvol_backward_columns, costvol_backward_pixels, costvol_backward_general;
extern const avk_kernel correlation_short_columns, correlation_bulk, correlation_tiles,
    correlation_bands, correlation_columns, correlation_pixels, correlation_general;
extern const avk_kernel correlation_backward_few_tiles, correlation_backward_tiles,
    correlation_backward_columns, correlation_backward_pixels, correlation_backward_general;

} // namespace avk::volume
