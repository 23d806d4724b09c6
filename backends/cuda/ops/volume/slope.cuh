// How the tuned kernels sum a gradient. Each is a gather over the offsets d, with p a pixel:
//
//     grad_one[c, p] = 1/C sum of grad[ d, p    ] by_one(one[c, p    ], two[c, p + d])
//     grad_two[c, p] = 1/C sum of grad[-d, p + d] by_two(one[c, p + d], two[c, p    ])
//
// The values of `grad` are the weights, and the image at p is the gradient's own. costvol's slope
// is 2 [one >= two] - 1, so a pair costs a comparison and an addition, onto a sum that starts at
// minus half the weights' total.
#pragma once

#include <float.h>

#include "backends/cuda/device/ptx.cuh"
#include "backends/cuda/ops/volume/problem.cuh"

namespace avk::volume {

template <typename Op, bool OF_TWO_>
struct Slope {
    static constexpr bool OF_TWO = OF_TWO_, COMPARES = std::is_same_v<Op, Distance>;
    static constexpr float START = COMPARES ? -0.5f : 0; // times each weight
    static constexpr float FACTOR = !COMPARES ? 1.f : OF_TWO ? -2.f : 2.f;

    // one >= two differs from one - two >= 0 between equal infinities. With these in place of its
    // own infinities, it does not.
    __device__ static float stand_in(float own) {
        if (!isinf(own)) return own;
        return (own > 0) == OF_TWO ? NAN : copysignf(FLT_MAX, own);
    }

    // A predicated addition reads one register fewer than a multiply-add by 0 or 1.
    __device__ static void add(float &sum, float weight, float own, float other) {
        if constexpr (COMPARES)
            ptx::add_if_at_least(sum, weight, OF_TWO ? other : own, OF_TWO ? own : other);
        else
            sum = fmaf(weight, other, sum);
    }
};

} // namespace avk::volume
