// A blend of two warps, for any strides and type.
//
// Thread: one element of the output. Threads share nothing.
#include "backends/cuda/ops/warp_blend/problem.cuh"

namespace avk::warp_blend {
namespace general {

template <typename Real>
struct Problem {
    AnyView<Real> one, two, flow, logit, output;
    int64_t channels, count;
    int height, width;

    explicit Problem(const avk_warp_blend_desc &op)
        : one(op.one), two(op.two), flow(op.flow), logit(op.logit), output(op.output),
          channels(op.output.shape[1]), count(avk_element_count(&op.output)),
          height(int(op.output.shape[2])), width(int(op.output.shape[3])) {}
};

template <typename Real>
__global__ void warp_blend_general(const __grid_constant__ Problem<Real> p) {
    AVK_FOR_EACH_ITEM(item, p.count) {
        const auto [n, c, y, x] = ElementCoord(item, p.channels, p.height, p.width);
        Real warped[2];
        for (int i = 0; i < 2; i++)
            warped[i] = warped_sample(y, x, p.flow(n, 2 * i, y, x), p.flow(n, 2 * i + 1, y, x),
                                      p.height, p.width, /*clamps=*/true)
                            .of(i ? p.two : p.one, n, c);
        const Shares<Real> shares(p.logit(n, 0, y, x));
        p.output.store(shares.one * warped[0] + shares.two * warped[1], n, c, y, x);
    }
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_warp_blend_desc>(call);
    return with_real_type(call->dtype, [&](auto real) {
        const Problem<decltype(real)> p(op);
        return launch(call, warp_blend_general<decltype(real)>, for_items(p.count), p);
    });
}

} // namespace general

const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run,
};

} // namespace avk::warp_blend
