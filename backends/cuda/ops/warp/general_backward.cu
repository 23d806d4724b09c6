// The warp's gradients, for any strides and type, and in the repeatable form.
//
// Thread: one pixel, in every channel. Threads share nothing.
#include "backends/cuda/ops/warp/problem.cuh"

namespace avk::warp {
namespace general_backward {

template <typename Real>
struct Problem {
    AnyView<Real> grad, input, flow, grad_flow;
    ScatterSums sums;
    int64_t channels, pixels;
    int height, width;
    bool clamps;
};

template <typename Real>
__global__ void warp_backward_general(Problem<Real> p) {
    AVK_FOR_EACH_ITEM(item, p.pixels) {
        const auto [n, unused, y, x] = ElementCoord(item, 1, p.height, p.width);
        const auto sample = warped_sample(y, x, p.flow(n, 0, y, x), p.flow(n, 1, y, x), p.height,
                                          p.width, p.clamps);
        Real dots[SAMPLE_CORNERS] = {};
        for (int64_t c = 0; sample.is_visible && c < p.channels; c++) {
            const Real grad = p.grad(n, c, y, x);
#pragma unroll
            for (int k = 0; k < SAMPLE_CORNERS; k++) {
                if (p.grad_flow) dots[k] += grad * p.input(n, c, sample.y(k), sample.x(k));
                if (p.sums) p.sums.add(grad * sample.share(k), n, c, sample.y(k), sample.x(k));
            }
        }
        const FlowGradient<Real> slope(sample, dots);
        p.grad_flow.store(slope.right, n, 0, y, x);
        p.grad_flow.store(slope.down, n, 1, y, x);
    }
}

constexpr auto workspace = backward_workspace;

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_warp_backward_desc>(call);
    const Scatter scatter = scatter_of(call);
    const int64_t *shape = op.input.shape;
    AVK_TRY(scatter.clear(call));
    AVK_TRY(for_scatter_passes(
        scatter.is_repeatable && scatter.bytes, [&](ScatterPass pass, bool is_last) {
            return with_real_type(call->dtype, [&](auto real) {
                const Problem<decltype(real)> p{.grad = op.grad_output,
                                                .input = op.input,
                                                .flow = op.flow,
                                                .grad_flow = is_last ? op.grad_flow : avk_tensor{},
                                                .sums = scatter.in_pass(pass),
                                                .channels = shape[1],
                                                .pixels = shape[0] * shape[2] * shape[3],
                                                .height = int(shape[2]),
                                                .width = int(shape[3]),
                                                .clamps = op.padding == AVK_PADDING_BORDER};
                return launch(call, warp_backward_general<decltype(real)>, for_items(p.pixels), p);
            });
        }));
    return scatter.finish(call);
}

} // namespace general_backward

const avk_kernel general_backward_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .workspace = general_backward::workspace,
    .run = general_backward::run,
};

} // namespace avk::warp
