// The alias-free Snake: u = upsample(x), s = u + sin^2(a u) / b, y = downsample(s), with x and s
// each repeated beyond the row's ends. runs/tiling.cuh has the tiling.
//
// The sine is the hardware's. It scales its argument to turns with one rounding and then drops the
// whole turns exactly, so at any size it errs by about as much as the argument's own rounding, plus
// 2^-21.
#include "backends/cuda/ops/alias_free_snake/runs/tiling.cuh"

namespace avk::alias_free_snake {
namespace {

// Half types are bound by arithmetic, so they spread the halos and the set-up over more samples.
constexpr int RUN_BYTES = 32;
template <typename T>
constexpr int BLOCKS = sizeof(T) == 2 ? 7 : 8; // on each multiprocessor
template <typename T>
constexpr int MOST_LAPS = sizeof(T) == 2 ? 8 : 4;

template <typename T, int RUN>
__global__ void __launch_bounds__(THREADS, BLOCKS<T>) snake_runs(Walk<T, RUN, 1> walk) {
    walk.for_each_lap([](const auto &place, Samples<RUN> *inputs, const Activation &activation) {
        constexpr int LEAD = PER_16_BYTES<T>;
        Samples<RUN> &x = inputs[0];
        if (place.is_partial()) x.template repeat_ends<LEAD>(place.first, place.last);
        x.fetch_clamped_halos(place);
        Upsampled<RUN> s;
#pragma unroll
        for (int m = 0; m < 2 * RUN; m++) {
            const float u = activation.up.upsample(x, m), sine = __sinf(activation.a * u);
            s[m] = u + activation.inverse_b * sine * sine;
        }
        if (place.is_partial())
            s.template repeat_ends<2 * LEAD - 1>(2 * place.first, 2 * place.last + 1);
        s.fetch_clamped_halos(place);
        float y[RUN];
#pragma unroll
        for (int t = 0; t < RUN; t++) y[t] = activation.down.downsample(s, t);
        place.store(y);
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
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        constexpr int RUN = RUN_BYTES / sizeof(T);
        const Walk<T, RUN, 1> walk{{op.input},
                                   op.output,
                                   Parameters<float>(op),
                                   runs,
                                   warp_laps_for(call, runs, BLOCKS<T>, MOST_LAPS<T>)};
        return launch(call, snake_runs<T, RUN>, walk.grid(), walk);
    });
}

constexpr avk_kernel tuned{"runs", AVK_UNIT_ROWS, accepts, nullptr, run};

} // namespace
} // namespace avk::alias_free_snake

const avk_kernel *const avk_cuda_alias_free_snake[] = {&avk::alias_free_snake::tuned,
                                                       &avk::alias_free_snake::general, nullptr};
