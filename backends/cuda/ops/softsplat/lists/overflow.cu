// record[c, corner] = sum over the cell's sources s of share(s, corner) weight(s) input[c, s], for
// the cells whose lists overflow.
//
// Block:  eight warps. It looks up each source's record once for all of them, since most have none.
// Warp:   a span of 256 source pixels in 8 channels, 32 pixels in each iteration.
// Thread: first one of those pixels, which it loads; then one channel and corner, for which it adds
//         up the pixels of one record after another.
// Shared: the records' slots [span][pixel]; for each warp, values [channel][pixel] and shares
//         [pixel][corner].
//
// A lane adds to a record only when the record changes, so a million pixels on one spot make
// thousands of atomics, not millions. Those terms are the same on every run, but arrive in any
// order. For repeatable bits one pass finds each sum's largest term, and a second adds the terms as
// integers scaled to it.
#include "backends/cuda/ops/softsplat/lists/index.cuh"

namespace avk::softsplat::lists {
namespace overflow {

constexpr int THREADS = 256, WARPS = THREADS / WARP;
constexpr int GROUP = WARP / CORNERS, SPAN = THREADS;

template <typename Real>
constexpr Word<Real> NONE = ~Word<Real>(0);

enum class Pass { ADD, FIND_LARGEST, ADD_FIXED };

// A sum's fixed-point format. A term has `digits` bits in each word, which leaves room in 63 for
// one term from every pixel.
template <typename Real>
struct Format {
    int digits, exponent;

    __device__ Format(const Index<Real> &index, int64_t sum) : digits(__clzll(index.pixels()) - 2) {
        Real largest;
        memcpy(&largest, &index.largest[sum], sizeof largest);
        frexp(largest, &exponent);
    }
    // The power of two that 1 in a word stands for.
    __device__ int unit(int word) const { return exponent - (word + 1) * digits; }
};

template <typename Real>
__device__ void add_term(const Index<Real> &index, Pass pass, int64_t sum, Real term) {
    if (pass == Pass::ADD || !isfinite(term)) { // infinities and NaNs give one result in any order
        add_atomically(&index.sums[sum / CORNERS].at[sum % CORNERS], term);
    } else if (pass == Pass::FIND_LARGEST) {
        const Real size = fabs(term);
        Word<Real> bits;
        memcpy(&bits, &size, sizeof bits);
        atomicMax(&index.largest[sum], bits);
    } else {
        const Format<Real> format(index, sum);
        for (int word = 0; word < index.FIXED_WORDS; word++) {
            const Real whole = trunc(ldexp(term, -format.unit(word)));
            atomicAdd(&index.fixed[sum * index.FIXED_WORDS + word], int64_t(whole));
            term -= ldexp(whole, format.unit(word));
        }
    }
}

// The record that a source adds to, if it exists and its cell overflows.
template <typename Real>
__device__ Word<Real> slot_of(const Index<Real> &index, Word<Real> pixel) {
    Word<Real> n = pixel;
    const int x = divmod(n, index.width), y = divmod(n, index.height);
    if (n >= index.batch) return NONE<Real>;
    const Place to = index.place(index.nodes[pixel].source, y, x);
    const int64_t cell = index.cell_at(n, to.y, to.x);
    return to.lands && index.cells[cell].count > LONGEST_LIST ? index.record_of[cell] : NONE<Real>;
}

// A warp's task: the sources of one span, in the channels from `first` on.
template <typename Real>
__device__ void add_span(const Index<Real> &index, const AnyView<Real> &input, Pass pass,
                         int64_t span, int64_t first, const Word<Real> *slots) {
    using Id = Word<Real>;
    __shared__ Real all_values[WARPS][GROUP][WARP + 1];
    __shared__ Corners<Real> all_shares[WARPS][WARP];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    auto &values = all_values[warp];
    auto &shares = all_shares[warp];
    const bool has_sum = first + lane / CORNERS <= index.channels;
    Id current = NONE<Real>;
    Real term = 0;
    const auto switch_to = [&](Id slot) {
        if (current != NONE<Real> && has_sum)
            add_term(index, pass, (index.record(current) + first) * CORNERS + lane, term);
        current = slot;
        term = 0;
    };

    for (int step = 0; step < SPAN; step += WARP) {
        const Id slot = slots[step + lane];
        if (slot != NONE<Real>) {
            const Id pixel = Id(span) * SPAN + step + lane;
            Id n = pixel;
            const int x = divmod(n, index.width), y = divmod(n, index.height);
            const Source<Real> source = index.nodes[pixel].source;
            Real loaded[GROUP];
#pragma unroll
            for (int c = 0; c < GROUP; c++)
                loaded[c] = first + c < index.channels ? input(n, first + c, y, x) : 1;
            shares[lane] = source.weighted_shares();
#pragma unroll
            for (int c = 0; c < GROUP; c++) values[c][lane] = loaded[c];
        }
        __syncwarp();
        for (unsigned left = __ballot_sync(ALL_LANES, slot != NONE<Real>); left;) {
            const Id next = __shfl_sync(ALL_LANES, slot, __ffs(left) - 1);
            unsigned members = __ballot_sync(ALL_LANES, slot == next);
            left &= ~members;
            if (next != current) switch_to(next);
            for (; members; members &= members - 1) {
                const int from = __ffs(members) - 1;
                term = fma(shares[from].at[lane % CORNERS], values[lane / CORNERS][from], term);
            }
        }
        __syncwarp();
    }
    switch_to(NONE<Real>);
}

// The tasks run over groups of channels, and then spans.
template <typename Real>
__global__ void __launch_bounds__(THREADS)
    add_overflow(Index<Real> index, AnyView<Real> input, Pass pass, long long tasks) {
    __shared__ Word<Real> slots[WARPS][SPAN];
    const int64_t groups = index.channels / GROUP + 1;

    await_previous();
    if (*index.record_count == 0) return;
    for (int64_t start = int64_t(blockIdx.x) * WARPS; start < tasks; start += gridDim.x * WARPS) {
        const int64_t first_span = start / groups;
        bool overflows = false;
        for (int64_t span = first_span; span * groups < start + WARPS; span++) {
            const auto slot = slot_of(index, Word<Real>(span) * SPAN + threadIdx.x);
            slots[span - first_span][threadIdx.x] = slot;
            overflows |= slot != NONE<Real>;
        }
        if (!__syncthreads_or(overflows)) continue;
        int64_t span = start + threadIdx.x / WARP;
        const int64_t first = divmod(span, groups) * GROUP;
        add_span(index, input, pass, span, first, slots[span - first_span]);
        __syncthreads();
    }
}

template <typename Real>
__global__ void __launch_bounds__(THREADS) convert_fixed(Index<Real> index) {
    await_previous();
    const int64_t sums = index.sum_count();
    AVK_FOR_EACH_ITEM(sum, sums) {
        const Format<Real> format(index, sum);
        Real &value = index.sums[sum / CORNERS].at[sum % CORNERS];
        for (int word = index.FIXED_WORDS - 1; word >= 0; word--)
            value += ldexp(Real(int64_t(index.fixed[sum * index.FIXED_WORDS + word])),
                           format.unit(word));
    }
}

} // namespace overflow

template <typename Real>
avk_status sum_overflow(const avk_call *call, const Index<Real> &index, const avk_tensor &input) {
    using namespace overflow;
    const int64_t tasks =
        avk_ceil_div(index.batch * index.pixels(), SPAN) * (index.channels / GROUP + 1);
    const Launch how = resident(call, tasks * WARP, THREADS);
    const auto add = [&](Pass pass) {
        return launch(call, add_overflow<Real>, how, index, AnyView<Real>(input), pass, tasks);
    };
    if (!index.ordered) return add(Pass::ADD);
    AVK_TRY(add(Pass::FIND_LARGEST));
    AVK_TRY(add(Pass::ADD_FIXED));
    return launch(call, convert_fixed<Real>, how, index);
}

template avk_status sum_overflow(const avk_call *, const Index<float> &, const avk_tensor &);
template avk_status sum_overflow(const avk_call *, const Index<double> &, const avk_tensor &);

} // namespace avk::softsplat::lists
