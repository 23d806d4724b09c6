// The Balancer's backward, out = g + |g| line(x), where a channel's line follows from its moments.
// It takes three launches (passes.cu):
//
//   1. moments: partial sums of d and d^2 for each channel, where d = x - pivot;
//   2. nudges: each channel's partial sums are added in float64, and give its line;
//   3. apply: out = g + |g| line(x).
//
// The first follows x's layout and the last the output's, each in one of a few tilings; the last
// gives the kernel its name. It walks backwards, so that it meets first what the first left in L2.
// It also loads its x and g before it waits for the second, whose latency it thus hides. A large x
// goes through the three in slabs of channels that fit L2, so that most of it is read from memory
// only once.
#pragma once

#include <avkern/ops/balancer.h>

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/planes.cuh"

namespace avk::balancer {

using Desc = avk_balancer_backward_desc;

inline int element_bytes(const avk_tensor &t) {
    return int(avk_dtype_size(avk_dtype(t.dtype)));
}

// Whether advance() can step along this dimension.
inline bool has_short_stride(const avk_tensor &t, int dim) {
    return t.strides[dim] * element_bytes(t) <= UINT32_MAX;
}

// The elements that the last launch moves at once: 16 bytes of the wider type.
template <typename X, typename G>
constexpr int GROUP = sizeof(X) > sizeof(G) ? PER_16_BYTES<X> : PER_16_BYTES<G>;

// How the moments wait for earlier work. Those of a later slab need nothing from the slab before,
// and start while it drains; one block waits last, so that launches still finish in order.
struct SlabOrder {
    bool is_first;

    __device__ void begin() const { is_first ? await_previous() : launch_dependents(); }
    __device__ void end() const {
        if (!is_first && blockIdx.x == gridDim.x - 1) await_previous();
    }
};

// A folded tensor's sizes. Its first two dimensions count as one, of rows.
struct Shape {
    int64_t inner_rows, rows, channels, columns;

    explicit Shape(const avk_tensor &t)
        : inner_rows(t.shape[1]), rows(t.shape[0] * t.shape[1]), channels(t.shape[2]),
          columns(t.rank == 4 ? t.shape[3] : 1) {}
    __host__ __device__ int64_t per_channel() const { return rows * columns; }

    // The offset of a channel's i-th element from its first.
    template <typename T>
    __host__ __device__ int64_t offset(const View<T> &view, int64_t i) const {
        const int64_t row = i / columns;
        return row / inner_rows * view.stride[0] + row % inner_rows * view.stride[1] +
               i % columns * view.stride[3];
    }
};

// A channel's pivot is the median of three of its elements. It lies near the mean, outliers or not,
// so the sums do not cancel; and those of a constant channel are exactly 0.
template <typename Real>
struct Pivots {
    AnyView<Real> x; // as [channels, any offset]
    int64_t offsets[3];

    explicit Pivots(const avk_tensor &input) : x(input) {
        constexpr double SPOTS[] = {0.236, 0.541, 0.854}; // in step with no likely period
        const Shape shape(input);
        for (int i = 0; i < 3; i++)
            offsets[i] = shape.offset(x, int64_t(SPOTS[i] * double(shape.per_channel())));
        x.stride[0] = x.stride[2], x.stride[1] = 1;
    }

    __device__ Real operator()(int64_t c) const {
        if (x.dtype == AVK_FLOAT16) return median<__half>(c);
        if (x.dtype == AVK_BFLOAT16) return median<__nv_bfloat16>(c);
        return x.dtype == AVK_FLOAT32 ? median<float>(c) : median<Real>(c);
    }

    template <typename T>
    __device__ Real median(int64_t c) const {
        using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
        const T *channel = static_cast<const T *>(x.data) + x.offset(c);
        const Wide p = channel[offsets[0]], q = channel[offsets[1]], r = channel[offsets[2]];
        return fmax(fmin(p, q), fmin(fmax(p, q), r));
    }
};

template <typename Real>
struct alignas(4 * sizeof(Real)) Nudge {
    Real centre, slope, shift;

    __device__ Real line(Real x) const { return fma(slope, x - centre, shift); }
};

template <typename Real>
__device__ __forceinline__ Real nudged(Real grad, Real line) {
    return fma(fabs(grad), line, grad);
}

// Calls `body` with values of x's and g's storage types.
template <typename Body>
avk_status with_both_types(const Desc &op, const Body &body) {
    return with_storage_type(op.input.dtype, [&](auto x) {
        return with_storage_type(op.grad_output.dtype, [&](auto g) { return body(x, g); });
    });
}

// A tiling of the first launch. It leaves `partials` pairs of sums for each channel, side by side.
template <typename Real>
struct Moments {
    using Pair = std::conditional_t<std::is_same_v<Real, double>, double2, float2>;

    bool (*suits)(const avk_tensor &x);
    int64_t (*partials)(const avk_call *call, const avk_tensor &x);
    avk_status (*run)(const avk_call *call, const avk_tensor &x, const Pivots<Real> &pivots,
                      Pair *partials, SlabOrder order);
};

extern const Moments<float> line_moments, plane_moments;
extern const Moments<double> general_moments;

// Queues the last launch for a slab.
template <typename Real>
using Apply = avk_status (*)(const avk_call *call, const Desc &op, const Nudge<Real> *nudges);

// Whether the first two launches can work in float32.
bool has_float_moments(const avk_call *call);

template <typename Real>
size_t workspace(const avk_call *call);

template <typename Real>
avk_status run_passes(const avk_call *call, Apply<Real> apply);

extern const avk_kernel crossed_kernel, lines_kernel, planes_kernel, general_kernel;

} // namespace avk::balancer
