// output = scale (latent - (1 - alpha) noise), and its gradients, for any strides and type.
//
// Thread: one element. Threads share nothing.
#include "backends/cuda/ops/denoise_step/problem.cuh"

namespace avk::denoise_step {

namespace general {

constexpr int THREADS = 256;

template <typename Real>
__global__ void __launch_bounds__(THREADS)
    denoise_general(Problem<AnyView<Real>, Real> p, long long count) {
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
avk_status run(const avk_call *call) {
    const Operands o = operands_of<BACKWARD>(call);
    const int64_t count = avk_element_count(o.in);
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        return launch(call, denoise_general<Real>, for_items(count, THREADS),
                      Problem<AnyView<Real>, Real>(o), count);
    });
}

} // namespace general

const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run</*BACKWARD=*/false>,
};
const avk_kernel general_backward_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run</*BACKWARD=*/true>,
};

} // namespace avk::denoise_step
