// The alias-free Snake's gradients on channels-last data, by the formulas of runs_backward.cu.
//
// Block:  independent threads.
// Thread: a segment of one channel (lanes/segment.cuh), 6 steps in each iteration.
// Shared: none.
//
// Each thread leaves its part of the parameters' sums in the workspace, and a second launch adds a
// channel's parts in float64.
#include "backends/cuda/device/reduce.cuh"
#include "backends/cuda/ops/alias_free_snake/lanes/segment.cuh"

namespace avk::alias_free_snake {
namespace lanes::backward {

// The input's gradient at t is ready in the step for sample t + LAG.
constexpr int STEPS = HALF, LAG = HALF - 1, BLOCKS = 5;
constexpr int OVERHANG = TAPS / 4; // the repeated samples that the up filter reads past each end

template <typename T>
struct Problem {
    View<T> input, grad_output, grad_input;
    Parameters<float> parameters;
    Segments all;
    int down_centre;
    float2 *partials; // [segment, channel]; null if the parameters' gradients are not wanted
};

// What the down filter read beyond the row's two ends, and so adds to the gradients of s there.
template <typename T>
__device__ float2 overhangs(const Problem<T> &p, const Row<T> &g, const Segment &segment) {
    float2 sums{};
    if (segment.first > 0 && segment.end + TAPS < segment.length) return sums;
#pragma unroll 1
    for (int i = 0; i < min(HALF, segment.length); i++)
#pragma unroll 1
        for (int k = 0; k < TAPS; k++) {
            const float tap = p.parameters.down_tap(k);
            if (2 * i + k < p.down_centre) sums.x += tap * float(g[i]);
            if (k - p.down_centre >= 2 * i + 2) sums.y += tap * float(g[g.last - i]);
        }
    return sums;
}

template <typename T, bool ZEROS>
__global__ void __launch_bounds__(THREADS, BLOCKS)
    snake_backward_lanes(const __grid_constant__ Problem<T> p) {
    const Segment segment(p.all);
    await_previous();
    const Channel<ZEROS> channel(p.parameters, segment.c);
    if (segment.index >= p.all.count) return;
    constexpr int UP = channel.UP;
    const Row<T> x(p.input, segment), g(p.grad_output, segment), result(p.grad_input, segment);
    const float2 beyond = overhangs(p, g, segment);
    const float steepness = 2 * channel.a * channel.inverse_b;
    const int lead = (p.down_centre - UP + 1) / 2; // of the newest g that a step reads
    const auto within = [&](float value, int t) {
        return unsigned(t) < unsigned(segment.length) ? value : 0;
    };

    // The first and the last segment go on past the row, and add what they find there to its ends.
    const int first = segment.first == 0 && !ZEROS ? -OVERHANG : segment.first;
    const int end = segment.end == segment.length && !ZEROS ? segment.end + OVERHANG : segment.end;
    History<HALF> samples = channel.window_before(x, first);
    History<HALF + 1> grads;
#pragma unroll
    for (int t = -HALF; t < 0; t++)
        grads.push(within(g.clamped(first + lead + t), first + lead + t));
    History<TAPS> by_u;
    float2 sums{};
    float carried = 0;

    for (int start = first; start < end + LAG; start += STEPS) {
        T next_x[STEPS], next_g[STEPS];
#pragma unroll
        for (int k = 0; k < STEPS; k++)
            next_x[k] = x.clamped(start + k), next_g[k] = g.clamped(start + k + lead);
#pragma unroll
        for (int k = 0; k < STEPS; k++) {
            const int i = start + k, t = i - LAG;
            samples.push(channel.padded(next_x[k], i));
            grads.push(within(next_g[k], i + lead));
#pragma unroll
            for (int parity = 0; parity < 2; parity++) {
                const int m = 2 * i - UP + parity;
                float by_s = ZEROS ? grads.upsample(channel.down, 1 - parity, 1 - parity)
                                   : grads.upsample(channel.down, parity);
                if (parity == UP % 2 && m == 0) by_s += beyond.x;
                if (parity != UP % 2 && m == 2 * segment.length - 1) by_s += beyond.y;
                const float u = samples.upsample(channel.up, parity);
                float sine, cosine;
                __sincosf(channel.a * u, &sine, &cosine);
                const float by_sine = by_s * sine, by_both = by_sine * cosine;
                if (m >= 2 * segment.first && m < 2 * segment.end)
                    sums.x += by_both * u, sums.y += by_sine * sine;
                by_u.push(unsigned(m) < 2u * segment.length ? by_s + steepness * by_both : 0);
            }
            const float pull = by_u.downsample(channel.up);
            if (t < first || t >= end) continue;
            carried += pull;
            if (t >= 0 && p.grad_input) result[min(t, x.last)] = T(carried);
            if (unsigned(t) < unsigned(x.last)) carried = 0;
        }
    }
    if (p.partials) p.partials[segment.index] = sums;
}

__global__ void __launch_bounds__(REDUCE_THREADS, REDUCE_BLOCKS_PER_SM)
    snake_add_segments(const float2 *partials, long long channels, long long segments,
                       ParameterGradients gradients, int threads_per_sum) {
    const int64_t c = sum_index(threads_per_sum);
    await_previous();
    const double2 sums = segmented_sum(threads_per_sum, c < channels ? segments : 0,
                                       [&](int64_t i) { return partials[i * channels + c]; });
    if (c < channels && threadIdx.x % threads_per_sum == 0)
        gradients.store(c, sums, gradients.factors(c));
}

using Desc = avk_alias_free_snake_backward_desc;

bool accepts(const avk_call *call) {
    const auto &op = desc_of<Desc>(call);
    return fits_segments(call, {&op.input, &op.grad_output, &op.grad_input});
}

size_t workspace(const avk_call *call) {
    const auto &op = desc_of<Desc>(call);
    return wants_parameter_gradients(op)
               ? Segments(call, op.input, STEPS, LAG, BLOCKS).count * sizeof(float2)
               : 0;
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<Desc>(call);
    const Segments all(call, op.input, STEPS, LAG, BLOCKS);
    auto *partials =
        static_cast<float2 *>(wants_parameter_gradients(op) ? call->workspace : nullptr);
    AVK_TRY(with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Problem<T> p{.input = op.input,
                           .grad_output = op.grad_output,
                           .grad_input = op.grad_input,
                           .parameters = Parameters<float>(op),
                           .all = all,
                           .down_centre = AVK_DOWN_CENTRE(op.causal),
                           .partials = partials};
        return launch(call,
                      op.causal == AVK_CAUSAL_BOTH ? snake_backward_lanes<T, true>
                                                   : snake_backward_lanes<T, false>,
                      all.launch(), p);
    }));
    if (!partials) return AVK_OK;
    const int64_t channels = op.input.shape[1], segments = all.count / channels;
    const int threads_per_sum = threads_to_add(segments);
    return launch(call, snake_add_segments, for_sums(channels, threads_per_sum), partials, channels,
                  segments, ParameterGradients(op), threads_per_sum);
}

} // namespace lanes::backward

const avk_kernel lanes_backward_kernel{
    .name = "lanes",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = lanes::backward::accepts,
    .workspace = lanes::backward::workspace,
    .run = lanes::backward::run,
};

} // namespace avk::alias_free_snake
