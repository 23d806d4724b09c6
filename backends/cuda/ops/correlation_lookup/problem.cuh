// RAFT's lookup. A query's window in a level is K x K samples, which share one fraction, and so lie
// among (K + 1)^2 cells:
//
//     dot[cell] = one[query] . level[cell] / sqrt(C)        0 outside the level
//     output[i, j] = the bilinear blend of dot[j .. j + 1, i .. i + 1]
//
// A cell's weight, the sum of grad times its shares, gives the gradients of both features. That of
// coords is grad times the blend's slopes.
#pragma once

#include "backends/cuda/device/scatter.cuh"
#include "core/ops/correlation_lookup.h"

namespace avk::correlation_lookup {

constexpr int LEVELS = AVK_LOOKUP_LEVELS;

struct Size {
    int height, width;

    __device__ bool holds(int y, int x) const {
        return unsigned(y) < unsigned(height) && unsigned(x) < unsigned(width);
    }
};

template <typename Real>
struct Window {
    int top, left;                    // its first cell
    Real above, below, before, after; // the shares of a sample's rows and columns
    bool is_nan;

    // A NaN counts as far away.
    __device__ Window(Real x, Real y, int level, int side) : is_nan(isnan(x) || isnan(y)) {
        const auto split = [&](Real centre, Real &first, Real &second) {
            constexpr Real FAR = AVK_MAX_SIDE + 256;
            const Real scaled = centre * (Real(1) / Real(1 << level));
            const Real at = !is_nan && fabs(scaled) < FAR ? scaled : -Real(256), whole = floor(at);
            second = at - whole, first = second == 0 ? 1 : whole + 1 - at;
            return max(int(whole), -256) - side / 2;
        };
        left = split(x, before, after), top = split(y, above, below);
    }

    __device__ bool meets(const Size &size, int side) const {
        return top + side >= 0 && top < size.height && left + side >= 0 && left < size.width;
    }

    // The weight of a cell, from grad(i, j).
    template <typename Grad>
    __device__ Real weight(int row, int column, int side, const Grad &grad) const {
        const auto along = [&](int i) {
            return (row < side ? above * grad(i, row) : 0) +
                   (row > 0 ? below * grad(i, row - 1) : 0);
        };
        return (column < side ? before * along(column) : 0) +
               (column > 0 ? after * along(column - 1) : 0);
    }
};

// A sample's four dots.
template <typename Real>
struct Corners {
    Real upper[2], lower[2];

    __device__ Real value(const Window<Real> &w) const {
        return w.above * (w.before * upper[0] + w.after * upper[1]) +
               w.below * (w.before * lower[0] + w.after * lower[1]);
    }
    __device__ Real by_x(const Window<Real> &w) const {
        return w.above * (upper[1] - upper[0]) + w.below * (lower[1] - lower[0]);
    }
    __device__ Real by_y(const Window<Real> &w) const {
        return w.before * (lower[0] - upper[0]) + w.after * (lower[1] - upper[1]);
    }
};

// The inputs, as Image and Coords see them. `windows` is the output or its gradient.
template <typename Image, typename Real>
struct Lookup {
    Image one, levels[LEVELS];
    AnyView<Real> coords;
    Size size, sizes[LEVELS];
    int count, side;
    int64_t channels;
    Real scale;

    template <typename Desc>
    Lookup(const Desc &op, const avk_tensor &windows)
        : one(op.one), coords(op.coords), size{int(op.one.shape[2]), int(op.one.shape[3])},
          count(avk_lookup_levels(op.levels)), side(avk_lookup_side(op.levels, &windows)),
          channels(op.one.shape[1]), scale(Real(1 / sqrt(double(channels)))) {
        for (int l = 0; l < LEVELS; l++) {
            const avk_tensor &level = op.levels[avk_min(l, count - 1)];
            levels[l] = level, sizes[l] = {int(level.shape[2]), int(level.shape[3])};
        }
    }
};

struct LevelSums {
    ScatterSums of[LEVELS];
};

// Calls visit(level, scatter) for each level, and returns the workspace's bytes.
template <typename Visit>
size_t for_each_scatter(const avk_call *call, const Visit &visit) {
    const auto &op = desc_of<avk_correlation_lookup_backward_desc>(call);
    size_t bytes = 0;
    for (int l = 0; l < LEVELS; l++) {
        const Scatter scatter(
            op.grad_levels[l], op.deterministic != 0, op.one.shape[2] * op.one.shape[3],
            call->workspace ? static_cast<char *>(call->workspace) + bytes : nullptr);
        visit(l, scatter);
        bytes += scatter.bytes;
    }
    return bytes;
}

inline size_t backward_workspace(const avk_call *call) {
    return for_each_scatter(call, [](int, const Scatter &) {});
}

// Clears the levels' sums, calls launch(sums, is_last) for each pass, and finishes them.
template <typename Launcher>
avk_status scatter_features(const avk_call *call, const Launcher &launch) {
    const auto &op = desc_of<avk_correlation_lookup_backward_desc>(call);
    if (!avk_lookup_trains_features(&op)) return AVK_OK;
    avk_status status = AVK_OK;
    const size_t bytes = for_each_scatter(
        call, [&](int, const Scatter &s) { status = status ? status : s.clear(call); });
    AVK_TRY(status);
    AVK_TRY(for_scatter_passes(op.deterministic && bytes, [&](ScatterPass pass, bool is_last) {
        LevelSums sums;
        for_each_scatter(call, [&](int l, const Scatter &s) { sums.of[l] = s.in_pass(pass); });
        return launch(sums, is_last);
    }));
    for_each_scatter(call,
                     [&](int, const Scatter &s) { status = status ? status : s.finish(call); });
    return status;
}

extern const avk_kernel mma_kernel, tiles_kernel, general_kernel;
extern const avk_kernel tiles_backward_kernel, general_backward_kernel;

} // namespace avk::correlation_lookup
