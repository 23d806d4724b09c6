// The alias-free Snake: u = upsample(x + bias), s = u + sin^2(a u) / b, y = downsample(s).
//
// Block:  four independent warps.
// Warp:   30 runs in each of a few iterations (runs/mainloop.cuh).
// Thread: one run of 32 bytes, with its upsampled values and both filters.
// Shared: none.
//
// The sine is the hardware's. It scales its argument to turns with one rounding and then drops the
// whole turns exactly, so at any size it errs by about as much as the argument's own rounding, plus
// 2^-21.
#include "backends/cuda/ops/alias_free_snake/runs/mainloop.cuh"

namespace avk::alias_free_snake {
namespace runs {

// Half types are bound by arithmetic, so they spread the halos and the set-up over more samples.
constexpr int RUN_BYTES = 32;
template <typename T>
constexpr int BLOCKS = sizeof(T) == 2 ? 7 : 8; // on each multiprocessor
template <typename T>
constexpr int MOST_ITERATIONS = sizeof(T) == 2 ? 8 : 4;

template <typename T, typename Form, int RUN>
__global__ void __launch_bounds__(THREADS, BLOCKS<T>)
    snake_runs(Mainloop<T, Form, RUN, 1> mainloop) {
    mainloop.for_each_iteration(
        [](const auto &coord, const Words<T, RUN> *inputs, const Activation<Form> &activation) {
            constexpr int LEAD = PER_16_BYTES<T>;
            const auto x = activation.padded(inputs[0], coord);
            Upsampled<RUN, Form::DOWN> s;
#pragma unroll
            for (int m = 0; m < 2 * RUN; m++) {
                const float u = activation.upsampled(x, m), sine = __sinf(activation.a * u);
                s[m] = u + activation.inverse_b * sine * sine;
            }
            if (coord.is_partial())
                s.template repeat_ends<2 * LEAD - 1>(2 * coord.first, 2 * coord.last + 1);
            s.fetch_clamped_halos(coord);
            float y[RUN];
#pragma unroll
            for (int t = 0; t < RUN; t++) y[t] = activation.down.downsample(s, t);
            coord.store(y);
        });
}

Runs runs_of(const avk_call *call) {
    return {desc_of<avk_alias_free_snake_desc>(call).output,
            RUN_BYTES / int(avk_dtype_size(call->dtype))};
}

bool accepts(const avk_call *call) {
    return call->dtype != AVK_FLOAT64 && runs_of(call).fit_kernel();
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_alias_free_snake_desc>(call);
    const Runs runs = runs_of(call);
    return with_form</*IS_BACKWARD=*/false>(op.causal, [&](auto form) {
        return with_storage_type(call->dtype, [&](auto type) {
            using T = decltype(type);
            using Form = decltype(form);
            constexpr int RUN = RUN_BYTES / sizeof(T);
            const int64_t iterations = avk_ceil_div(runs.count, Form::ITERATION_RUNS);
            const Mainloop<T, Form, RUN, 1> mainloop{
                .inputs = {op.input},
                .anchor = op.output,
                .parameters = Parameters<float>(op),
                .runs = runs,
                .warp_iterations =
                    warp_iterations_for(call, iterations, BLOCKS<T>, MOST_ITERATIONS<T>)};
            return launch(call, snake_runs<T, Form, RUN>, mainloop.grid(), mainloop);
        });
    });
}

} // namespace runs

const avk_kernel runs_kernel{
    .name = "runs",
    .layout = AVK_UNIT_ROWS,
    .accepts = runs::accepts,
    .run = runs::run,
};

} // namespace avk::alias_free_snake
