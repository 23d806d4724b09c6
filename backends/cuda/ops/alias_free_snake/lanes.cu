// The alias-free Snake on channels-last data: u = upsample(x + bias), s = u + sin^2(a u) / b,
// y = downsample(s).
//
// Block:  independent threads.
// Thread: a segment of one channel (lanes/segment.cuh), 12 steps in each iteration.
// Shared: none.
#include "backends/cuda/ops/alias_free_snake/lanes/segment.cuh"

namespace avk::alias_free_snake {
namespace lanes {

constexpr int STEPS = 12, WARM_UP = HALF;
constexpr int BLOCKS = 7; // leaves so few registers that the compiler uses the uniform ones

// Output t is ready in the step for sample t + lag.
template <typename T, bool ZEROS>
__global__ void __launch_bounds__(THREADS, BLOCKS)
    snake_lanes(View<T> input, View<T> output, Parameters<float> parameters, Segments all,
                int lag) {
    const Segment segment(all);
    await_previous();
    const Channel<ZEROS> channel(parameters, segment.c);
    const Row<T> x(input, segment), y(output, segment);
    const auto activated = [&](const History<HALF> &samples, int parity) {
        const float u = samples.upsample(channel.up, parity), sine = __sinf(channel.a * u);
        return fmaf(channel.inverse_b * sine, sine, u);
    };

    // Outside the row, s repeats its last value, which before the row is s[0].
    constexpr int UP = channel.UP;
    float latest = 0;
    if (__any_sync(ALL_LANES, segment.first == 0))
        latest = activated(channel.window_before(x, UP / 2 + 1), UP % 2);
    History<HALF> samples = channel.window_before(x, segment.first + lag - WARM_UP);
    History<TAPS> s;
    T coming[STEPS];
#pragma unroll
    for (int k = 0; k < STEPS; k++) coming[k] = x.clamped(segment.first + lag - WARM_UP + k);

    // Most iterations are near no end of the row or of the segment, and test nothing.
    const auto iterate = [&](int start, auto near_end) {
        const auto take = [&](int i, int parity) {
            const float value = activated(samples, parity);
            if (!near_end || unsigned(2 * i - UP + parity) < 2u * segment.length) latest = value;
            s.push(latest);
        };
        float present[STEPS];
#pragma unroll
        for (int k = 0; k < STEPS; k++)
            present[k] = channel.padded(coming[k], near_end ? start + lag + k : 0);
        const int next = start + STEPS + lag;
        const Row<T> ahead = x.from(next), results = y.from(near_end ? 0 : start);
        if (start + STEPS < segment.end) {
#pragma unroll
            for (int k = 0; k < STEPS; k++) coming[k] = near_end ? x.clamped(next + k) : ahead[k];
        }
#pragma unroll
        for (int k = 0; k < STEPS; k++) {
            const int t = start + k;
            samples.push(present[k]);
            take(t + lag, 0);
            if (!ZEROS) take(t + lag, 1);
            const float value = s.downsample(channel.down);
            if (ZEROS) take(t + lag, 1);
            if (!near_end || (t >= segment.first && t < segment.end))
                results[near_end ? t : k] = T(value);
        }
    };
    // While a warp's lanes stay together, the taps can be in uniform registers, which spares
    // most multiply-adds a bank conflict.
    for (int done = -WARM_UP; done < min(all.each, all.length); done += STEPS)
        if (const int start = segment.first + done;
            done < 0 || __any_sync(ALL_LANES, start + 2 * STEPS + lag > segment.length))
            iterate(start, std::true_type{});
        else
            iterate(start, std::false_type{});
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_alias_free_snake_desc>(call);
    return fits_segments(call, {&op.input, &op.output});
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_alias_free_snake_desc>(call);
    const Segments all(call, op.input, STEPS, WARM_UP, BLOCKS);
    const int lag = (TAPS - 1 - AVK_DOWN_CENTRE(op.causal) + AVK_UP_CENTRE(op.causal)) / 2;
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        return launch(call,
                      op.causal == AVK_CAUSAL_BOTH ? snake_lanes<T, true> : snake_lanes<T, false>,
                      all.launch(), op.input, op.output, Parameters<float>(op), all, lag);
    });
}

} // namespace lanes

const avk_kernel lanes_kernel{
    .name = "lanes",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = lanes::accepts,
    .run = lanes::run,
};

} // namespace avk::alias_free_snake
