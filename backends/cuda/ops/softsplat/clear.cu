// Zeros, from a kernel: unlike a memset, it can be set up while the one before it drains.
#include "backends/cuda/ops/softsplat/problem.cuh"

namespace avk::softsplat {

constexpr int CLEAR_THREADS = 256;

__global__ void __launch_bounds__(CLEAR_THREADS) clear_words(uint4 *words, long long count) {
    await_previous();
    AVK_FOR_EACH_ITEM(item, count) words[item] = {};
}

avk_status clear(const avk_call *call, void *start, size_t bytes) {
    const int64_t words = int64_t(bytes / sizeof(uint4));
    return launch(call, clear_words, resident(call, words, CLEAR_THREADS),
                  static_cast<uint4 *>(start), words);
}

} // namespace avk::softsplat
