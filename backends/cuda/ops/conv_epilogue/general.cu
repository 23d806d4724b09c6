// A bias, a gain, a skip and an activation, for any strides and type.
//
// Thread: one element of the output. Threads share nothing.
#include "backends/cuda/ops/conv_epilogue/problem.cuh"

namespace avk::conv_epilogue {
namespace general {

template <typename Real>
struct Problem {
    AnyView<Real> input, bias, gain, skip, slopes, output;
    Real slope;
    bool is_relu;
    int64_t channels, count;
    int height, width;

    explicit Problem(const avk_conv_epilogue_desc &op)
        : input(op.input), bias(op.bias), gain(op.gain), skip(op.skip), slopes(op.slopes),
          output(op.output), slope(Real(op.slope)), is_relu(conv_epilogue::is_relu(op)),
          channels(op.output.shape[1]), count(avk_element_count(&op.output)),
          height(int(op.output.shape[2])), width(int(op.output.shape[3])) {}
};

template <typename Real>
__global__ void conv_epilogue_general(const __grid_constant__ Problem<Real> p) {
    AVK_FOR_EACH_ITEM(item, p.count) {
        const auto [n, c, y, x] = ElementCoord(item, p.channels, p.height, p.width);
        const Real biased = p.input(n, c, y, x) + (p.bias ? p.bias(c) : 0);
        const Real v = fma(biased, p.gain ? p.gain(c) : 1, p.skip ? p.skip(n, c, y, x) : 0);
        p.output.store(activated(v, p.slopes ? p.slopes(c) : p.slope, p.is_relu), n, c, y, x);
    }
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_conv_epilogue_desc>(call);
    return with_real_type(call->dtype, [&](auto real) {
        const Problem<decltype(real)> p(op);
        return launch(call, conv_epilogue_general<decltype(real)>, for_items(p.count), p);
    });
}

} // namespace general

const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run,
};

} // namespace avk::conv_epilogue
