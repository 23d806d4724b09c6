// The alias-free Snake's gradients, in one pass over x and the output's gradient g:
//     u  = upsample(x)                          as in the forward
//     gs = transposed downsample(g)
//     gx = transposed upsample(gs (1 + 2 (a / b) sin(au) cos(au)))
// The transpose of repeating a row's end is to add to that end all that lies beyond it.
// runs/tiling.cuh has the tiling.
//
// Each lap leaves its share of the parameters' sums in the workspace, and a second kernel adds the
// shares in float64. Runs are numbered channel by channel, so lap + channel is a slot that no other
// pair has, and a channel's slots are consecutive. A small problem cannot afford the second launch:
// where whole channels fit a block, it keeps their shares in shared memory and adds them itself.
#include "backends/cuda/device/reduce.cuh"
#include "backends/cuda/ops/alias_free_snake/runs/tiling.cuh"

namespace avk::alias_free_snake {
namespace {

constexpr int RUN = 8, MOST_LAPS = 8, MOST_BLOCK_CHANNELS = THREADS;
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

// The slots of the channels from `first_channel` on, whose laps start with its first run.
struct Shares {
    float2 *slots;
    unsigned first_channel, per_channel;

    __device__ float2 *slot(unsigned channel, unsigned in_channel) const {
        const unsigned c = channel - first_channel;
        return slots + ((c * per_channel + in_channel) / LAP_RUNS + c);
    }
    __device__ int count(unsigned channel) const {
        return int(slot(channel, per_channel - 1) - slot(channel, 0)) + 1;
    }
};

// Adds the sums of the inner lanes that share a channel; the first of them stores the share.
template <typename Place>
__device__ __forceinline__ void store_share(const Shares &shares, unsigned limit,
                                            const Place &place, float2 sums) {
    const unsigned lane = threadIdx.x % WARP, per_channel = shares.per_channel;
    const unsigned in_channel = place.index - place.channel * per_channel;
    const unsigned followers = min(per_channel - 1 - in_channel, LAP_RUNS - lane);
    if (!place.is_inner()) sums = {};
#pragma unroll
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        const float x = __shfl_down_sync(ALL_LANES, sums.x, distance);
        const float y = __shfl_down_sync(ALL_LANES, sums.y, distance);
        if (distance <= followers) sums.x += x, sums.y += y;
    }
    if (lane - 1 < LAP_RUNS && place.index < limit && (lane == 1 || in_channel == 0))
        *shares.slot(place.channel, in_channel) = sums;
}

// A thread for each of the block's channels adds its shares.
__device__ __forceinline__ void finish_channels(const Shares &shares, unsigned limit,
                                                const ParameterGradients &gradients) {
    __syncthreads();
    const unsigned c = shares.first_channel + threadIdx.x;
    if (uint64_t(c) * shares.per_channel >= limit) return;
    double2 sums{};
    const float2 *slots = shares.slot(c, 0);
    for (int i = 0; i < shares.count(c); i++) sums.x += slots[i].x, sums.y += slots[i].y;
    gradients.store(c, sums, gradients.factors(c));
}

template <typename T>
__global__ void __launch_bounds__(THREADS, BLOCKS<T>)
    snake_backward_runs(Walk<T, RUN, 2> walk, bool has_grad_input, float2 *workspace,
                        ParameterGradients gradients) {
    __shared__ float2 own_slots[WARPS * MOST_LAPS + MOST_BLOCK_CHANNELS];
    const Shares shares{walk.block_channels ? own_slots : workspace,
                        blockIdx.x * walk.block_channels, unsigned(walk.runs.per_channel)};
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
        if (shares.slots) store_share(shares, walk.limit(), place, sums);
        if (!has_grad_input) return;

        grad.fetch_halos(place, 0, 0);
        float grad_x[RUN];
        fill_folded<RUN, SAMPLE_HALO>(grad_x, place.first, place.last,
                                      [&](int t) { return activation.up.downsample(grad, t); });
        place.store(grad_x);
    });
    if (walk.block_channels) finish_channels(shares, walk.limit(), gradients);
}

__global__ void __launch_bounds__(REDUCE_THREADS, REDUCE_BLOCKS_PER_SM)
    snake_add_shares(Shares shares, int64_t channels, ParameterGradients gradients,
                     int threads_per_sum) {
    const bool exists = sum_index(threads_per_sum) < channels;
    const unsigned c = exists ? unsigned(sum_index(threads_per_sum)) : 0;
    const float2 *slots = shares.slot(c, 0);
    const double2 factors = gradients.factors(c); // the first kernel has waited
    await_previous();
    const double2 sums = segmented_sum(threads_per_sum, exists ? shares.count(c) : 0,
                                       [&](int64_t i) { return slots[i]; });
    if (exists && threadIdx.x % threads_per_sum == 0) gradients.store(c, sums, factors);
}

using Desc = avk_alias_free_snake_backward_desc;

const avk_tensor &anchor_of(const Desc &op) {
    return avk_present(&op.grad_input) ? op.grad_input : op.input;
}

bool accepts(const avk_call *call) {
    return call->dtype != AVK_FLOAT64 && Runs(anchor_of(desc_of<Desc>(call)), RUN).fit_kernel();
}

struct Plan {
    Runs runs;
    int64_t channels;
    int warp_laps, block_channels = 0;
    bool launches_twice;

    explicit Plan(const avk_call *call)
        : runs(anchor_of(desc_of<Desc>(call)), RUN), channels(runs.count / runs.per_channel),
          launches_twice(wants_parameter_gradients(desc_of<Desc>(call))) {
        const int blocks =
            with_storage_type(call->dtype, [](auto type) { return BLOCKS<decltype(type)>; });
        warp_laps = warp_laps_for(call, runs, blocks, MOST_LAPS);
        // Blocks of whole channels are not full, which costs little while they all run at once.
        const int64_t fitting =
            avk_min(WARPS * warp_laps * LAP_RUNS / runs.per_channel, MOST_BLOCK_CHANNELS);
        if (launches_twice && fitting * blocks * device_of(call).multiprocessors >= channels)
            block_channels = int(fitting), launches_twice = false;
    }
};

size_t workspace(const avk_call *call) {
    const Plan plan(call);
    return plan.launches_twice ? size_t(plan.runs.laps() + plan.channels) * sizeof(float2) : 0;
}

avk_status run(const avk_call *call) {
    const Desc &op = desc_of<Desc>(call);
    const Plan plan(call);
    const ParameterGradients gradients(op);
    const Shares shares{static_cast<float2 *>(plan.launches_twice ? call->workspace : nullptr), 0,
                        unsigned(plan.runs.per_channel)};
    AVK_TRY(with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Walk<T, RUN, 2> walk{{op.input, op.grad_output},
                                   anchor_of(op),
                                   Parameters<float>(op),
                                   plan.runs,
                                   plan.warp_laps,
                                   plan.block_channels};
        return launch(call, snake_backward_runs<T>, walk.grid(), walk, avk_present(&op.grad_input),
                      shares.slots, gradients);
    }));
    if (!plan.launches_twice) return AVK_OK;
    const int threads_per_sum = threads_to_add(shares.per_channel / LAP_RUNS + 2);
    return launch(call, snake_add_shares, for_sums(plan.channels, threads_per_sum), shares,
                  plan.channels, gradients, threads_per_sum);
}

constexpr avk_kernel tuned{"runs", AVK_UNIT_ROWS, accepts, workspace, run};

} // namespace
} // namespace avk::alias_free_snake

const avk_kernel *const avk_cuda_alias_free_snake_backward[] = {
    &avk::alias_free_snake::tuned, &avk::alias_free_snake::general_backward, nullptr};
