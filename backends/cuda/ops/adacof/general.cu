// output[c,y,x] = sum over taps t of weight[t,y,x] bilinear(input[c], tap t's place + its offsets),
// and its gradients, for any strides and type.
//
// Thread: forward, one pixel in GROUP channels; backward, one tap of one pixel. Threads share
//         nothing.
//
// The mix is linear in the corners, so the backward first sums each corner's products with grad
// over the channels, and then takes the value and both slopes from those four sums.
#include "backends/cuda/ops/adacof/problem.cuh"

namespace avk::adacof {

namespace general {

constexpr int THREADS = 256;
constexpr int GROUP = 4; // channels

template <typename Real>
struct Tap {
    Real weight;
    Mix<Real> mix;
    int rows[2], columns[2];
};

template <typename Real>
struct Inputs {
    AnyView<Real> input, weight, offset_y, offset_x;
    Sizes sizes;

    template <typename Desc>
    explicit Inputs(const Desc &op)
        : input(op.input), weight(op.weight), offset_y(op.offset_y), offset_x(op.offset_x),
          sizes(op) {}

    __device__ Tap<Real> tap(int64_t n, int t, int y, int x) const {
        const Real down = offset_y(n, t, y, x), right = offset_x(n, t, y, x);
        Tap<Real> tap{weight(n, t, y, x), {down, right}, {}, {}};
#pragma unroll
        for (int k = 0; k < 2; k++) {
            tap.rows[k] =
                corner_at(y + t / sizes.side * sizes.dilation, whole_of(down), k, sizes.rows);
            tap.columns[k] =
                corner_at(x + t % sizes.side * sizes.dilation, whole_of(right), k, sizes.columns);
        }
        return tap;
    }
    __device__ Real corner(const Tap<Real> &tap, int k, int64_t n, int64_t c) const {
        return input(n, c, tap.rows[k / 2], tap.columns[k % 2]);
    }
};

template <typename Real>
__global__ void __launch_bounds__(THREADS)
    adacof_gather(Inputs<Real> in, AnyView<Real> output, long long groups, long long count) {
    const Sizes &sizes = in.sizes;
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t n = item;
        const int x = int(divmod(n, int64_t(sizes.width))),
                  y = int(divmod(n, int64_t(sizes.height)));
        const int64_t first = divmod(n, groups) * GROUP;
        Real sums[GROUP] = {};
        for (int t = 0; t < sizes.side * sizes.side; t++) {
            const Tap<Real> tap = in.tap(n, t, y, x);
#pragma unroll
            for (int c = 0; c < GROUP; c++) {
                if (first + c >= sizes.channels) break;
                Real corners[CORNERS];
#pragma unroll
                for (int k = 0; k < CORNERS; k++) corners[k] = in.corner(tap, k, n, first + c);
                sums[c] = fma(tap.weight, tap.mix.value(corners), sums[c]);
            }
        }
#pragma unroll
        for (int c = 0; c < GROUP; c++)
            if (first + c < sizes.channels) output.store(sums[c], n, first + c, y, x);
    }
}

template <typename Real>
__global__ void __launch_bounds__(THREADS)
    adacof_gradients(Inputs<Real> in, AnyView<Real> grad_output, View<Real> input_sums,
                     AnyView<Real> grad_weight, AnyView<Real> grad_offset_y,
                     AnyView<Real> grad_offset_x, long long count) {
    const Sizes &sizes = in.sizes;
    const bool gathers = grad_weight || grad_offset_y || grad_offset_x;
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t n = item;
        const int x = int(divmod(n, int64_t(sizes.width)));
        const int t = int(divmod(n, int64_t(sizes.side) * sizes.side));
        const int y = int(divmod(n, int64_t(sizes.height)));
        const Tap<Real> tap = in.tap(n, t, y, x);
        Real sums[CORNERS] = {};
        for (int64_t c = 0; c < sizes.channels; c++) {
            const Real grad = grad_output(n, c, y, x);
#pragma unroll
            for (int k = 0; k < CORNERS; k++) {
                if (gathers) sums[k] = fma(grad, in.corner(tap, k, n, c), sums[k]);
                if (input_sums)
                    atomicAdd(input_sums.at(n, c, tap.rows[k / 2], tap.columns[k % 2]),
                              grad * tap.mix.share(k, tap.weight));
            }
        }
        grad_weight.store(tap.mix.value(sums), n, t, y, x);
        grad_offset_y.store(tap.weight * tap.mix.slope_down(sums), n, t, y, x);
        grad_offset_x.store(tap.weight * tap.mix.slope_right(sums), n, t, y, x);
    }
}

avk_status run_forward(const avk_call *call) {
    const auto &op = desc_of<avk_adacof_desc>(call);
    const int64_t *shape = op.output.shape, groups = avk_ceil_div(shape[1], GROUP);
    const int64_t count = shape[0] * groups * shape[2] * shape[3];
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        return launch(call, adacof_gather<Real>, for_items(count, THREADS), Inputs<Real>(op),
                      op.output, groups, count);
    });
}

avk_status run_backward(const avk_call *call) {
    const auto &op = desc_of<avk_adacof_backward_desc>(call);
    const int64_t count = avk_element_count(&op.weight);
    AVK_TRY(clear_sums(call));
    AVK_TRY(with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        return launch(call, adacof_gradients<Real>, for_items(count, THREADS), Inputs<Real>(op),
                      op.grad_output, sums_of(call), op.grad_weight, op.grad_offset_y,
                      op.grad_offset_x, count);
    }));
    return round_sums(call);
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
    .workspace = sums_workspace,
    .run = general::run_backward,
};

} // namespace avk::adacof
