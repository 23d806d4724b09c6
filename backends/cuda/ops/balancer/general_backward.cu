// The Balancer's moments, and out = g + |g| line(x), for any strides and types, in float64.
//
// Thread: in the moments, 128 terms of one partial sum, which it shares with up to a block; in the
//         last pass, one element.
// Shared: a pair of sums for each warp (device/reduce.cuh).
#include "backends/cuda/device/reduce.cuh"
#include "backends/cuda/ops/balancer/problem.cuh"

namespace avk::balancer {
namespace general {

constexpr int THREADS = 256;
constexpr int TERMS_EACH = 128; // that a thread adds

// Neighbouring sums belong to neighbouring channels, so where those are last a sum has one thread.
int threads_per_sum_of(const Shape &shape) {
    return threads_for(shape.columns);
}

int64_t count_partials(const avk_call *, const avk_tensor &x) {
    const Shape shape(x);
    return avk_ceil_div(shape.per_channel(), threads_per_sum_of(shape) * TERMS_EACH);
}

__global__ void __launch_bounds__(REDUCE_THREADS)
    balancer_general_moments(AnyView<double> x, Shape shape, Pivots<double> pivots,
                             double2 *partials, long long partials_each, int threads_per_sum) {
    await_previous();
    int64_t partial = sum_index(threads_per_sum);
    const int64_t c = divmod(partial, shape.channels), most = threads_per_sum * TERMS_EACH,
                  start = partial * most;
    const double pivot = pivots(c);
    const double2 sums =
        segmented_sum(threads_per_sum, min(shape.per_channel() - start, most), [&](int64_t i) {
            int64_t outer = start + i;
            const int64_t column = divmod(outer, shape.columns),
                          row = divmod(outer, shape.inner_rows);
            const double d = x(outer, row, c, column) - pivot;
            return double2{d, d * d};
        });
    if (partial < partials_each && threadIdx.x % threads_per_sum == 0)
        partials[c * partials_each + partial] = sums;
}

__global__ void __launch_bounds__(THREADS)
    balancer_general_apply(AnyView<double> x, AnyView<double> g, AnyView<double> out, Shape shape,
                           const Nudge<double> *nudges) {
    AVK_FOR_EACH_ITEM(item, shape.channels * shape.per_channel()) {
        int64_t outer = item;
        const int64_t column = divmod(outer, shape.columns), c = divmod(outer, shape.channels);
        const int64_t row = divmod(outer, shape.inner_rows);
        const double line = nudges[c].line(x(outer, row, c, column));
        out.store(nudged(g(outer, row, c, column), line), outer, row, c, column);
    }
}

avk_status run_moments(const avk_call *call, const avk_tensor &x, const Pivots<double> &pivots,
                       double2 *partials, SlabOrder) {
    const Shape shape(x);
    const int64_t partials_each = count_partials(call, x);
    const int threads_per_sum = threads_per_sum_of(shape);
    return launch(call, balancer_general_moments,
                  for_sums(shape.channels * partials_each, threads_per_sum), AnyView<double>(x),
                  shape, pivots, partials, partials_each, threads_per_sum);
}

avk_status run_apply(const avk_call *call, const Desc &op, const Nudge<double> *nudges) {
    return launch(call, balancer_general_apply, for_items(avk_element_count(&op.input), THREADS),
                  AnyView<double>(op.input), AnyView<double>(op.grad_output),
                  AnyView<double>(op.grad_input), Shape(op.input), nudges);
}

avk_status run(const avk_call *call) {
    return run_passes<double>(call, run_apply);
}

} // namespace general

const Moments<double> general_moments{
    .partials = general::count_partials,
    .run = general::run_moments,
};
const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .workspace = workspace<double>,
    .run = general::run,
};

} // namespace avk::balancer
