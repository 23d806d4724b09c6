// Backward warping, for any strides and type.
//
// Thread: one element of the output. Threads share nothing.
#include "backends/cuda/ops/warp/problem.cuh"

namespace avk::warp {
namespace general {

template <typename Real>
struct Problem {
    AnyView<Real> input, flow, output;
    bool clamps;
    int64_t channels, count;
    int height, width;

    explicit Problem(const avk_warp_desc &op)
        : input(op.input), flow(op.flow), output(op.output),
          clamps(op.padding == AVK_PADDING_BORDER), channels(op.output.shape[1]),
          count(avk_element_count(&op.output)), height(int(op.output.shape[2])),
          width(int(op.output.shape[3])) {}
};

template <typename Real>
__global__ void warp_general(const __grid_constant__ Problem<Real> p) {
    AVK_FOR_EACH_ITEM(item, p.count) {
        const auto [n, c, y, x] = ElementCoord(item, p.channels, p.height, p.width);
        const auto sample = warped_sample(y, x, p.flow(n, 0, y, x), p.flow(n, 1, y, x), p.height,
                                          p.width, p.clamps);
        p.output.store(sample.of(p.input, n, c), n, c, y, x);
    }
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_warp_desc>(call);
    return with_real_type(call->dtype, [&](auto real) {
        const Problem<decltype(real)> p(op);
        return launch(call, warp_general<decltype(real)>, for_items(p.count), p);
    });
}

} // namespace general

const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run,
};

} // namespace avk::warp
