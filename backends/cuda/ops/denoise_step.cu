// output = scale (latent - (1 - alpha) noise), with scale = 1 / std::sqrt(alpha + 1e-8), and its
// gradients scale grad and -scale (1 - alpha) grad.
//
// Memory is the only cost. The tuned kernel gives each thread 16 bytes of a row from each operand;
// where rows are not aligned it takes as many single elements, a block's width apart.
#include "backends/cuda/tensor.cuh"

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

// Does PACKS packs of N elements, a block's width apart, from `column` on.
template <bool BACKWARD, int N, int PACKS, typename T>
__device__ void step_packs(const Problem<View<T>, float> &p, unsigned n, unsigned row,
                           int64_t column) {
    const auto exists = [&](int k) { return column + k * THREADS * N < p.columns; };
    const auto at = [&](const View<T> &view, int k) {
        return view.at(n, row) + column + k * THREADS * N;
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

template <typename T, bool BACKWARD>
__global__ void __launch_bounds__(THREADS)
    denoise_rows(Problem<View<T>, float> p, unsigned row_blocks, bool aligned) {
    constexpr int EACH = PER_16_BYTES<T>;
    unsigned rest = blockIdx.x;
    const int64_t start = int64_t(peel(rest, row_blocks)) * THREADS * EACH;
    const unsigned row = peel(rest, unsigned(p.rows)), n = rest;
    await_previous();
    if (aligned && (p.columns % EACH == 0 || start + THREADS * EACH <= p.columns))
        step_packs<BACKWARD, EACH, 1>(p, n, row, start + threadIdx.x * EACH);
    else
        step_packs<BACKWARD, 1, EACH>(p, n, row, start + threadIdx.x);
}

int64_t row_blocks(const avk_tensor *in) {
    return avk_ceil_div(in->shape[2] * int64_t(avk_dtype_size(avk_dtype(in->dtype))), THREADS * 16);
}

template <bool BACKWARD>
bool rows_accept(const avk_call *call) {
    const Operands o = operands_of<BACKWARD>(call);
    for (const avk_tensor *tensor : {o.in, o.noise, o.out, o.noise_out})
        if (avk_present(tensor) && tensor->strides[2] != 1) return false;
    const int64_t rows = o.in->shape[0] * o.in->shape[1];
    const bool fills_blocks = rows == 1 || o.in->shape[2] >= THREADS / 2;
    return call->dtype != AVK_FLOAT64 && fills_blocks && rows * row_blocks(o.in) <= MAX_GRID_X;
}

template <bool BACKWARD>
avk_status run_rows(const avk_call *call) {
    const Operands o = operands_of<BACKWARD>(call);
    bool aligned = true;
    for (const avk_tensor *tensor : {o.in, o.noise, o.out, o.noise_out})
        aligned = aligned && avk_rows_aligned(tensor, 16);
    const auto blocks = unsigned(row_blocks(o.in));
    const Launch how{unsigned(o.in->shape[0] * o.in->shape[1]) * blocks, THREADS, 0, true};
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        return launch(call, denoise_rows<T, BACKWARD>, how, Problem<View<T>, float>(o), blocks,
                      aligned);
    });
}

template <typename Real>
__global__ void __launch_bounds__(THREADS)
    denoise_general(Problem<AnyView<Real>, Real> p, int64_t count) {
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t n = item;
        const int64_t x = peel(n, p.columns), y = peel(n, p.rows);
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
