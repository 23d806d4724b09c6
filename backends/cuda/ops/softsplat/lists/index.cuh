// The index that turns a splat into a gather.
//
// A splat is a scatter, and adding every value with atomics costs four of them a channel. So one
// pass files each source pixel under the cell that it lands in, a cell being the square between
// four output pixels, and the sums are then gathered cell by cell. The index is paid for once,
// whatever the number of channels.
//
// Each cell has a linked list of its sources. A cell with more than LONGEST_LIST overflows: it is
// too slow for one thread to walk, so its sources add themselves into a record of its sums instead.
#pragma once

#include "backends/cuda/ops/softsplat/problem.cuh"

namespace avk::softsplat::lists {

constexpr int LONGEST_LIST = 32;

template <typename Real>
struct alignas(16) Node {
    Source<Real> source;
    Word<Real> next;
};

template <typename Real>
struct alignas(2 * sizeof(Real)) Cell {
    Word<Real> count, first;
};

// Hands out consecutive arrays of a workspace. With a null start it only measures.
struct Arena {
    void *start;
    size_t used = 0;

    template <typename T>
    T *take(int64_t count) {
        const size_t at = used;
        used += size_t(avk_round_up(count * int64_t(sizeof(T)), AVK_ALIGNMENT));
        // NOLINTNEXTLINE(performance-no-int-to-ptr): in a query `start` is null
        return reinterpret_cast<T *>(reinterpret_cast<uintptr_t>(start) + at);
    }
};

// The lists and the overflow records. Lists name a source by its row and column, packed into one
// word.
template <typename Real>
struct Index : Motion<Real> {
    using Id = Word<Real>;
    static constexpr int FIXED_WORDS = std::is_same_v<Real, double> ? 2 : 1;

    Word<Real> channels; // a record has sums for these and then for the weight
    int column_bits;
    bool ordered;
    Word<Real> *record_count; // cleared together with the cells, which follow it
    Cell<Real> *cells;
    Word<Real> *record_of; // for each cell that overflows
    Node<Real> *nodes;
    Corners<Real> *sums;
    Word<Real> *largest;       // if ordered: the bits of each sum's largest term
    unsigned long long *fixed; // if ordered: each sum in fixed point

    template <typename Desc>
    Index(const Desc &op, int64_t channels, Arena &arena)
        : Motion<Real>(op), channels(channels), column_bits(bits_for(this->width)),
          ordered(op.deterministic) {
        const int64_t records = this->batch * (this->pixels() / (LONGEST_LIST + 1));
        const int64_t exact_sums = ordered ? records * (channels + 1) * CORNERS : 0;
        record_count = arena.take<Word<Real>>(1);
        cells = arena.take<Cell<Real>>(cell_count());
        record_of = arena.take<Word<Real>>(cell_count());
        nodes = arena.take<Node<Real>>(this->batch * this->pixels());
        sums = arena.take<Corners<Real>>(records * (channels + 1));
        largest = arena.take<Word<Real>>(exact_sums);
        fixed = arena.take<unsigned long long>(exact_sums * FIXED_WORDS);
    }

    __host__ __device__ Word<Real> cell_count() const { return cell_at(this->batch, 0, 0); }
    __host__ __device__ Word<Real> cell_at(Word<Real> n, int y, int x) const {
        return (n * (this->height + 1) + y) * (this->width + 1) + x;
    }
    __device__ Word<Real> name(int y, int x) const { return Word<Real>(y) << column_bits | x; }
    __device__ int row_of(Word<Real> name) const { return int(name >> column_bits); }
    __device__ int column_of(Word<Real> name) const { return name & ((1u << column_bits) - 1); }
    __device__ Node<Real> &node(Word<Real> n, Word<Real> name) const {
        return nodes[this->pixel_at(n, row_of(name), column_of(name))];
    }
    __device__ int64_t record(Word<Real> slot) const { return int64_t(slot) * (channels + 1); }
    __device__ int64_t sum_count() const { return record(*record_count) * CORNERS; }
};

// Queue the two steps that fill in the index.
template <typename Real>
avk_status build_lists(const avk_call *call, const Index<Real> &index);
template <typename Real>
avk_status sum_overflow(const avk_call *call, const Index<Real> &index, const avk_tensor &input);

} // namespace avk::softsplat::lists
