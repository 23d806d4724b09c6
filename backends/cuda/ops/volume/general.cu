// output[(dy, dx), y, x] = mean over c of compare(one[c, y, x], two[c, y+dy, x+dx]), and its
// gradients, for any radius, strides and type.
//
// Thread: one element of the output, or one of each gradient, which it gathers. Threads share
//         nothing.
#include "backends/cuda/ops/volume/problem.cuh"

namespace avk::volume {

namespace general {

template <typename Op, typename Real>
__global__ void forward_general(Forward<AnyView<Real>> p, int dilation, long long count) {
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t n = item;
        const int x = divmod<int64_t>(n, p.width), y = divmod<int64_t>(n, p.height);
        const int plane = divmod<int64_t>(n, p.side * p.side);
        const int row = y + (plane / p.side - p.side / 2) * dilation,
                  column = x + (plane % p.side - p.side / 2) * dilation;
        const bool inside = p.holds(row, column);
        Real sum = 0;
        for (int64_t c = 0; c < p.channels; c++)
            sum = Op::add(sum, p.one(n, c, y, x), inside ? p.two(n, c, row, column) : 0);
        p.output.store(sum / Real(p.channels), n, plane, y, x);
    }
}

template <typename Op, typename Real>
__global__ void backward_general(Backward<AnyView<Real>> p, int dilation, long long count) {
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t n = item;
        const int x = divmod<int64_t>(n, p.width), y = divmod<int64_t>(n, p.height);
        const int64_t c = divmod(n, p.channels);
        const int reach = p.side / 2 * dilation;
        const Real one = p.one(n, c, y, x), two = p.two(n, c, y, x);
        Real by_one = 0, by_two = 0;
        for (int dy = -reach, plane = 0; dy <= reach; dy += dilation) {
            Real row_by_one = 0, row_by_two = 0;
            for (int dx = -reach; dx <= reach; dx += dilation, plane++) {
                if (p.grad_one) {
                    const Real other = p.holds(y + dy, x + dx) ? p.two(n, c, y + dy, x + dx) : 0;
                    row_by_one += p.grad(n, plane, y, x) * Op::by_one(one, other);
                }
                if (p.grad_two && p.holds(y - dy, x - dx))
                    row_by_two += p.grad(n, plane, y - dy, x - dx) *
                                  Op::by_two(p.one(n, c, y - dy, x - dx), two);
            }
            by_one += row_by_one;
            by_two += row_by_two;
        }
        p.grad_one.store(by_one / Real(p.channels), n, c, y, x);
        p.grad_two.store(by_two / Real(p.channels), n, c, y, x);
    }
}

template <typename Op>
avk_status run_forward(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    const int64_t count = avk_element_count(&op.output);
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        return launch(call, forward_general<Op, Real>, for_items(count), Forward<AnyView<Real>>(op),
                      dilation_of(op), count);
    });
}

template <typename Op>
avk_status run_backward(const avk_call *call) {
    const auto &op = desc_of<typename Op::Backward>(call);
    const int64_t count = avk_element_count(&op.one);
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        return launch(call, backward_general<Op, Real>, for_items(count),
                      Backward<AnyView<Real>>(op), dilation_of(op), count);
    });
}

} // namespace general

const avk_kernel costvol_general{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run_forward<Distance>,
};
const avk_kernel correlation_general{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run_forward<Product>,
};
const avk_kernel costvol_backward_general{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run_backward<Distance>,
};
const avk_kernel correlation_backward_general{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run_backward<Product>,
};

} // namespace avk::volume
