// Gradients that are summed with atomics.
//
// Float atomics give other bits on every run. For repeatable ones a kernel runs twice: the first
// pass finds each sum's largest term, and the second adds the terms as integers scaled to it.
#pragma once

#include "backends/cuda/device/images.cuh"

namespace avk {

enum class ScatterPass { ADD, FIND_LARGEST, ADD_FIXED };

template <typename Real>
struct FixedSum {
    static constexpr int WORDS = sizeof(Real) == sizeof(double) ? 2 : 1;
    unsigned long long largest, words[WORDS]; // the first holds a double's bits

    __device__ double size() const { return __longlong_as_double(largest); }
    // The power of two that 1 in a word stands for.
    __device__ int unit(int word, int digits) const {
        return ilogb(size()) + 1 - (word + 1) * digits;
    }
};

// One gradient's sums, as a kernel adds to them. It is false if the gradient is not wanted.
struct ScatterSums : View<void> {
    ScatterPass pass;
    int digits; // of a term in each word, which leaves room in 63 for every term

    template <typename Real>
    __device__ void add(Real term, int64_t n, int64_t c, int y, int x) const {
        if (term != 0) add_at(term, offset(n, c, y, x));
    }

    template <typename Real>
    __device__ void add_at(Real term, int64_t at) const {
        if (pass == ScatterPass::ADD) {
            atomicAdd(static_cast<Real *>(data) + at, term);
            return;
        }
        if (term == 0) return;
        FixedSum<Real> &sum = static_cast<FixedSum<Real> *>(data)[at];
        if (pass == ScatterPass::FIND_LARGEST) {
            atomicMax(&sum.largest, __double_as_longlong(term) & INT64_MAX);
            return;
        }
        for (int word = 0; word < sum.WORDS && isfinite(sum.size()); word++) {
            const Real whole = trunc(ldexp(term, -sum.unit(word, digits)));
            atomicAdd(&sum.words[word], int64_t(whole));
            term -= ldexp(whole, sum.unit(word, digits));
        }
    }
};

// Where a gradient is summed: in place if it can be, and otherwise in the workspace, in the same
// memory order. A launcher calls `clear`, makes its passes, and calls `finish`.
struct Scatter {
    avk_tensor gradient, sums;
    bool is_repeatable;
    int digits = 62;
    size_t bytes = 0; // of the workspace

    // No sum has more than `terms` terms.
    Scatter(const avk_tensor &gradient, bool is_repeatable, int64_t terms, void *workspace);
    ScatterSums in_pass(ScatterPass pass) const { return {sums, pass, digits}; }
    avk_status clear(const avk_call *call) const;
    avk_status finish(const avk_call *call) const;
};

// Calls launch(pass, is_last) for each pass that sums of this kind take.
template <typename Launcher>
avk_status for_scatter_passes(bool is_repeatable, const Launcher &launch) {
    if (!is_repeatable) return launch(ScatterPass::ADD, true);
    AVK_TRY(launch(ScatterPass::FIND_LARGEST, false));
    return launch(ScatterPass::ADD_FIXED, true);
}

} // namespace avk
