// The alias-free Snake: u = upsample(x), s = u + sin^2(a u) / b, y = downsample(s), with x and s
// each repeated beyond the row's ends. alias_free_snake_runs.cuh has the tiling.
//
// The sine is the hardware's. It scales its argument to turns with one rounding and then drops the
// whole turns exactly, so at any size it errs by about as much as the argument's own rounding, plus
// 2^-21.
#include "backends/cuda/ops/alias_free_snake_runs.cuh"

namespace avk::snake {
namespace {

// Half types are bound by arithmetic, so they spread the halos and the set-up over more samples.
constexpr int RUN_BYTES = 32;
constexpr int most_laps(size_t element_bytes) {
    return element_bytes == 2 ? 4 : 2;
}

// Repeats the values at `first` and `last` out to the lane's ends.
template <int N, int HALO>
__device__ __forceinline__ void repeat_ends(Window<N, HALO> &window, int first, int last) {
#pragma unroll
    for (int i = 1; i < N; i++)
        if (i > last) window[i] = window[i - 1];
#pragma unroll
    for (int i = N - 2; i >= 0; i--)
        if (i < first) window[i] = window[i + 1];
}

template <typename T, int RUN>
__global__ void __launch_bounds__(THREADS) snake_runs(Walk<T, RUN, 1> walk) {
    walk.for_each_lap([](const auto &place, Samples<RUN> *inputs, const Activation &activation) {
        Samples<RUN> &x = inputs[0];
        x.fetch_clamped_halos(place);
        Upsampled<RUN> s;
#pragma unroll
        for (int m = 0; m < 2 * RUN; m++) {
            const float u = activation.up.upsample(x, m), sine = __sinf(activation.a * u);
            s[m] = u + activation.inverse_b * sine * sine;
        }
        if (place.is_partial()) repeat_ends(s, 2 * place.first, 2 * place.last + 1);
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
                                   warp_laps_for(call, runs, most_laps(sizeof(T)))};
        return launch(call, snake_runs<T, RUN>, walk.grid(), walk);
    });
}

constexpr avk_kernel tuned{"runs", AVK_UNIT_ROWS, accepts, nullptr, run};

} // namespace
} // namespace avk::snake

const avk_kernel *const avk_cuda_alias_free_snake[] = {&avk::snake::tuned, &avk::snake::general,
                                                       nullptr};
