// Warps, joins and resizes images, for any strides and type.
//
// Thread: one element of the output. Threads share nothing.
#include "backends/cuda/ops/warp_concat/problem.cuh"

namespace avk::warp_concat {
namespace general {

template <typename Real>
struct Piece {
    AnyView<Real> image, flow;
    Real gain;
    int64_t channels;
    int rows, columns;
};

template <typename Real>
struct Problem {
    Piece<Real> pieces[PIECES];
    AnyView<Real> output;
    int64_t channels, count;
    int height, width;
};

template <typename Real>
__device__ Real value_of(const Problem<Real> &p, const Piece<Real> &piece, int64_t n, int64_t c,
                         int y, int x) {
    const int rows = p.pieces[0].rows, columns = p.pieces[0].columns;
    const Sample<Real> outer{resized_axis<Real>(y, rows, p.height),
                             resized_axis<Real>(x, columns, p.width)};
    Real sum = 0;
#pragma unroll 1
    for (int k = 0; k < SAMPLE_CORNERS; k++) {
        const int row = outer.y(k), column = outer.x(k);
        const Sample<Real> inner =
            piece.flow
                ? warped_sample(row, column, piece.flow(n, 0, row, column),
                                piece.flow(n, 1, row, column), rows, columns, /*clamps=*/true)
                : Sample<Real>{resized_axis<Real>(row, piece.rows, rows),
                               resized_axis<Real>(column, piece.columns, columns)};
        sum += outer.share(k) * inner.of(piece.image, n, c);
    }
    return piece.gain * sum;
}

template <typename Real>
__global__ void warp_concat_general(const __grid_constant__ Problem<Real> p) {
    AVK_FOR_EACH_ITEM(item, p.count) {
        const auto [n, c, y, x] = ElementCoord(item, p.channels, p.height, p.width);
        int i = 0;
        int64_t own = c;
        while (i < PIECES && own >= p.pieces[i].channels) own -= p.pieces[i++].channels;
        p.output.store(i < PIECES ? value_of(p, p.pieces[i], n, own, y, x) : 0, n, c, y, x);
    }
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_warp_concat_desc>(call);
    const int64_t *to = op.output.shape;
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        Problem<Real> p{.output = op.output,
                        .channels = to[1],
                        .count = avk_element_count(&op.output),
                        .height = int(to[2]),
                        .width = int(to[3])};
        for (int i = 0; i < PIECES; i++) {
            const int64_t *shape = op.images[i].shape;
            p.pieces[i] = {.image = op.images[i],
                           .flow = op.flows[i],
                           .gain = Real(op.gains[i]),
                           .channels = shape[1],
                           .rows = int(shape[2]),
                           .columns = int(shape[3])};
        }
        return launch(call, warp_concat_general<Real>, for_items(p.count), p);
    });
}

} // namespace general

const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run,
};

} // namespace avk::warp_concat
