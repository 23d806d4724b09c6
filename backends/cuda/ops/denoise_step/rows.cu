// output = scale (latent - (1 - alpha) noise), with scale = 1 / std::sqrt(alpha + 1e-8), and its
// gradients scale grad and -scale (1 - alpha) grad.
//
// Memory is the only cost. The tuned kernel takes a batch item's rows as one line, and gives each
// thread 16 bytes of it from each operand; where rows are not aligned, as many single elements, a
// block's width apart.
#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/view.cuh"
#include "core/ops/denoise_step.h"

namespace avk {
namespace {

constexpr int THREADS = 256;

// Forward and backward are one map from two inputs or one to one output or two.
struct Operands {
    const avk_tensor *in, *noise, *out, *noise_out, *batch_alpha;
    double alpha;
};

const avk_tensor absent{};

template <bool BACKWARD>
Operands operands_of(const avk_call *call) {
    if (BACKWARD) {
        const auto &op = desc_of<avk_denoise_step_backward_desc>(call);
        return {&op.grad_output, &absent,         &op.grad_latent,
                &op.grad_noise,  &op.batch_alpha, op.alpha};
    }
    const auto &op = desc_of<avk_denoise_step_desc>(call);
    return {&op.latent, &op.noise, &op.output, &absent, &op.batch_alpha, op.alpha};
}

template <typename Real>
struct Step {
    Real scale, noise_weight;

    template <typename Alpha>
    __host__ __device__ static Step of(Alpha alpha) {
        return {Real(1 / std::sqrt(alpha + Alpha(AVK_DENOISE_EPSILON))), Real(alpha - 1)};
    }
};

template <typename Tensor, typename Real>
struct Problem {
    Tensor in, noise, out, noise_out;
    AnyView<Real> batch_alpha;
    Step<Real> fixed;
    int64_t rows, columns;

    explicit Problem(const Operands &o)
        : in(*o.in), noise(*o.noise), out(*o.out), noise_out(*o.noise_out),
          batch_alpha(*o.batch_alpha), fixed(Step<Real>::of(o.alpha)), rows(o.in->shape[1]),
          columns(o.in->shape[2]) {}

    __device__ Step<Real> step(int64_t n) const {
        return batch_alpha ? Step<Real>::of(batch_alpha(n)) : fixed;
    }
};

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
bool rows_accept(const avk_call *call) {
    const Operands o = operands_of<BACKWARD>(call);
    const int64_t items = o.in->shape[0];
    const bool fills_blocks = items == 1 || o.in->shape[1] * o.in->shape[2] >= THREADS / 2;
    return call->dtype != AVK_FLOAT64 && fills_blocks && items * item_blocks(o.in) <= MAX_GRID_X &&
           (is_aligned(o) || has_small_items(o));
}

template <bool BACKWARD>
avk_status run_rows(const avk_call *call) {
    const Operands o = operands_of<BACKWARD>(call);
    const auto blocks = unsigned(item_blocks(o.in));
    const Launch how{unsigned(o.in->shape[0]) * blocks, THREADS, 0, true};
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        return launch(call,
                      is_aligned(o) ? denoise_rows<T, BACKWARD, true>
                                    : denoise_rows<T, BACKWARD, false>,
                      how, Problem<View<T>, float>(o), blocks);
    });
}

template <typename Real>
__global__ void __launch_bounds__(THREADS)
    denoise_general(Problem<AnyView<Real>, Real> p, int64_t count) {
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t n = item;
        const int64_t x = divmod(n, p.columns), y = divmod(n, p.rows);
        const Step<Real> step = p.step(n);
        const Real in = p.in(n, y, x);
        const Real value =
            step.scale * (p.noise ? fma(step.noise_weight, p.noise(n, y, x), in) : in);
        p.out.store(value, n, y, x);
        p.noise_out.store(value * step.noise_weight, n, y, x);
    }
}

template <bool BACKWARD>
avk_status run_general(const avk_call *call) {
    const Operands o = operands_of<BACKWARD>(call);
    const int64_t count = avk_element_count(o.in);
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        return launch(call, denoise_general<Real>, for_items(count, THREADS),
                      Problem<AnyView<Real>, Real>(o), count);
    });
}

template <bool BACKWARD>
constexpr avk_kernel rows{"rows", AVK_ANY_STRIDES, rows_accept<BACKWARD>, nullptr,
                          run_rows<BACKWARD>};
template <bool BACKWARD>
constexpr avk_kernel general{"general", AVK_ANY_STRIDES, nullptr, nullptr, run_general<BACKWARD>};

} // namespace
} // namespace avk

const avk_kernel *const avk_cuda_denoise_step[] = {&avk::rows<false>, &avk::general<false>,
                                                   nullptr};
const avk_kernel *const avk_cuda_denoise_step_backward[] = {&avk::rows<true>, &avk::general<true>,
                                                            nullptr};
