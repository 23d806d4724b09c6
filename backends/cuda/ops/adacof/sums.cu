// Where both backward kernels sum the input's gradient.
#include "backends/cuda/ops/adacof/problem.cuh"

namespace avk::adacof {

bool sums_apart(const avk_tensor &grad_input) {
    return grad_input.dtype == AVK_FLOAT16 || grad_input.dtype == AVK_BFLOAT16;
}

__global__ void adacof_round_sums(const float *sums, AnyView<float> grad_input, long long channels,
                                  long long rows, long long columns, long long count) {
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t n = item;
        const int64_t x = divmod(n, columns), y = divmod(n, rows), c = divmod(n, channels);
        grad_input.store(sums[item], n, c, y, x);
    }
}

avk_tensor sums_of(const avk_call *call) {
    avk_tensor sums = desc_of<avk_adacof_backward_desc>(call).grad_input;
    if (sums_apart(sums)) {
        sums.dtype = AVK_FLOAT32;
        sums.data = call->workspace;
        avk_make_dense(&sums);
    }
    return sums;
}

size_t sums_workspace(const avk_call *call) {
    const avk_tensor &grad_input = desc_of<avk_adacof_backward_desc>(call).grad_input;
    return sums_apart(grad_input) ? size_t(avk_element_count(&grad_input)) * sizeof(float) : 0;
}

avk_status clear_sums(const avk_call *call) {
    const avk_tensor sums = sums_of(call);
    return avk_present(&sums) ? avk_cuda_copy(call, &sums, nullptr) : AVK_OK;
}

avk_status round_sums(const avk_call *call) {
    const avk_tensor &grad_input = desc_of<avk_adacof_backward_desc>(call).grad_input;
    if (!sums_apart(grad_input)) return AVK_OK;
    const int64_t count = avk_element_count(&grad_input), *shape = grad_input.shape;
    return launch(call, adacof_round_sums, for_items(count), static_cast<float *>(call->workspace),
                  grad_input, shape[1], shape[2], shape[3], count);
}

} // namespace avk::adacof
