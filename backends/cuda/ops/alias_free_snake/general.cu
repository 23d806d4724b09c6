// The alias-free Snake and its gradients for any strides and type, straight from the formulas in
// problem.cuh.
//
// Thread: one sample, for which it computes the twelve upsampled values that it needs.
//
// The parameters' gradients take a launch of their own, with up to a block for each channel.
#include "backends/cuda/device/reduce.cuh"
#include "backends/cuda/ops/alias_free_snake/problem.cuh"

namespace avk::alias_free_snake {
namespace general {

constexpr int THREADS = 256;
constexpr int REACH = 6; // an upsampled value 2t or 2t + 1 meets the samples this near to t

__device__ __forceinline__ int64_t clamp(int64_t at, int64_t count) {
    return min(max(at, int64_t(0)), count - 1);
}

template <typename Real>
struct Problem {
    Parameters<Real> parameters;
    AnyView<Real> input;
    int64_t batch, channels, length;
    int up_centre, down_centre;

    template <typename Desc>
    explicit Problem(const Desc &op)
        : parameters(op), input(op.input), batch(op.input.shape[0]), channels(op.input.shape[1]),
          length(op.input.shape[2]), up_centre(AVK_UP_CENTRE(op.causal)),
          down_centre(AVK_DOWN_CENTRE(op.causal)) {}

    // The sample that tap k joins to upsampled value m; negative for a 0 before the row.
    __device__ int64_t sample_of(int64_t m, int k) const {
        const int64_t t = (m + up_centre - k) / 2;
        return up_centre == 0 ? t : clamp(t, length);
    }

    __device__ Real upsampled(int64_t n, int64_t c, int64_t m) const {
        const Real bias = parameters.bias ? parameters.bias(c) : 0;
        Real sum = 0;
#pragma unroll 1
        for (int k = int((m + up_centre) % 2); k < TAPS && sample_of(m, k) >= 0; k += 2)
            sum += parameters.up_tap(k) * (input(n, c, sample_of(m, k)) + bias);
        return sum;
    }

    // The gradient of activated value m. The first and the last also stand in for those beyond.
    __device__ Real grad_activated(const AnyView<Real> &grad, int64_t n, int64_t c,
                                   int64_t m) const {
        Real sum = 0;
#pragma unroll 1
        for (int64_t t = clamp(m / 2 - REACH, length); t <= clamp(m / 2 + REACH, length); t++) {
            const int64_t tap = m + down_centre - 2 * t;
            const int from = m == 0 ? 0 : max(int(tap), 0);
            const int to = m == 2 * length - 1 ? TAPS - 1 : min(int(tap), TAPS - 1);
#pragma unroll 1
            for (int k = from; k <= to; k++) sum += parameters.down_tap(k) * grad(n, c, t);
        }
        return sum;
    }
};

template <typename Real>
__global__ void __launch_bounds__(THREADS) snake_general(Problem<Real> p, AnyView<Real> output) {
    AVK_FOR_EACH_ITEM(item, p.batch * p.channels * p.length) {
        int64_t n = item;
        const int64_t t = divmod(n, p.length), c = divmod(n, p.channels);
        const Real a = p.parameters.a(c), b = p.parameters.b(c);
        Real sum = 0;
#pragma unroll 1
        for (int k = 0; k < TAPS; k++) {
            const Real u = p.upsampled(n, c, clamp(2 * t + k - p.down_centre, 2 * p.length));
            const Real sine = sin(a * u);
            sum += p.parameters.down_tap(k) * (u + sine * sine / b);
        }
        output.store(sum, n, c, t);
    }
}

template <typename Real>
__global__ void __launch_bounds__(THREADS)
    snake_general_input(Problem<Real> p, AnyView<Real> grad, AnyView<Real> grad_input) {
    AVK_FOR_EACH_ITEM(item, p.batch * p.channels * p.length) {
        int64_t n = item;
        const int64_t t = divmod(n, p.length), c = divmod(n, p.channels);
        const Real a = p.parameters.a(c), b = p.parameters.b(c);
        const int64_t last = clamp(2 * t + TAPS - 1 - p.up_centre, 2 * p.length);
        Real sum = 0;
#pragma unroll 1
        for (int64_t m = clamp(2 * t - p.up_centre, 2 * p.length); m <= last; m++) {
            Real weight = 0; // of sample t in upsampled value m, through the clamp too
#pragma unroll 1
            for (int k = int((m + p.up_centre) % 2); k < TAPS; k += 2)
                if (p.sample_of(m, k) == t) weight += p.parameters.up_tap(k);
            const Real slope = 1 + a * sin(2 * a * p.upsampled(n, c, m)) / b;
            sum += weight * slope * p.grad_activated(grad, n, c, m);
        }
        grad_input.store(sum, n, c, t);
    }
}

template <typename Real>
__global__ void __launch_bounds__(REDUCE_THREADS)
    snake_general_parameters(Problem<Real> p, AnyView<Real> grad, ParameterGradients gradients,
                             int threads_per_sum) {
    await_previous();
    const int64_t c = sum_index(threads_per_sum);
    const bool exists = c < p.channels;
    const Real a = exists ? p.parameters.a(c) : 0;
    const double2 sums =
        segmented_sum(threads_per_sum, exists ? p.batch * 2 * p.length : 0, [&](int64_t n) {
            const int64_t m = divmod(n, 2 * p.length);
            const Real u = p.upsampled(n, c, m), sine = sin(a * u);
            const Real common = p.grad_activated(grad, n, c, m) * sine;
            return double2{common * cos(a * u) * u, common * sine};
        });
    if (exists && threadIdx.x % threads_per_sum == 0)
        gradients.store(c, sums, gradients.factors(c));
}

avk_status run_forward(const avk_call *call) {
    const auto &op = desc_of<avk_alias_free_snake_desc>(call);
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        return launch(call, snake_general<Real>, for_items(avk_element_count(&op.input), THREADS),
                      Problem<Real>(op), AnyView<Real>(op.output));
    });
}

avk_status run_backward(const avk_call *call) {
    const auto &op = desc_of<avk_alias_free_snake_backward_desc>(call);
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        const Problem<Real> p(op);
        const AnyView<Real> grad(op.grad_output);
        if (avk_present(&op.grad_input))
            AVK_TRY(launch(call, snake_general_input<Real>,
                           for_items(avk_element_count(&op.input), THREADS), p, grad,
                           AnyView<Real>(op.grad_input)));
        if (!wants_parameter_gradients(op)) return AVK_OK;
        const int threads_per_sum = threads_for(p.batch * 2 * p.length);
        return launch(call, snake_general_parameters<Real>, for_sums(p.channels, threads_per_sum),
                      p, grad, ParameterGradients(op), threads_per_sum);
    });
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
    .run = general::run_backward,
};

} // namespace avk::alias_free_snake
