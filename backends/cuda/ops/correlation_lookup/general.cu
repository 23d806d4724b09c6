// The lookup and its gradients for any strides and type, straight from problem.cuh's formulas.
//
// Thread: one element of the output, of one's gradient or of coords'. Threads share nothing.
#include "backends/cuda/ops/correlation_lookup/problem.cuh"

namespace avk::correlation_lookup {
namespace general {

template <typename Real>
using Problem = Lookup<AnyView<Real>, Real>;

template <typename Real>
__device__ Window<Real> window_of(const Problem<Real> &p, const ElementCoord &q, int level) {
    return {p.coords(q.n, 0, q.y, q.x), p.coords(q.n, 1, q.y, q.x), level, p.side};
}

template <typename Real>
__device__ Corners<Real> corners_of(const Problem<Real> &p, const ElementCoord &q, int plane,
                                    const Window<Real> &w) {
    const int level = plane / (p.side * p.side), top = w.top + plane % p.side,
              left = w.left + plane / p.side % p.side;
    Real dots[4];
#pragma unroll 1
    for (int k = 0; k < 4; k++) {
        Real sum = w.is_nan ? Real(NAN) : 0;
        for (int64_t c = 0; p.sizes[level].holds(top + k / 2, left + k % 2) && c < p.channels; c++)
            sum += p.one(q.n, c, q.y, q.x) * p.levels[level](q.n, c, top + k / 2, left + k % 2);
        dots[k] = sum * p.scale;
    }
    return {{dots[0], dots[1]}, {dots[2], dots[3]}};
}

template <typename Real>
__global__ void lookup_general(const __grid_constant__ Problem<Real> p, AnyView<Real> output,
                               long long count) {
    AVK_FOR_EACH_ITEM(item, count) {
        const ElementCoord q(item, p.count * p.side * p.side, p.size.height, p.size.width);
        const auto window = window_of(p, q, int(q.c) / (p.side * p.side));
        output.store(corners_of(p, q, int(q.c), window).value(window), q.n, q.c, q.y, q.x);
    }
}

template <typename Real>
__global__ void lookup_coords_general(const __grid_constant__ Problem<Real> p, AnyView<Real> grad,
                                      AnyView<Real> grad_coords, long long count) {
    AVK_FOR_EACH_ITEM(item, count) {
        const ElementCoord q(item, 2, p.size.height, p.size.width);
        Real sum = 0;
        for (int plane = 0; plane < p.count * p.side * p.side; plane++) {
            const int level = plane / (p.side * p.side);
            const auto window = window_of(p, q, level);
            const auto corners = corners_of(p, q, plane, window);
            sum += grad(q.n, plane, q.y, q.x) *
                   (q.c ? corners.by_y(window) : corners.by_x(window)) / Real(1 << level);
        }
        grad_coords.store(sum, q.n, q.c, q.y, q.x);
    }
}

template <typename Real>
__global__ void lookup_features_general(const __grid_constant__ Problem<Real> p, AnyView<Real> grad,
                                        AnyView<Real> grad_one,
                                        const __grid_constant__ LevelSums sums, long long count) {
    AVK_FOR_EACH_ITEM(item, count) {
        const ElementCoord q(item, p.channels, p.size.height, p.size.width);
        const Real own = p.one(q.n, q.c, q.y, q.x);
        Real sum = 0;
        for (int level = 0; level < p.count; level++) {
            const auto window = window_of(p, q, level);
            for (int cell = 0; cell < (p.side + 1) * (p.side + 1); cell++) {
                const int row = cell / (p.side + 1), column = cell % (p.side + 1),
                          y = window.top + row, x = window.left + column;
                if (!p.sizes[level].holds(y, x)) continue;
                const Real weight = p.scale * window.weight(row, column, p.side, [&](int i, int j) {
                    return grad(q.n, (level * p.side + i) * p.side + j, q.y, q.x);
                });
                sum += weight * p.levels[level](q.n, q.c, y, x);
                if (sums.of[level]) sums.of[level].add(weight * own, q.n, q.c, y, x);
            }
        }
        grad_one.store(sum, q.n, q.c, q.y, q.x);
    }
}

avk_status run_forward(const avk_call *call) {
    const auto &op = desc_of<avk_correlation_lookup_desc>(call);
    const int64_t count = avk_element_count(&op.output);
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        return launch(call, lookup_general<Real>, for_items(count), Problem<Real>(op, op.output),
                      op.output, count);
    });
}

avk_status run_backward(const avk_call *call) {
    const auto &op = desc_of<avk_correlation_lookup_backward_desc>(call);
    const int64_t coords = avk_element_count(&op.coords), features = avk_element_count(&op.one);
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        const Problem<Real> p(op, op.grad_output);
        if (avk_present(&op.grad_coords))
            AVK_TRY(launch(call, lookup_coords_general<Real>, for_items(coords), p, op.grad_output,
                           op.grad_coords, coords));
        return scatter_features(call, [&](const LevelSums &sums, bool) {
            return launch(call, lookup_features_general<Real>, for_items(features), p,
                          op.grad_output, op.grad_one, sums, features);
        });
    });
}

} // namespace general

const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run_forward,
};
const avk_kernel general_backward_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .workspace = backward_workspace,
    .run = general::run_backward,
};

} // namespace avk::correlation_lookup
