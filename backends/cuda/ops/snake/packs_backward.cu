// The Snake's gradients along unit rows, in one pass over the input and grad.
//
// Block:  eight independent warps.
// Warp:   a part of one channel, through as many batch items as it reaches, with its own sums.
// Thread: 8 packs of 16 bytes, a warp's width apart, loaded two at a time.
// Shared: none.
#include "backends/cuda/ops/snake/problem.cuh"

namespace avk::snake {
namespace packs_backward {

constexpr int AT_ONCE = 2, PART = 4 * AT_ONCE * WARP;

template <typename T>
struct Problem {
    Source<T> input, grad;
    View<T> anchor; // grad_input, if that is wanted
    Parameters<float> parameters;
    Sums<double> *sums;
    FastDivmod per_row, parts;
    int64_t length;
    unsigned per_channel, warps;
    bool stores;
};

template <typename T>
__global__ void __launch_bounds__(THREADS, 4)
    snake_backward_packs(const __grid_constant__ Problem<T> p) {
    constexpr int PACK = PER_16_BYTES<T>;
    const unsigned warp = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
    unsigned c = warp;
    const unsigned start = p.parts.divmod(c) * PART, end = min(start + PART, p.per_channel);
    await_previous();
    if (warp >= p.warps) return;
    const Channel<float> channel = p.parameters.channel(c);
    Sums<float> sums;
    for (unsigned first = start + threadIdx.x % WARP; first < end; first += AT_ONCE * WARP) {
        Words<T, PACK> inputs[AT_ONCE], grads[AT_ONCE];
        Ends<PACK> ends[AT_ONCE];
        T *outputs[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            unsigned n = min(first + i * WARP, end - 1);
            const unsigned pack = p.per_row.divmod(n);
            const int64_t at = int64_t(pack) * PACK - lead_of<PACK>(p.anchor.at(n, c));
            ends[i] = Ends<PACK>::of(at, p.length), outputs[i] = p.anchor.at(n, c) + at;
            if (first + i * WARP >= end) ends[i].last = -1;
            inputs[i] = Words<T, PACK>::load(p.input, p.input.at(n, c) + at, ends[i]);
            grads[i] = Words<T, PACK>::load(p.grad, p.grad.at(n, c) + at, ends[i]);
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            float values[PACK] = {};
#pragma unroll
            for (int k = 0; k < PACK; k++)
                if (ends[i].holds(k)) values[k] = channel.backward(inputs[i][k], grads[i][k], sums);
            if (p.stores) Words<T, PACK>::store(outputs[i], values, ends[i]);
        }
    }
    sums.add_across_warp();
    if (p.sums && threadIdx.x % WARP == 0) p.sums[warp] = {sums.by_a, sums.by_b, sums.by_bias};
}

struct Plan {
    const avk_snake_backward_desc &op;
    const avk_tensor &anchor = avk_present(&op.grad_input) ? op.grad_input : op.input;
    int64_t per_channel = packs_per_line(anchor) * anchor.shape[0];
    int64_t parts = avk_ceil_div(per_channel, PART), warps = parts * anchor.shape[1];
};

Plan plan_of(const avk_call *call) {
    return {desc_of<avk_snake_backward_desc>(call)};
}

bool accepts(const avk_call *call) {
    const Plan plan = plan_of(call);
    return call->dtype != AVK_FLOAT64 && plan.op.input.strides[2] == 1 &&
           plan.op.grad_output.strides[2] == 1 && plan.anchor.strides[2] == 1 &&
           avk_max(plan.per_channel, plan.warps) <= INT32_MAX / 2;
}

size_t workspace(const avk_call *call) {
    const Plan plan = plan_of(call);
    return wants_sums(plan.op) ? size_t(plan.warps) * sizeof(Sums<double>) : 0;
}

avk_status run(const avk_call *call) {
    const Plan plan = plan_of(call);
    const auto &op = plan.op;
    AVK_TRY(with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Problem<T> p{
            .input = op.input,
            .grad = op.grad_output,
            .anchor = plan.anchor,
            .parameters = Parameters<float>(op),
            .sums = static_cast<Sums<double> *>(wants_sums(op) ? call->workspace : nullptr),
            .per_row = FastDivmod(packs_per_line(plan.anchor)),
            .parts = FastDivmod(plan.parts),
            .length = op.input.shape[2],
            .per_channel = unsigned(plan.per_channel),
            .warps = unsigned(plan.warps),
            .stores = avk_present(&op.grad_input)};
        return launch(call, snake_backward_packs<T>,
                      {.grid = unsigned(avk_ceil_div(plan.warps, THREADS / WARP)),
                       .block = THREADS,
                       .awaits_previous = true},
                      p);
    }));
    return finish_sums(call, plan.parts);
}

} // namespace packs_backward

const avk_kernel packs_backward_kernel{
    .name = "packs",
    .layout = AVK_ANY_STRIDES,
    .accepts = packs_backward::accepts,
    .workspace = packs_backward::workspace,
    .run = packs_backward::run,
};

} // namespace avk::snake
