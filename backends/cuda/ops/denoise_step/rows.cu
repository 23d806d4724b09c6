// output = scale (latent - (1 - alpha) noise), and its gradients. Memory is the only cost.
//
// Block:  4 KB of each operand, from one batch item, whose rows count as one line.
// Thread: 16 bytes of it; where rows are not aligned, as many single elements, a block's width
//         apart.
// Shared: none.
#include "backends/cuda/ops/denoise_step/problem.cuh"

namespace avk::denoise_step {

namespace rows {

constexpr int THREADS = 256;

// Does PACKS packs of N elements, a block's width apart, from element `first` of item n on.
template <bool BACKWARD, int N, int PACKS, typename T, typename Index>
__device__ void step_packs(const Problem<View<T>, float> &p, unsigned n, Index first) {
    constexpr Index APART = THREADS * N;
    const Index columns = p.columns, count = Index(p.rows) * columns;
    Index row[PACKS] = {0}, column[PACKS] = {first};
    if (p.rows > 1) row[0] = first / columns, column[0] = first % columns;
#pragma unroll
    for (int k = 1; k < PACKS; k++) {
        row[k] = row[k - 1] + APART / columns, column[k] = column[k - 1] + APART % columns;
        if (column[k] >= columns) row[k]++, column[k] -= columns;
    }
    const auto exists = [&](int k) { return first + k * APART < count; };
    const auto at = [&](const View<T> &view, int k) {
        return view.at(n) + (row[k] * Index(view.stride[1]) + column[k] * Index(view.stride[2]));
    };

    Pack<T, N> in[PACKS] = {}, noise[PACKS] = {};
#pragma unroll
    for (int k = 0; k < PACKS; k++) {
        if (exists(k)) in[k] = load_pack<N>(at(p.in, k));
        if (exists(k) && !BACKWARD) noise[k] = load_pack<N>(at(p.noise, k));
    }
    const Step<float> step = p.step(n);
#pragma unroll
    for (int k = 0; k < PACKS; k++) {
        float values[N], noise_values[N];
#pragma unroll
        for (int i = 0; i < N; i++) {
            const float value = in[k].at[i];
            values[i] =
                step.scale * (BACKWARD ? value : fmaf(step.noise_weight, noise[k].at[i], value));
            noise_values[i] = step.noise_weight * values[i];
        }
        if (exists(k) && p.out) store_global<N>(at(p.out, k), values);
        if (exists(k) && BACKWARD && p.noise_out) store_global<N>(at(p.noise_out, k), noise_values);
    }
}

template <typename T, bool BACKWARD, bool ALIGNED>
__global__ void __launch_bounds__(THREADS)
    denoise_rows(Problem<View<T>, float> p, unsigned item_blocks) {
    constexpr int EACH = PER_16_BYTES<T>;
    unsigned n = blockIdx.x;
    const int64_t start = int64_t(divmod(n, item_blocks)) * THREADS * EACH;
    const int64_t own = start + int(threadIdx.x * EACH);
    await_previous();
    if (!ALIGNED)
        step_packs<BACKWARD, 1, EACH>(p, n, unsigned(start) + threadIdx.x);
    else if (own + EACH <= p.rows * p.columns)
        step_packs<BACKWARD, EACH, 1>(p, n, own);
    else
#pragma unroll 1
        for (int64_t at = own; at < p.rows * p.columns; at++) step_packs<BACKWARD, 1, 1>(p, n, at);
}

int64_t item_blocks(const avk_tensor *in) {
    return avk_ceil_div(avk_dense_bytes(in) / in->shape[0], THREADS * 16);
}

bool is_aligned(const Operands &o) {
    bool aligned =
        o.in->shape[1] == 1 || avk_dense_bytes(o.in) / o.in->shape[0] / o.in->shape[1] % 16 == 0;
    for (const avk_tensor *tensor : {o.in, o.noise, o.out, o.noise_out})
        if (avk_present(tensor))
            aligned = aligned && tensor->strides[2] == 1 && avk_rows_aligned(tensor, 16);
    return aligned;
}

// Single elements cost mostly their addresses, which therefore take 32 bits within an item.
bool has_small_items(const Operands &o) {
    bool small = o.in->shape[1] * o.in->shape[2] <= INT32_MAX;
    for (const avk_tensor *t : {o.in, o.noise, o.out, o.noise_out})
        small = small && t->shape[1] * t->strides[1] + t->shape[2] * t->strides[2] <= INT32_MAX;
    return small;
}

template <bool BACKWARD>
bool accepts(const avk_call *call) {
    const Operands o = operands_of<BACKWARD>(call);
    const int64_t items = o.in->shape[0];
    const bool fills_blocks = items == 1 || o.in->shape[1] * o.in->shape[2] >= THREADS / 2;
    return call->dtype != AVK_FLOAT64 && fills_blocks && items * item_blocks(o.in) <= MAX_GRID_X &&
           (is_aligned(o) || has_small_items(o));
}

template <bool BACKWARD>
avk_status run(const avk_call *call) {
    const Operands o = operands_of<BACKWARD>(call);
    const auto blocks = unsigned(item_blocks(o.in));
    const Launch how{
        .grid = unsigned(o.in->shape[0]) * blocks, .block = THREADS, .awaits_previous = true};
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        return launch(call,
                      is_aligned(o) ? denoise_rows<T, BACKWARD, /*ALIGNED=*/true>
                                    : denoise_rows<T, BACKWARD, /*ALIGNED=*/false>,
                      how, Problem<View<T>, float>(o), blocks);
    });
}

} // namespace rows

const avk_kernel rows_kernel{
    .name = "rows",
    .layout = AVK_ANY_STRIDES,
    .accepts = rows::accepts</*BACKWARD=*/false>,
    .run = rows::run</*BACKWARD=*/false>,
};
const avk_kernel rows_backward_kernel{
    .name = "rows",
    .layout = AVK_ANY_STRIDES,
    .accepts = rows::accepts</*BACKWARD=*/true>,
    .run = rows::run</*BACKWARD=*/true>,
};

} // namespace avk::denoise_step
