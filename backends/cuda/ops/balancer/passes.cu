// The Balancer's three launches (problem.cuh): the choice of a tiling for the moments, the slabs,
// the workspace, and the launch between the two passes over the data. In that one, each channel has
// up to a block of threads to add its partial sums, and the first of them works out its line.
#include "backends/cuda/device/reduce.cuh"
#include "backends/cuda/ops/balancer/problem.cuh"
#include "core/ops/balancer.h"

namespace avk::balancer {

struct Limits {
    double min_mean, max_mean, min_rms, max_rms, grad_scale;
};

__device__ __forceinline__ double push(double value, double min, double max) {
    return value > max ? 1 : value < min ? -1 : 0;
}

// Unlike fmax, keeps a NaN.
__device__ __forceinline__ double at_least(double value, double least) {
    return value < least ? least : value;
}

template <typename Real>
__device__ Nudge<Real> nudge_for(const Limits &limits, double count, double mean, double variance) {
    constexpr double EPSILON = AVK_BALANCER_EPSILON;
    const double second = variance + mean * mean;
    const double per_std = rsqrt(at_least(variance, EPSILON));
    const double per_rms = rsqrt(at_least(second, EPSILON)),
                 rms = at_least(second, EPSILON) * per_rms;
    const double by_mean = push(mean * per_std, limits.min_mean, limits.max_mean) * per_std;
    const double by_rms =
        second < EPSILON ? 0 : push(rms, limits.min_rms, limits.max_rms) * per_rms * per_rms;
    // Both are `count` times the definition's, which the scale undoes.
    const double slope = by_rms - (variance < EPSILON ? 0 : by_mean * mean * per_std * per_std);
    const double shift = by_mean + by_rms * mean;
    const double least = count * EPSILON;
    const double scale = limits.grad_scale *
                         rsqrt(at_least(slope * slope * variance + shift * shift, least * least));
    const Real centre = Real(mean);
    return {centre, Real(scale * slope), Real(scale * (shift + slope * (centre - mean)))};
}

template <typename Real>
__global__ void __launch_bounds__(REDUCE_THREADS, REDUCE_BLOCKS_PER_SM)
    balancer_nudges(const typename Moments<Real>::Pair *partials, long long partials_each,
                    Shape shape, double per_count, Pivots<Real> pivots, Limits limits,
                    Nudge<Real> *nudges, int threads_per_sum) {
    launch_dependents(); // the moments have waited for x and g, so the last launch may load them
    const int64_t c = sum_index(threads_per_sum);
    const bool exists = c < shape.channels, leads = exists && threadIdx.x % threads_per_sum == 0;
    const double pivot = leads ? pivots(c) : 0, count = double(shape.per_channel());
    await_previous();
    const double2 sums = segmented_sum(threads_per_sum, exists ? partials_each : 0,
                                       [&](int64_t i) { return partials[c * partials_each + i]; });
    if (!leads) return;
    const double offset = sums.x * per_count;
    nudges[c] = nudge_for<Real>(limits, count, pivot + offset,
                                at_least(sums.y * per_count - offset * offset, 0));
}

// The problem is folded in the output's order. This folds x in its own, where that can be done.
avk_tensor in_own_order(const avk_tensor &input) {
    constexpr int CHANNELS = 2;
    avk_tensor x = input, *tensors[] = {&x};
    const int channels = avk_merge_dims(tensors, 1, CHANNELS);
    const int leading = x.rank - (channels == x.rank - 1 ? 1 : 2);
    if (leading > CHANNELS) return input;
    avk_move_dim(&x, channels, leading);
    for (int d = leading; d < CHANNELS; d++) avk_insert_dim(&x, 0);
    avk_simplify(&x);
    return x;
}

template <typename Real>
const Moments<Real> *moments_for(const avk_tensor &x) {
    if constexpr (std::is_same_v<Real, double>)
        return &general_moments;
    else
        return line_moments.suits(x)    ? &line_moments
               : plane_moments.suits(x) ? &plane_moments
                                        : nullptr;
}

bool has_float_moments(const avk_call *call) {
    const Desc &op = desc_of<Desc>(call);
    return op.input.dtype != AVK_FLOAT64 && op.grad_output.dtype != AVK_FLOAT64 &&
           moments_for<float>(in_own_order(op.input));
}

// The channels in a slab. Slabs pay for their launches only with a large L2, of which they can
// count on half. Where neighbouring channels lie close, a slab keeps to wide, aligned pieces.
int64_t slab_channels(const avk_call *call) {
    constexpr int LEAST_SLAB_BYTES = 24 << 20, CLOSE_BYTES = 1024, PIECE_BYTES = 256,
                  SECTOR_BYTES = 32;
    const Desc &op = desc_of<Desc>(call);
    const int64_t channels = op.input.shape[2], bytes = device_of(call).l2_bytes / 2;
    if (bytes < LEAST_SLAB_BYTES) return channels;
    int64_t step = 1;
    for (const avk_tensor *t : {&op.input, &op.grad_output, &op.grad_input}) {
        if (t->strides[2] * element_bytes(*t) >= CLOSE_BYTES) continue;
        if (!avk_rows_aligned(t, SECTOR_BYTES)) return channels;
        step = avk_max(step, PIECE_BYTES / element_bytes(*t));
    }
    const int64_t slabs = avk_ceil_div(avk_dense_bytes(&op.input), bytes);
    return avk_min(avk_round_up(avk_ceil_div(channels, slabs), step), channels);
}

avk_tensor slab_of(avk_tensor t, int64_t first, int64_t channels) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): in a query the address may be null
    t.data = reinterpret_cast<void *>(uintptr_t(t.data) + first * t.strides[2] * element_bytes(t));
    t.shape[2] = avk_min(channels, t.shape[2] - first);
    return t;
}

// A slab's nudges, then its partial sums. Each slab uses them anew.
template <typename Real>
size_t workspace(const avk_call *call) {
    const avk_tensor x = in_own_order(desc_of<Desc>(call).input);
    const Moments<Real> &moments = *moments_for<Real>(x);
    const int64_t channels = slab_channels(call);
    int64_t partials = 0;
    for (int64_t first = 0; first < x.shape[2]; first += channels) {
        const avk_tensor slab = slab_of(x, first, channels);
        partials = avk_max(partials, slab.shape[2] * moments.partials(call, slab));
    }
    return channels * sizeof(Nudge<Real>) + partials * sizeof(typename Moments<Real>::Pair);
}

template <typename Real>
avk_status run_passes(const avk_call *call, Apply<Real> apply) {
    const Desc &whole = desc_of<Desc>(call);
    const avk_tensor whole_x = in_own_order(whole.input);
    const Moments<Real> &moments = *moments_for<Real>(whole_x);
    const Limits limits{.min_mean = whole.min_mean,
                        .max_mean = whole.max_mean,
                        .min_rms = whole.min_rms,
                        .max_rms = whole.max_rms,
                        .grad_scale = whole.grad_scale};
    const int64_t channels = slab_channels(call);
    auto *nudges = static_cast<Nudge<Real> *>(call->workspace);
    auto *partials = reinterpret_cast<Moments<Real>::Pair *>(nudges + channels);
    for (int64_t first = 0; first < whole_x.shape[2]; first += channels) {
        const avk_tensor x = slab_of(whole_x, first, channels);
        const Pivots<Real> pivots(x);
        const int64_t partials_each = moments.partials(call, x);
        const int threads_per_sum = threads_to_add(partials_each);
        AVK_TRY(moments.run(call, x, pivots, partials, {.is_first = first == 0}));
        AVK_TRY(launch(call, balancer_nudges<Real>, for_sums(x.shape[2], threads_per_sum), partials,
                       partials_each, Shape(x), 1 / double(Shape(x).per_channel()), pivots, limits,
                       nudges, threads_per_sum));
        Desc op = whole;
        for (avk_tensor *t : {&op.input, &op.grad_output, &op.grad_input})
            *t = slab_of(*t, first, channels);
        AVK_TRY(apply(call, op, nudges));
    }
    return AVK_OK;
}

template size_t workspace<float>(const avk_call *);
template size_t workspace<double>(const avk_call *);
template avk_status run_passes(const avk_call *, Apply<float>);
template avk_status run_passes(const avk_call *, Apply<double>);

} // namespace avk::balancer
