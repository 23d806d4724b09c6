// output = base + gain resize(input), for any strides and type.
//
// Thread: one element of the output. Threads share nothing.
#include "backends/cuda/ops/resize_add/problem.cuh"

namespace avk::resize_add {
namespace general {

template <typename Real>
struct Problem {
    AnyView<Real> base, input, output;
    Real gain;
    int64_t channels, count;
    int height, width, rows, columns; // the output's, and the input's
};

template <typename Real>
__global__ void resize_add_general(Problem<Real> p) {
    AVK_FOR_EACH_ITEM(item, p.count) {
        const auto [n, c, y, x] = ElementCoord(item, p.channels, p.height, p.width);
        const Sample<Real> sample{resized_axis<Real>(y, p.rows, p.height),
                                  resized_axis<Real>(x, p.columns, p.width)};
        p.output.store(fma(p.gain, sample.of(p.input, n, c), p.base(n, c, y, x)), n, c, y, x);
    }
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_resize_add_desc>(call);
    const int64_t *to = op.output.shape, *from = op.input.shape;
    return with_real_type(op.input.dtype == AVK_FLOAT64 ? AVK_FLOAT64 : call->dtype,
                          [&](auto real) {
                              using Real = decltype(real);
                              const Problem<Real> p{.base = op.base,
                                                    .input = op.input,
                                                    .output = op.output,
                                                    .gain = Real(op.gain),
                                                    .channels = to[1],
                                                    .count = avk_element_count(&op.output),
                                                    .height = int(to[2]),
                                                    .width = int(to[3]),
                                                    .rows = int(from[2]),
                                                    .columns = int(from[3])};
                              return launch(call, resize_add_general<Real>, for_items(p.count), p);
                          });
}

} // namespace general

const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run,
};

} // namespace avk::resize_add
