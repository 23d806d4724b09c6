// What the kernels of softsplat share.
//
// A splat is a scatter, and adding every value with atomics costs four of them a channel. So it is
// turned round: one pass files each source pixel under the cell that it lands in, a cell being the
// square between four output pixels, and the sums are then gathered cell by cell. The index is paid
// for once, whatever the number of channels.
//
// Each cell has a linked list of its sources. A cell with more than LONGEST_LIST is a crowd, too
// slow for one thread to walk; its sources add themselves into a record of the crowd's sums
// instead.
#pragma once

#include <initializer_list>

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/planes.cuh"
#include "core/ops/softsplat.h"

namespace avk::softsplat {

constexpr int CORNERS = 4; // corner k is k / 2 down and k % 2 to the right
constexpr int LONGEST_LIST = 32;

// The tuned kernels compute in float, and the general ones in double with wider counts to match.
template <typename Real>
using Word = std::conditional_t<sizeof(Real) == sizeof(float), unsigned, unsigned long long>;

template <typename Real>
using Corners = Pack<Real, CORNERS>;

// The data, for the tuned kernels and for the general ones. pixel(n, first, y, x) reads and writes
// one pixel's channels, counted from `first`.
template <typename T>
struct Image : Planes<T> {
    using Real = float;
    using Planes<T>::Planes;

    struct Pixel {
        T *at;
        unsigned plane_bytes;

        __device__ float operator[](int c) const { return *advance(at, c, plane_bytes); }
        __device__ void store(int c, float value) const { *advance(at, c, plane_bytes) = T(value); }
    };
    __device__ Pixel pixel(unsigned n, unsigned first, int y, int x) const {
        return {this->at(n, first, y, x), this->plane_bytes};
    }
};

struct AnyImage : AnyView<double> {
    using Real = double;
    using AnyView::AnyView;

    struct Pixel {
        const AnyView &view;
        int64_t n, first, y, x;

        __device__ double operator[](int c) const { return view(n, first + c, y, x); }
        __device__ void store(int c, double value) const { view.store(value, n, first + c, y, x); }
    };
    __device__ Pixel pixel(int64_t n, int64_t first, int y, int x) const {
        return {*this, n, first, y, x};
    }
};

// Calls `body` with `tensor` as the kind of image that computes in Real.
template <typename Real, typename Body>
avk_status with_image(const avk_tensor &tensor, const Body &body) {
    if constexpr (std::is_same_v<Real, double>)
        return body(AnyImage(tensor));
    else
        return with_storage_type(tensor.dtype,
                                 [&](auto type) { return body(Image<decltype(type)>(tensor)); });
}

// The shares of the pixels before and after a source, along one axis. Each comes from the flow
// itself: 1 minus the other would lose a small share.
template <typename Real>
struct Shares {
    Real of[2];

    __device__ explicit Shares(Real flow) : of{floor(flow) + 1 - flow, flow - floor(flow)} {
        if (of[1] == 0) of[0] = 1; // past 2^24, floor + 1 rounds
    }
};

// Cell (y, x) has output pixel (y, x) as its last corner, so there are (H + 1)(W + 1).
struct Place {
    int y, x;
    bool lands;
};

template <typename Real>
struct Source {
    Real flow_x, flow_y, weight;

    __device__ Corners<Real> weighted_shares() const {
        const Shares<Real> wide(flow_x), tall(flow_y);
        Corners<Real> shares;
#pragma unroll
        for (int k = 0; k < CORNERS; k++) shares.at[k] = weight * tall.of[k / 2] * wide.of[k % 2];
        return shares;
    }
};

// The operands and settings that decide where and how heavily pixels land.
template <typename Real>
struct Motion {
    AnyView<Real> flow, metric;
    Word<Real> batch;
    int height, width, mode, eps;

    template <typename Desc>
    explicit Motion(const Desc &op)
        : flow(op.flow), metric(op.metric), batch(op.flow.shape[0]), height(int(op.flow.shape[2])),
          width(int(op.flow.shape[3])), mode(int(op.mode)), eps(int(op.eps)) {}

    __host__ __device__ Word<Real> pixels() const { return Word<Real>(height) * width; }
    __device__ Word<Real> pixel_at(Word<Real> n, int y, int x) const {
        return (n * height + y) * width + x;
    }

    __device__ Source<Real> source(Word<Real> n, int y, int x) const {
        const Real flow_x = flow(n, 0, y, x), flow_y = flow(n, 1, y, x);
        const Real weight = metric ? metric(n, 0, y, x) : 1;
        return {flow_x, flow_y, mode == AVK_SPLAT_SOFT ? exp(weight) : weight};
    }

    __device__ Place place(const Source<Real> &source, int y, int x) const {
        if (!(fabs(source.flow_x) <= AVK_MAX_SIDE && fabs(source.flow_y) <= AVK_MAX_SIDE))
            return {};
        const unsigned row = y + 1u + int(floor(source.flow_y));
        const unsigned column = x + 1u + int(floor(source.flow_x));
        return {int(row), int(column), row <= unsigned(height) && column <= unsigned(width)};
    }
};

// What a pixel's sums are divided by, and whether that follows the total weight.
template <typename Real>
struct FastDivmod {
    Real value;
    bool moves;

    __device__ FastDivmod(const Motion<Real> &motion, Real total) : value(total), moves(true) {
        const Real least = Real(AVK_SPLAT_EPSILON);
        if (motion.mode == AVK_SPLAT_SUM || (motion.eps == AVK_SPLAT_EPS_ZERO && total == 0))
            value = 1, moves = false;
        else if (motion.eps == AVK_SPLAT_EPS_CLIP && total < least)
            value = least, moves = false;
        else if (motion.eps == AVK_SPLAT_EPS_ADD)
            value += least;
    }

    // Multiplies by the reciprocal, scaling a tiny divisor up first lest that overflow.
    __device__ Real divide(Real sum) const {
        const Real boost = fabs(value) < Real(0x1p-64) ? Real(0x1p64) : 1;
        return sum * boost * (1 / (value * boost));
    }
};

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

// The bits that hold any number below `count`.
inline int bits_for(int64_t count) {
    int bits = 0;
    while (int64_t(1) << bits < count) bits++;
    return bits;
}

// The lists and the crowds. Lists name a source by its row and column, packed into one word.
template <typename Real>
struct Index : Motion<Real> {
    static constexpr int FIXED_WORDS = std::is_same_v<Real, double> ? 2 : 1;

    Word<Real> channels; // a crowd has sums for these and then for the weight
    int column_bits;
    bool ordered;
    Word<Real> *crowd_count; // cleared together with the cells, which follow it
    Cell<Real> *cells;
    Word<Real> *crowd_of; // for each cell that is a crowd
    Node<Real> *nodes;
    Corners<Real> *sums;
    Word<Real> *largest;       // if ordered: the bits of each sum's largest term
    unsigned long long *fixed; // if ordered: each sum in fixed point

    template <typename Desc>
    Index(const Desc &op, int64_t channels, Arena &arena)
        : Motion<Real>(op), channels(channels), column_bits(bits_for(this->width)),
          ordered(op.deterministic) {
        const int64_t crowds = this->batch * (this->pixels() / (LONGEST_LIST + 1));
        const int64_t exact_sums = ordered ? crowds * (channels + 1) * CORNERS : 0;
        crowd_count = arena.take<Word<Real>>(1);
        cells = arena.take<Cell<Real>>(cell_count());
        crowd_of = arena.take<Word<Real>>(cell_count());
        nodes = arena.take<Node<Real>>(this->batch * this->pixels());
        sums = arena.take<Corners<Real>>(crowds * (channels + 1));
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
    __device__ int64_t record(Word<Real> crowd) const { return int64_t(crowd) * (channels + 1); }
    __device__ int64_t sum_count() const { return record(*crowd_count) * CORNERS; }
};

// Whether the tuned kernels' 32-bit words can name, count and address everything in these tensors,
// the first of which is present.
inline bool fits_words(const avk_call *call, std::initializer_list<const avk_tensor *> images) {
    for (const avk_tensor *image : images)
        if (!fits_planes(*image)) return false;
    const int64_t *shape = (*images.begin())->shape;
    return call->dtype != AVK_FLOAT64 && bits_for(shape[2]) + bits_for(shape[3]) < 32 &&
           shape[0] * (shape[2] + 1) * (shape[3] + 1) <= INT32_MAX;
}

// Blocks that take turns at `count` items of work, which may be none once they look.
inline Launch resident(const avk_call *call, int64_t count, int threads) {
    const int64_t blocks = device_of(call).multiprocessors * (1024 / threads);
    return {unsigned(avk_min(avk_ceil_div(count, threads), blocks)), unsigned(threads), 0, true};
}

// Queues zeros for `bytes`, which like the address is a multiple of 16.
avk_status clear(const avk_call *call, void *start, size_t bytes);

// Queue the two steps that fill in the index.
template <typename Real>
avk_status build_lists(const avk_call *call, const Index<Real> &index);
template <typename Real>
avk_status sum_crowds(const avk_call *call, const Index<Real> &index, const avk_tensor &input);

extern const avk_kernel windows;

} // namespace avk::softsplat
