// The alias-free Snake's gradients, in one pass over x and the output's gradient g:
//     u  = upsample(x)                          as in the forward
//     gs = transposed downsample(g)
//     gx = transposed upsample(gs (1 + 2 (a / b) sin(au) cos(au)))
// The transpose of repeating a row's end is to add to that end all that lies beyond it.
// alias_free_snake_runs.cuh has the tiling.
//
// Each lap leaves its share of the parameters' sums in the workspace, and a second kernel adds the
// shares in float64. Runs are numbered channel by channel, so lap + channel is a slot that no other
// pair has, and a channel's slots are consecutive.
#include "backends/cuda/ops/alias_free_snake_runs.cuh"
#include "backends/cuda/reduce.cuh"

namespace avk::snake {
namespace {

constexpr int RUN = 8, MOST_LAPS = 8;
template <typename T>
constexpr int BLOCKS = sizeof(T) == 2 ? 6 : 5; // on each multiprocessor

// Fills a lane's N values from value(i), and adds those beyond the row's ends, which reach as far
// as SPILL past the lane's own, to the ends at `first` and `last`.
template <int N, int SPILL, typename Value>
__device__ __forceinline__ void fill_folded(float *values, int first, int last,
                                            const Value &value) {
#pragma unroll
    for (int i = 0; i < N; i++) values[i] = value(i);
    if (first < 0 && last >= N) return;
    float before = 0, after = 0;
#pragma unroll
    for (int i = 0; i < SPILL; i++) before += value(-1 - i), after += value(N + i);
    if (first >= 0) values[0] += before;
    if (last < N) values[N - 1] += after;
    if (first <= 0 && last >= N - 1) return;
#pragma unroll
    for (int i = 0; i < N - 1; i++)
        if (i < first) values[i + 1] += values[i], values[i] = 0;
#pragma unroll
    for (int i = N - 1; i > 0; i--)
        if (i > last) values[i - 1] += values[i], values[i] = 0;
}

// Adds the sums of the inner lanes that share a channel; the first of them stores the share.
template <typename Place>
__device__ __forceinline__ void store_share(float2 *shares, const Runs &runs, const Place &place,
                                            float2 sums) {
    const unsigned lane = threadIdx.x % WARP, per_channel = unsigned(runs.per_channel);
    const unsigned in_channel = place.index - place.channel * per_channel;
    const unsigned followers = min(per_channel - 1 - in_channel, LAP_RUNS - lane);
    if (!place.is_inner()) sums = {};
#pragma unroll
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        const float x = __shfl_down_sync(ALL_LANES, sums.x, distance);
        const float y = __shfl_down_sync(ALL_LANES, sums.y, distance);
        if (distance <= followers) sums.x += x, sums.y += y;
    }
    if (lane - 1 < LAP_RUNS && place.index < unsigned(runs.count) && (lane == 1 || in_channel == 0))
        shares[place.index / LAP_RUNS + place.channel] = sums;
}

template <typename T>
__global__ void __launch_bounds__(THREADS, BLOCKS<T>)
    snake_backward_runs(Walk<T, RUN, 2> walk, bool has_grad_input, float2 *shares) {
    walk.for_each_lap([&](const auto &place, Samples<RUN> *inputs, const Activation &activation) {
        Samples<RUN> &x = inputs[0], &g = inputs[1];
        if (place.is_partial()) {
            x.repeat_ends<PER_16_BYTES<T>>(place.first, place.last);
#pragma unroll
            for (int t = 0; t < RUN; t++)
                if (!place.holds(t)) g[t] = 0;
        }
        x.fetch_clamped_halos(place);
        g.fetch_halos(place, 0, 0);

        Upsampled<RUN> grad; // of s, then of u
        fill_folded<2 * RUN, UPSAMPLED_HALO>(&grad[0], 2 * place.first, 2 * place.last + 1,
                                             [&](int m) { return activation.down.upsample(g, m); });
        const float steepness = 2 * activation.a * activation.inverse_b;
        float2 sums{};
#pragma unroll
        for (int m = 0; m < 2 * RUN; m++) {
            const float u = activation.up.upsample(x, m);
            float sine, cosine;
            __sincosf(activation.a * u, &sine, &cosine);
            const float by_sine = grad[m] * sine, by_both = by_sine * cosine;
            sums.x += by_both * u, sums.y += by_sine * sine;
            grad[m] += steepness * by_both;
        }
        if (shares) store_share(shares, walk.runs, place, sums);
        if (!has_grad_input) return;

        grad.fetch_halos(place, 0, 0);
        float grad_x[RUN];
        fill_folded<RUN, SAMPLE_HALO>(grad_x, place.first, place.last,
                                      [&](int t) { return activation.up.downsample(grad, t); });
        place.store(grad_x);
    });
}

__global__ void __launch_bounds__(TEAM_THREADS)
    snake_add_shares(const float2 *shares, Runs runs, ParameterGradients gradients, int team) {
    const int64_t c = team_index(team), start = c * runs.per_channel;
    const bool exists = start < runs.count;
    const int64_t first = start / LAP_RUNS, last = (start + runs.per_channel - 1) / LAP_RUNS;
    const double2 factors = gradients.factors(exists ? c : 0); // the first kernel has waited
    await_previous();
    const double2 sums = team_sum(team, exists ? last - first + 1 : 0,
                                  [&](int64_t i) { return shares[c + first + i]; });
    if (exists && threadIdx.x % team == 0) gradients.store(c, sums, factors);
}

using Desc = avk_alias_free_snake_backward_desc;

const avk_tensor &anchor_of(const Desc &op) {
    return avk_present(&op.grad_input) ? op.grad_input : op.input;
}

bool accepts(const avk_call *call) {
    return call->dtype != AVK_FLOAT64 && Runs(anchor_of(desc_of<Desc>(call)), RUN).fit_kernel();
}

size_t workspace(const avk_call *call) {
    const Desc &op = desc_of<Desc>(call);
    if (!wants_parameter_gradients(op)) return 0;
    return size_t(Runs(anchor_of(op), RUN).laps() + op.input.shape[1]) * sizeof(float2);
}

avk_status run(const avk_call *call) {
    const Desc &op = desc_of<Desc>(call);
    const Runs runs(anchor_of(op), RUN);
    auto *shares = static_cast<float2 *>(wants_parameter_gradients(op) ? call->workspace : nullptr);
    AVK_TRY(with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Walk<T, RUN, 2> walk{{op.input, op.grad_output},
                                   anchor_of(op),
                                   Parameters<float>(op),
                                   runs,
                                   warp_laps_for(call, runs, BLOCKS<T>, MOST_LAPS)};
        return launch(call, snake_backward_runs<T>, walk.grid(), walk, avk_present(&op.grad_input),
                      shares);
    }));
    if (!shares) return AVK_OK;
    const int team = team_for(runs.per_channel / LAP_RUNS + 2);
    return launch(call, snake_add_shares, for_teams(op.input.shape[1], team), shares, runs,
                  ParameterGradients(op), team);
}

constexpr avk_kernel tuned{"runs", AVK_UNIT_ROWS, accepts, workspace, run};

} // namespace
} // namespace avk::snake

const avk_kernel *const avk_cuda_alias_free_snake_backward[] = {
    &avk::snake::tuned, &avk::snake::general_backward, nullptr};
