// The Snake and its gradients for any strides and type, and the last sum of any backward.
//
// Block:  in the backward, 32 channels of up to 512 samples, which suits channels-last.
// Thread: one element; in the backward, every eighth sample of one channel.
// Shared: the threads' sums, [8][32].
#include "backends/cuda/ops/snake/problem.cuh"

namespace avk::snake {
namespace general {

constexpr int ROWS = THREADS / WARP, PART = 512;

template <typename Real>
__global__ void snake_general(Parameters<Real> parameters, AnyView<Real> input,
                              AnyView<Real> output, long long channels, long long length,
                              long long count) {
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t n = item;
        const int64_t t = divmod<int64_t>(n, length), c = divmod<int64_t>(n, channels);
        output.store(parameters.channel(c).forward(input(n, c, t)), n, c, t);
    }
}

template <typename Real>
struct Backward {
    Parameters<Real> parameters;
    AnyView<Real> input, grad, grad_input;
    Sums<double> *sums;
    int64_t channels, length, samples, parts; // the last two of a channel
};

template <typename Real>
__global__ void __launch_bounds__(THREADS)
    snake_backward_general(const __grid_constant__ Backward<Real> p, long long blocks) {
    __shared__ Real of_row[3][ROWS][WARP];
    for (int64_t block = blockIdx.x; block < blocks; block += gridDim.x) {
        int64_t part = block;
        const int64_t c = divmod(part, (p.channels + WARP - 1) / WARP) * WARP + threadIdx.x;
        const Channel<Real> channel = p.parameters.channel(min(c, p.channels - 1));
        Sums<Real> own;
        int64_t n = part * PART + threadIdx.y, t = divmod(n, p.length);
#pragma unroll 4
        for (int64_t i = part * PART + threadIdx.y;
             c < p.channels && i < min((part + 1) * PART, p.samples); i += ROWS) {
            p.grad_input.store(channel.backward(p.input(n, c, t), p.grad(n, c, t), own), n, c, t);
            for (t += ROWS; t >= p.length; t -= p.length) n++;
        }
        of_row[0][threadIdx.y][threadIdx.x] = own.by_a,
        of_row[1][threadIdx.y][threadIdx.x] = own.by_b,
        of_row[2][threadIdx.y][threadIdx.x] = own.by_bias;
        __syncthreads();
        Sums<double> total;
        for (int row = 0; row < ROWS && threadIdx.y == 0; row++)
            total.add(Sums<Real>{of_row[0][row][threadIdx.x], of_row[1][row][threadIdx.x],
                                 of_row[2][row][threadIdx.x]});
        if (p.sums && threadIdx.y == 0 && c < p.channels) p.sums[c * p.parts + part] = total;
        __syncthreads();
    }
}

// A warp for each channel.
__global__ void __launch_bounds__(THREADS)
    snake_finish(Parameters<double> parameters, const Sums<double> *parts, long long count,
                 long long channels, AnyView<double> grad_alpha, AnyView<double> grad_beta,
                 AnyView<double> grad_bias, bool has_beta) {
    const int64_t c = min(int64_t(blockIdx.x) * ROWS + threadIdx.y, int64_t(channels - 1));
    const double a = parameters.scale(parameters.alpha(c)),
                 b = parameters.scale(parameters.beta(c)); // the first kernel has waited
    const double gain = 1 / (b + AVK_SNAKE_EPSILON);
    await_previous();
    Sums<double> sums;
#pragma unroll 4
    for (int64_t i = threadIdx.x; i < count; i += WARP) sums.add(parts[c * count + i]);
    sums.add_across_warp();
    if (threadIdx.x > 0 || int64_t(blockIdx.x) * ROWS + threadIdx.y >= channels) return;
    const double by_a = 2 * sums.by_a * gain * (parameters.linear ? 1 : a),
                 by_b = -sums.by_b * gain * gain * (parameters.linear ? 1 : b);
    grad_alpha.store(has_beta ? by_a : by_a + by_b, c);
    grad_beta.store(by_b, c);
    grad_bias.store(sums.by_bias, c);
}

avk_status run_forward(const avk_call *call) {
    const auto &op = desc_of<avk_snake_desc>(call);
    const int64_t count = avk_element_count(&op.input);
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        return launch(call, snake_general<Real>, for_items(count), Parameters<Real>(op), op.input,
                      op.output, op.input.shape[1], op.input.shape[2], count);
    });
}

int64_t parts_of(const avk_snake_backward_desc &op) {
    return avk_ceil_div(op.input.shape[0] * op.input.shape[2], PART);
}

size_t workspace(const avk_call *call) {
    const auto &op = desc_of<avk_snake_backward_desc>(call);
    return wants_sums(op) ? size_t(parts_of(op) * op.input.shape[1]) * sizeof(Sums<double>) : 0;
}

avk_status run_backward(const avk_call *call) {
    const auto &op = desc_of<avk_snake_backward_desc>(call);
    const int64_t *shape = op.input.shape, parts = parts_of(op),
                  blocks = parts * avk_ceil_div(shape[1], WARP);
    AVK_TRY(with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        const Backward<Real> p{
            .parameters = Parameters<Real>(op),
            .input = op.input,
            .grad = op.grad_output,
            .grad_input = op.grad_input,
            .sums = static_cast<Sums<double> *>(wants_sums(op) ? call->workspace : nullptr),
            .channels = shape[1],
            .length = shape[2],
            .samples = shape[0] * shape[2],
            .parts = parts};
        return launch(call, snake_backward_general<Real>,
                      {.grid = unsigned(avk_min(blocks, MAX_GRID_X)), .block = {WARP, ROWS}}, p,
                      blocks);
    }));
    return finish_sums(call, parts);
}

} // namespace general

avk_status finish_sums(const avk_call *call, int64_t parts) {
    const auto &op = desc_of<avk_snake_backward_desc>(call);
    if (!wants_sums(op)) return AVK_OK;
    const Launch how{.grid = unsigned(avk_ceil_div(op.input.shape[1], general::ROWS)),
                     .block = {WARP, general::ROWS},
                     .awaits_previous = true};
    return launch(call, general::snake_finish, how, Parameters<double>(op),
                  static_cast<const Sums<double> *>(call->workspace), parts, op.input.shape[1],
                  op.grad_alpha, op.grad_beta, op.grad_bias, avk_present(&op.beta));
}

const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run_forward,
};
const avk_kernel general_backward_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .workspace = general::workspace,
    .run = general::run_backward,
};

} // namespace avk::snake
