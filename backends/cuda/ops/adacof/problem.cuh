// AdaCoF, for taps t = i K + j:
//
//     output[c,y,x] = sum over t of weight[t,y,x]
//         bilinear(input[c], y + i dilation + offset_y[t,y,x], x + j dilation + offset_x[t,y,x])
//
// Its kernels share a tap's four corners, and the sums of the input's gradient.
#pragma once

#include <avkern/ops/adacof.h>

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/view.cuh"

namespace avk::adacof {

// Upper left, upper right, lower left, lower right.
constexpr int CORNERS = 4;

struct Sizes {
    int64_t channels;
    int rows, columns; // the input's
    int height, width, side, dilation;

    template <typename Desc>
    explicit Sizes(const Desc &op)
        : channels(op.input.shape[1]), rows(int(op.input.shape[2])),
          columns(int(op.input.shape[3])), height(int(op.weight.shape[2])),
          width(int(op.weight.shape[3])), side(avk_square_side(op.weight.shape[1])),
          dilation(int(op.dilation)) {}
};

// An offset truncated toward zero. The conversion saturates, and NaN counts as minus infinity.
__device__ __forceinline__ int whole_of(float offset) {
    return __float2int_rz(fmaxf(offset, -INFINITY));
}
__device__ __forceinline__ int whole_of(double offset) {
    return __double2int_rz(fmax(offset, double(-INFINITY)));
}

// The coordinate `whole` + `second` from `origin`, clamped to [0, size).
__device__ __forceinline__ int corner_at(int origin, int whole, int second, int size) {
    return origin + second + min(max(whole, -origin - second), size - 1 - origin - second);
}

// The bilinear mix at a pair of offsets. A fraction is negative where its offset is, and NaN where
// that is not finite.
template <typename Real>
struct Mix {
    Real down, right;

    __device__ Mix(Real offset_y, Real offset_x)
        : down(offset_y - trunc(offset_y)), right(offset_x - trunc(offset_x)) {}

    __device__ Real share(int corner, Real weight) const {
        return weight * (corner / 2 ? down : 1 - down) * (corner % 2 ? right : 1 - right);
    }
    __device__ Real value(const Real (&at)[CORNERS]) const {
        return between(between(at[0], at[1], right), between(at[2], at[3], right), down);
    }
    __device__ Real slope_down(const Real (&at)[CORNERS]) const {
        return between(at[2] - at[0], at[3] - at[1], right);
    }
    __device__ Real slope_right(const Real (&at)[CORNERS]) const {
        return between(at[1] - at[0], at[3] - at[2], down);
    }
    __device__ static Real between(Real first, Real second, Real fraction) {
        return fma(fraction, second, (1 - fraction) * first);
    }
};

// The input's gradient is summed with atomics: in place, or for half types in float32 workspace.
// A backward kernel clears the sums, adds to them and rounds them. All are absent with it.
avk_tensor sums_of(const avk_call *call);
size_t sums_workspace(const avk_call *call);
avk_status clear_sums(const avk_call *call);
avk_status round_sums(const avk_call *call);

extern const avk_kernel tiled_kernel, tiled_backward_kernel;
extern const avk_kernel general_kernel, general_backward_kernel;

} // namespace avk::adacof
