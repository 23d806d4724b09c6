// Setting up a scattered gradient's sums, and rounding them into it.
//
// Thread: one element, in the sums' order.
#include "backends/cuda/device/scatter.cuh"

namespace avk {
namespace scattering {

template <typename Real>
__global__ void round_sums(const void *sums, bool is_fixed, int digits, AnyView<Real> gradient,
                           long long second, int third, int fourth, long long count) {
    await_previous();
    AVK_FOR_EACH_ITEM(item, count) {
        Real value = 0;
        if (is_fixed) {
            const FixedSum<Real> sum = static_cast<const FixedSum<Real> *>(sums)[item];
            for (int word = sum.WORDS - 1; word >= 0 && sum.largest; word--)
                value += isfinite(sum.size())
                             ? ldexp(Real(int64_t(sum.words[word])), sum.unit(word, digits))
                             : Real(NAN);
        } else {
            value = static_cast<const Real *>(sums)[item];
        }
        const ElementCoord at(item, second, third, fourth);
        gradient.store(value, at.n, at.c, at.y, at.x);
    }
}

// The dimensions in the order in which the sums hold them.
avk_tensor in_order(avk_tensor t, const avk_tensor &gradient) {
    if (is_channels_last(gradient) && gradient.shape[1] <= INT32_MAX) avk_move_dim(&t, 1, 3);
    return t;
}

} // namespace scattering

Scatter::Scatter(const avk_tensor &gradient, bool is_repeatable, int64_t terms, void *workspace)
    : gradient(gradient), sums(gradient), is_repeatable(is_repeatable) {
    while (int64_t(1) << (62 - digits) < terms) digits--;
    const bool is_wide = gradient.dtype == AVK_FLOAT64;
    if (!avk_present(&gradient) || (!is_repeatable && (is_wide || gradient.dtype == AVK_FLOAT32)))
        return;
    sums = scattering::in_order(gradient, gradient);
    avk_make_dense(&sums);
    if (is_channels_last(gradient) && gradient.shape[1] <= INT32_MAX) avk_move_dim(&sums, 3, 1);
    sums.data = workspace;
    sums.dtype = AVK_FLOAT32;
    const size_t each = !is_repeatable ? sizeof(float)
                        : is_wide      ? sizeof(FixedSum<double>)
                                       : sizeof(FixedSum<float>);
    bytes = size_t(avk_round_up(avk_element_count(&gradient) * int64_t(each), AVK_ALIGNMENT));
}

avk_status Scatter::clear(const avk_call *call) const {
    if (bytes) return avk_cuda_copy_bytes(call, sums.data, nullptr, bytes);
    return avk_present(&sums) ? avk_cuda_copy(call, &sums, nullptr) : AVK_OK;
}

avk_status Scatter::finish(const avk_call *call) const {
    if (!bytes) return AVK_OK;
    const avk_tensor to = scattering::in_order(gradient, gradient);
    const int64_t count = avk_element_count(&to);
    Launch how = for_items(count);
    how.awaits_previous = true;
    return with_real_type(gradient.dtype, [&](auto real) {
        return launch(call, scattering::round_sums<decltype(real)>, how, sums.data, is_repeatable,
                      digits, to, to.shape[1], int(to.shape[2]), int(to.shape[3]), count);
    });
}

} // namespace avk
