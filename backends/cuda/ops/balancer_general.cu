// The Balancer's two passes for any strides and types, in float64, an element at a time.
#include "backends/cuda/ops/balancer.cuh"
#include "backends/cuda/reduce.cuh"

namespace avk::balancer {
namespace {

constexpr int THREADS = 256;
constexpr int TERMS_EACH = 128; // that a thread adds

// Neighbouring teams take neighbouring channels, so where those are last a team is one thread.
int team_of(const Shape &shape) {
    return team_for(shape.columns);
}

int64_t count_shares(const avk_call *, const avk_tensor &x) {
    const Shape shape(x);
    return avk_ceil_div(shape.per_channel(), team_of(shape) * TERMS_EACH);
}

__global__ void __launch_bounds__(TEAM_THREADS)
    balancer_general_moments(AnyView<double> x, Shape shape, Pivots<double> pivots, double2 *shares,
                             int64_t shares_each, int team) {
    await_previous();
    int64_t share = team_index(team);
    const int64_t c = peel(share, shape.channels), most = team * TERMS_EACH, start = share * most;
    const double pivot = pivots(c);
    const double2 sums = team_sum(team, min(shape.per_channel() - start, most), [&](int64_t i) {
        int64_t outer = start + i;
        const int64_t column = peel(outer, shape.columns), row = peel(outer, shape.inner_rows);
        const double d = x(outer, row, c, column) - pivot;
        return double2{d, d * d};
    });
    if (share < shares_each && threadIdx.x % team == 0) shares[c * shares_each + share] = sums;
}

__global__ void __launch_bounds__(THREADS)
    balancer_general_apply(AnyView<double> x, AnyView<double> g, AnyView<double> out, Shape shape,
                           const Nudge<double> *nudges) {
    AVK_FOR_EACH_ITEM(item, shape.channels * shape.per_channel()) {
        int64_t outer = item;
        const int64_t column = peel(outer, shape.columns), c = peel(outer, shape.channels);
        const int64_t row = peel(outer, shape.inner_rows);
        const double line = nudges[c].line(x(outer, row, c, column));
        out.store(nudged(g(outer, row, c, column), line), outer, row, c, column);
    }
}

avk_status run_moments(const avk_call *call, const avk_tensor &x, const Pivots<double> &pivots,
                       double2 *shares, Turn) {
    const Shape shape(x);
    const int64_t shares_each = count_shares(call, x);
    const int team = team_of(shape);
    return launch(call, balancer_general_moments, for_teams(shape.channels * shares_each, team),
                  AnyView<double>(x), shape, pivots, shares, shares_each, team);
}

avk_status run_apply(const avk_call *call, const Desc &op, const Nudge<double> *nudges) {
    return launch(call, balancer_general_apply, for_items(avk_element_count(&op.input), THREADS),
                  AnyView<double>(op.input), AnyView<double>(op.grad_output),
                  AnyView<double>(op.grad_input), Shape(op.input), nudges);
}

} // namespace

const Moments<double> general_moments{nullptr, count_shares, run_moments};
const Apply<double> general_apply{nullptr, run_apply};

} // namespace avk::balancer
