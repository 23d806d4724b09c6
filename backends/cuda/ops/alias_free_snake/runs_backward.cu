// The alias-free Snake's gradients, in one pass over x and the output's gradient g:
//
//     u  = upsample(x + bias)                   as in the forward
//     gs = transposed downsample(g)
//     gx = transposed upsample(gs (1 + 2 (a / b) sin(au) cos(au)))
//
// The transpose of repeating a row's end is to add to that end all that lies beyond it.
//
// Block:  four warps; in a small problem, whole channels.
// Warp:   29 or 30 runs in each of a few iterations (runs/mainloop.cuh).
// Thread: one run of 8 samples of x and of g.
// Shared: float2 [iteration + channel], the partial sums of a block that has whole channels.
//
// Each iteration leaves its part of the parameters' sums in the workspace, and a second launch adds
// the parts in float64. Runs are numbered channel by channel, so iteration + channel is a slot that
// no other pair has, and a channel's slots are consecutive. A small problem cannot afford the
// second launch: where whole channels fit a block, it adds their parts itself.
#include "backends/cuda/device/reduce.cuh"
#include "backends/cuda/ops/alias_free_snake/runs/mainloop.cuh"

namespace avk::alias_free_snake {
namespace runs_backward {

constexpr int RUN = 8, MOST_ITERATIONS = 8, MOST_BLOCK_CHANNELS = THREADS;
template <typename T>
constexpr int BLOCKS = sizeof(T) == 2 ? 6 : 5; // on each multiprocessor

// Fills a lane's N values from value(i), and adds those beyond the row's ends, which reach LEFT and
// RIGHT past the lane's own, to the ends at `first` and `last`.
template <int N, int LEFT, int RIGHT, typename Value>
__device__ __forceinline__ void fill_folded(float *values, int first, int last,
                                            const Value &value) {
#pragma unroll
    for (int i = 0; i < N; i++) values[i] = value(i);
    if (first < 0 && last >= N) return;
    float before = 0, after = 0;
#pragma unroll
    for (int i = 0; i < LEFT; i++) before += value(-1 - i);
#pragma unroll
    for (int i = 0; i < RIGHT; i++) after += value(N + i);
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

// The slots of the channels from `first_channel` on, whose iterations start with its first run.
struct Partials {
    float2 *slots;
    unsigned first_channel, per_channel, iteration_runs;

    __device__ float2 *slot(unsigned channel, unsigned in_channel) const {
        const unsigned c = channel - first_channel;
        return slots + ((c * per_channel + in_channel) / iteration_runs + c);
    }
    __device__ int count(unsigned channel) const {
        return int(slot(channel, per_channel - 1) - slot(channel, 0)) + 1;
    }
};

// Adds the sums of the inner lanes that share a channel; the first of them stores the result.
template <typename Form, typename ThreadCoord>
__device__ __forceinline__ void store_partial(const Partials &partials, unsigned limit,
                                              const ThreadCoord &coord, float2 sums) {
    constexpr int ITERATION_RUNS = Form::ITERATION_RUNS;
    const unsigned lane = threadIdx.x % WARP, per_channel = partials.per_channel;
    const unsigned in_channel = coord.index - coord.channel * per_channel;
    const unsigned followers = min(per_channel - 1 - in_channel, ITERATION_RUNS - lane);
    if (!coord.is_inner()) sums = {};
#pragma unroll
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        const float x = __shfl_down_sync(ALL_LANES, sums.x, distance);
        const float y = __shfl_down_sync(ALL_LANES, sums.y, distance);
        if (distance <= followers) sums.x += x, sums.y += y;
    }
    if (lane - 1 < ITERATION_RUNS && coord.index < limit && (lane == 1 || in_channel == 0))
        *partials.slot(coord.channel, in_channel) = sums;
}

// A thread for each of the block's channels adds its partial sums.
__device__ __forceinline__ void finish_channels(const Partials &partials, unsigned limit,
                                                const ParameterGradients &gradients) {
    __syncthreads();
    const unsigned c = partials.first_channel + threadIdx.x;
    if (uint64_t(c) * partials.per_channel >= limit) return;
    double2 sums{};
    const float2 *slots = partials.slot(c, 0);
    for (int i = 0; i < partials.count(c); i++) sums.x += slots[i].x, sums.y += slots[i].y;
    gradients.store(c, sums, gradients.factors(c));
}

template <typename T, typename Form>
__global__ void __launch_bounds__(THREADS, BLOCKS<T>)
    snake_backward_runs(Mainloop<T, Form, RUN, 2> mainloop, bool has_grad_input, float2 *workspace,
                        ParameterGradients gradients) {
    __shared__ float2 own_slots[WARPS * MOST_ITERATIONS + MOST_BLOCK_CHANNELS];
    const Partials partials{mainloop.block_channels ? own_slots : workspace,
                            blockIdx.x * mainloop.block_channels,
                            unsigned(mainloop.runs.per_channel), Form::ITERATION_RUNS};
    mainloop.for_each_iteration(
        [&](const auto &coord, const Words<T, RUN> *inputs, const Activation<Form> &activation) {
            const auto x = activation.padded(inputs[0], coord);
            Samples<RUN, Form::DOWN> g(inputs[1]);
            if (coord.is_partial()) g.fill_outside(coord, 0);
            g.fetch_halos(coord, 0, 0);

            Upsampled<RUN, Form::UP> grad; // of s, then of u
            fill_folded<2 * RUN, Form::DOWN, TAPS - 2 - Form::DOWN>(
                &grad[0], 2 * coord.first, 2 * coord.last + 1,
                [&](int m) { return activation.down.upsample(g, m); });
            const float steepness = 2 * activation.a * activation.inverse_b;
            float2 sums{};
#pragma unroll
            for (int m = 0; m < 2 * RUN; m++) {
                const float u = activation.upsampled(x, m);
                float sine, cosine;
                __sincosf(activation.a * u, &sine, &cosine);
                const float by_sine = grad[m] * sine, by_both = by_sine * cosine;
                sums.x += by_both * u, sums.y += by_sine * sine;
                grad[m] += steepness * by_both;
            }
            if (partials.slots) store_partial<Form>(partials, mainloop.limit(), coord, sums);
            if (!has_grad_input) return;

            grad.fetch_halos(coord, 0, 0);
            float grad_x[RUN];
            const auto pull = [&](int t) { return activation.up.downsample(grad, t); };
            if constexpr (Form::PADS_WITH_ZEROS) {
#pragma unroll
                for (int t = 0; t < RUN; t++) grad_x[t] = pull(t);
            } else {
                fill_folded<RUN, TAPS / 4, TAPS / 4>(grad_x, coord.first, coord.last, pull);
            }
            coord.store(grad_x);
        });
    if (mainloop.block_channels) finish_channels(partials, mainloop.limit(), gradients);
}

__global__ void __launch_bounds__(REDUCE_THREADS, REDUCE_BLOCKS_PER_SM)
    snake_add_partials(Partials partials, long long channels, ParameterGradients gradients,
                       int threads_per_sum) {
    const bool exists = sum_index(threads_per_sum) < channels;
    const unsigned c = exists ? unsigned(sum_index(threads_per_sum)) : 0;
    const float2 *slots = partials.slot(c, 0);
    const double2 factors = gradients.factors(c); // the first kernel has waited
    await_previous();
    const double2 sums = segmented_sum(threads_per_sum, exists ? partials.count(c) : 0,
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
    int64_t channels, iterations;
    int iteration_runs, warp_iterations, block_channels = 0;
    bool launches_twice;

    explicit Plan(const avk_call *call)
        : runs(anchor_of(desc_of<Desc>(call)), RUN), channels(runs.count / runs.per_channel),
          launches_twice(wants_parameter_gradients(desc_of<Desc>(call))) {
        const int blocks =
            with_storage_type(call->dtype, [](auto type) { return BLOCKS<decltype(type)>; });
        iteration_runs = with_form</*IS_BACKWARD=*/true>(
            desc_of<Desc>(call).causal, [](auto form) { return form.ITERATION_RUNS; });
        iterations = avk_ceil_div(runs.count, iteration_runs);
        warp_iterations = warp_iterations_for(call, iterations, blocks, MOST_ITERATIONS);
        // Blocks of whole channels are not full, which costs little while they all run at once.
        const int64_t fitting = avk_min(WARPS * warp_iterations * iteration_runs / runs.per_channel,
                                        MOST_BLOCK_CHANNELS);
        if (launches_twice && fitting * blocks * device_of(call).multiprocessors >= channels)
            block_channels = int(fitting), launches_twice = false;
    }
};

size_t workspace(const avk_call *call) {
    const Plan plan(call);
    return plan.launches_twice ? size_t(plan.iterations + plan.channels) * sizeof(float2) : 0;
}

avk_status run(const avk_call *call) {
    const Desc &op = desc_of<Desc>(call);
    const Plan plan(call);
    const ParameterGradients gradients(op);
    const Partials partials{
        .slots = static_cast<float2 *>(plan.launches_twice ? call->workspace : nullptr),
        .first_channel = 0,
        .per_channel = unsigned(plan.runs.per_channel),
        .iteration_runs = unsigned(plan.iteration_runs)};
    AVK_TRY(with_form</*IS_BACKWARD=*/true>(op.causal, [&](auto form) {
        return with_storage_type(call->dtype, [&](auto type) {
            using T = decltype(type);
            const Mainloop<T, decltype(form), RUN, 2> mainloop{
                .inputs = {op.input, op.grad_output},
                .anchor = anchor_of(op),
                .parameters = Parameters<float>(op),
                .runs = plan.runs,
                .warp_iterations = plan.warp_iterations,
                .block_channels = plan.block_channels};
            return launch(call, snake_backward_runs<T, decltype(form)>, mainloop.grid(), mainloop,
                          avk_present(&op.grad_input), partials.slots, gradients);
        });
    }));
    if (!plan.launches_twice) return AVK_OK;
    const int threads_per_sum = threads_to_add(partials.per_channel / plan.iteration_runs + 2);
    return launch(call, snake_add_partials, for_sums(plan.channels, threads_per_sum), partials,
                  plan.channels, gradients, threads_per_sum);
}

} // namespace runs_backward

const avk_kernel runs_backward_kernel{
    .name = "runs",
    .layout = AVK_UNIT_ROWS,
    .accepts = runs_backward::accepts,
    .workspace = runs_backward::workspace,
    .run = runs_backward::run,
};

} // namespace avk::alias_free_snake
