// softsplat:
//
//     output[c, t] = sum over sources s of share(s, t) weight(s) input[c, s] / divisor(t)
//
// where the divisor is the same sum without the input, guarded by the eps rule. Its kernels share
// where and how heavily a source lands.
#pragma once

#include <avkern/ops/softsplat.h>

#include <initializer_list>

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/planes.cuh"
#include "core/ops/softsplat.h"

namespace avk::softsplat {

constexpr int CORNERS = 4; // corner k is k / 2 down and k % 2 to the right

// The tuned kernels compute in float, and the general ones in double with wider counts to match.
template <typename Real>
using Word = std::conditional_t<sizeof(Real) == sizeof(float), unsigned, unsigned long long>;

template <typename Real>
using Corners = Pack<Real, CORNERS>;

// The data, for the tuned kernels and for the general ones. pixel(n, first, y, x) reads and writes
// one pixel's channels, counted from `first`, which step() moves on by one.
template <typename T>
struct Image : Planes<T> {
    using Real = float;
    unsigned column_bytes;

    Image(const avk_tensor &tensor)
        : Planes<T>(tensor), column_bytes(unsigned(tensor.strides[3] * sizeof(T))) {}

    struct Pixel {
        T *at;
        unsigned plane_bytes;

        __device__ float operator[](int c) const { return *advance(at, c, plane_bytes); }
        __device__ void store(int c, float value) const { *advance(at, c, plane_bytes) = T(value); }
        __device__ void step() { at = advance(at, 1, plane_bytes); }
    };
    __device__ Pixel pixel(unsigned n, unsigned first, int y, int x) const {
        return {advance(advance(this->plane(n, first), y, this->row_bytes), x, column_bytes),
                this->plane_bytes};
    }
};

struct AnyImage : AnyView<double> {
    using Real = double;
    using AnyView::AnyView;

    struct Pixel {
        const AnyView &view;
        int64_t n, first, y, x;

        __device__ double operator[](int c) const { return view(n, first + c, y, x); }
        __device__ void store(int c, double value) const { view.store(value, n, first + c, y, x); }
        __device__ void step() { first++; }
    };
    __device__ Pixel pixel(int64_t n, int64_t first, int y, int x) const {
        return {*this, n, first, y, x};
    }
};

// Calls `body` with `tensor` as the kind of image that computes in Real.
template <typename Real, typename Body>
avk_status with_image(const avk_tensor &tensor, const Body &body) {
    if constexpr (std::is_same_v<Real, double>)
        return body(AnyImage(tensor));
    else
        return with_storage_type(tensor.dtype,
                                 [&](auto type) { return body(Image<decltype(type)>(tensor)); });
}

// The shares of the pixels before and after a source, along one axis. Each comes from the flow
// itself: 1 minus the other would lose a small share.
template <typename Real>
struct Shares {
    Real of[2];

    __device__ explicit Shares(Real flow) : of{floor(flow) + 1 - flow, flow - floor(flow)} {
        if (of[1] == 0) of[0] = 1; // past 2^24, floor + 1 rounds
    }
};

// Cell (y, x) has output pixel (y, x) as its last corner, so there are (H + 1)(W + 1).
struct Place {
    int y, x;
    bool lands;
};

template <typename Real>
struct Source {
    Real flow_x, flow_y, weight;

    __device__ Corners<Real> weighted_shares() const {
        const Shares<Real> wide(flow_x), tall(flow_y);
        Corners<Real> shares;
#pragma unroll
        for (int k = 0; k < CORNERS; k++) shares.at[k] = weight * tall.of[k / 2] * wide.of[k % 2];
        return shares;
    }
};

// The operands and settings that decide where and how heavily pixels land.
template <typename Real>
struct Motion {
    AnyView<Real> flow, metric;
    Word<Real> batch;
    int height, width, mode, eps;

    template <typename Desc>
    explicit Motion(const Desc &op)
        : flow(op.flow), metric(op.metric), batch(op.flow.shape[0]), height(int(op.flow.shape[2])),
          width(int(op.flow.shape[3])), mode(int(op.mode)), eps(int(op.eps)) {}

    __host__ __device__ Word<Real> pixels() const { return Word<Real>(height) * width; }
    __device__ Word<Real> pixel_at(Word<Real> n, int y, int x) const {
        return (n * height + y) * width + x;
    }

    __device__ Source<Real> source(Word<Real> n, int y, int x) const {
        const Real flow_x = flow(n, 0, y, x), flow_y = flow(n, 1, y, x);
        const Real weight = metric ? metric(n, 0, y, x) : 1;
        return {flow_x, flow_y, mode == AVK_SPLAT_SOFT ? exp(weight) : weight};
    }

    __device__ Place place(const Source<Real> &source, int y, int x) const {
        if (!(fabs(source.flow_x) <= AVK_MAX_SIDE && fabs(source.flow_y) <= AVK_MAX_SIDE))
            return {};
        const unsigned row = y + 1u + int(floor(source.flow_y));
        const unsigned column = x + 1u + int(floor(source.flow_x));
        return {int(row), int(column), row <= unsigned(height) && column <= unsigned(width)};
    }
};

// What a pixel's sums are divided by, and whether that follows the total weight.
template <typename Real>
struct Divisor {
    Real value;
    bool moves;

    __device__ Divisor(const Motion<Real> &motion, Real total) : value(total), moves(true) {
        const Real least = Real(AVK_SPLAT_EPSILON);
        if (motion.mode == AVK_SPLAT_SUM || (motion.eps == AVK_SPLAT_EPS_ZERO && total == 0))
            value = 1, moves = false;
        else if (motion.eps == AVK_SPLAT_EPS_CLIP && total < least)
            value = least, moves = false;
        else if (motion.eps == AVK_SPLAT_EPS_ADD)
            value += least;
    }

    // Multiplies by the reciprocal, scaling a tiny divisor up first lest that overflow.
    __device__ Real divide(Real sum) const {
        const Real boost = fabs(value) < Real(0x1p-64) ? Real(0x1p64) : 1;
        return sum * boost * (1 / (value * boost));
    }
};

// The hardware's atomic counts subnormals as zero, and the division by a faint total needs them.
template <typename Real>
__device__ __forceinline__ void add_atomically(Real *sum, Real term) {
    if constexpr (std::is_same_v<Real, float>)
        if (fabsf(term) < 0x1p-100f) {
            auto *bits = reinterpret_cast<unsigned *>(sum);
            for (unsigned guess = 0, found; term != 0; guess = found) {
                found = atomicCAS(bits, guess, __float_as_uint(__uint_as_float(guess) + term));
                if (found == guess) break;
            }
            return;
        }
    atomicAdd(sum, term);
}

// The bits that hold any number below `count`.
inline int bits_for(int64_t count) {
    int bits = 0;
    while (int64_t(1) << bits < count) bits++;
    return bits;
}

// Whether the tuned kernels' 32-bit words can name, count and address everything in these tensors,
// the first of which is present.
inline bool fits_words(const avk_call *call, std::initializer_list<const avk_tensor *> images) {
    for (const avk_tensor *image : images)
        if (!fits_planes(*image) || image->strides[3] > INT32_MAX / 2) return false;
    const int64_t *shape = (*images.begin())->shape;
    return call->dtype != AVK_FLOAT64 && bits_for(shape[2]) + bits_for(shape[3]) < 32 &&
           shape[0] * (shape[2] + 1) * (shape[3] + 1) <= INT32_MAX;
}

// Blocks that take turns at `count` items of work, which may be none once they look.
inline Launch resident(const avk_call *call, int64_t count, int threads) {
    const int64_t blocks = device_of(call).multiprocessors * (1024 / threads);
    return {.grid = unsigned(avk_min(avk_ceil_div(count, threads), blocks)),
            .block = unsigned(threads),
            .awaits_previous = true};
}

// Queues zeros for `bytes`, which like the address is a multiple of 16. It waits for earlier work
// before it lets the next kernel start, which may therefore read the operands without waiting.
avk_status clear(const avk_call *call, void *start, size_t bytes);

extern const avk_kernel windows_kernel, pixels_kernel, pixels_backward_kernel;
extern const avk_kernel lists_kernel, lists_backward_kernel;
extern const avk_kernel general_kernel, general_backward_kernel;

} // namespace avk::softsplat
