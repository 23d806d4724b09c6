// The Balancer's moments, and out = g + |g| line(x), where the channels are last or have only a few
// columns each. A row's channels and columns make a line of positions.
//
// Block:  a tile of positions, for some rows. Its threads lie across as many rows as they can
//         cover, so a narrow line keeps them all busy.
// Thread: N positions, with their sums or their nudges in registers, in a batch of rows that it
//         loads at once. N fills 16 bytes where lines are dense and aligned, and otherwise is 1,
//         which takes any strides.
// Shared: in the moments, each position's pivot, then the sums as [row of threads][position] and
//         again with fewer rows; in the last pass, each position's nudge.
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/ops/balancer/problem.cuh"

namespace avk::balancer {
namespace lines {

constexpr int THREADS = 256;
// The most positions in a tile. The moments' is narrow and so deep, which leaves few partial sums.
// The last pass takes the same where rows are aligned; otherwise a wide one wastes fewer sectors.
constexpr int NARROW_TILE = 64, WIDE_TILE = 256;

// The rows that a thread takes.
constexpr int moment_batch(int n) {
    return n > 1 ? 8 : 32;
}
constexpr int apply_batch(int n) {
    return n == 1 ? 16 : n == PER_16_BYTES<float> ? 2 : 8;
}

// A block keeps to one of the two dimensions of rows; this makes that the longer.
avk_tensor with_long_rows(avk_tensor t) {
    if (t.shape[0] > t.shape[1]) avk_move_dim(&t, 0, 1);
    return t;
}

struct Tiling {
    unsigned positions, rows, width;
    FastDivmod columns;
    FastDivmod across; // threads side by side in a tile
    unsigned down;     // rows that a block's threads cover at once
    FastDivmod tiles, row_blocks;
    int64_t tile_blocks;

    Tiling(const avk_tensor &t, int n, int tile, int batch)
        : positions(unsigned(t.shape[2] * Shape(t).columns)), rows(unsigned(t.shape[1])),
          width(even_width(positions, tile)), columns(Shape(t).columns), across(width / n),
          down(THREADS / across.value), tiles(avk_ceil_div(positions, width)),
          row_blocks(avk_ceil_div(rows, down * batch)), tile_blocks(t.shape[0] * row_blocks.value) {
    }

    // Tiles of about one width, which meet at whole sectors.
    static unsigned even_width(unsigned positions, unsigned tile) {
        constexpr int SECTOR_HALVES = 16;
        if (positions <= tile) return positions;
        const int64_t tiles = avk_ceil_div(positions, tile);
        return unsigned(avk_round_up(avk_ceil_div(positions, tiles), SECTOR_HALVES));
    }

    Launch grid() const {
        return {
            .grid = unsigned(tiles.value * tile_blocks), .block = THREADS, .awaits_previous = true};
    }
};

// A thread's part of its block's work.
template <int N, int BATCH>
struct ThreadCoord {
    const Tiling &tiling;
    unsigned tile_block; // the block's number among its tile's
    unsigned start;      // the tile's first position
    unsigned in_tile;    // the thread's, from there
    unsigned outer, row; // its first row
    int rows_left;       // from that one on; none if the thread is spare

    __device__ ThreadCoord(const Tiling &tiling, unsigned block)
        : tiling(tiling), tile_block(block) {
        unsigned in_block = threadIdx.x;
        start = tiling.tiles.divmod(tile_block) * tiling.width;
        in_tile = tiling.across.divmod(in_block) * N;
        outer = tile_block;
        row = tiling.row_blocks.divmod(outer) * BATCH * tiling.down + in_block;
        const bool exists = in_block < tiling.down && start + in_tile < tiling.positions;
        rows_left = exists ? int(tiling.rows - row) : 0;
    }

    // Threads fetch what belongs to the channels, one for each position of the tile.
    __device__ bool stages() const {
        return threadIdx.x < tiling.width && start + threadIdx.x < tiling.positions;
    }
    __device__ unsigned staged_channel() const {
        return tiling.columns.quotient(start + threadIdx.x);
    }

    __device__ bool has_row(int i) const { return i * int(tiling.down) < rows_left; }

    // The address of the thread's i-th row. Past the end it is the last row's, which spares loads
    // a test.
    template <typename T>
    __device__ T *address(const View<T> &view, int i) const {
        unsigned c = start + in_tile;
        const unsigned column = tiling.columns.divmod(c);
        return advance(view.at(outer, row, c, column), min(i * int(tiling.down), rows_left - 1),
                       unsigned(view.stride[1] * sizeof(T)));
    }

    template <typename T, Reuse REUSE>
    __device__ void load(const View<const T> &view, Words<T, N, REUSE> *batch) const {
        if (!has_row(0)) return;
#pragma unroll
        for (int i = 0; i < BATCH; i++) batch[i] = Words<T, N, REUSE>::load(address(view, i));
    }
};

template <typename X, int N>
__global__ void __launch_bounds__(THREADS)
    balancer_line_moments(View<const X> x, Tiling tiling, Pivots<float> pivots, float2 *partials,
                          SlabOrder order) {
    constexpr int BATCH = moment_batch(N);
    __shared__ Pack<float, N> tile_pivots[NARROW_TILE / N];
    __shared__ Pack<float2, N> by_thread[THREADS];
    __shared__ float2 by_strip[THREADS];
    const ThreadCoord<N, BATCH> coord(tiling, blockIdx.x);
    Words<X, N> loaded[BATCH];
    order.begin();
    coord.load(x, loaded);
    if (coord.stages())
        tile_pivots[threadIdx.x / N].at[threadIdx.x % N] = pivots.median<X>(coord.staged_channel());
    __syncthreads();

    const Pack<float, N> pivot = tile_pivots[coord.in_tile / N];
    Pack<float2, N> sums{};
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        if (!coord.has_row(i)) break;
#pragma unroll
        for (int e = 0; e < N; e++) {
            const float d = loaded[i][e] - pivot.at[e];
            sums.at[e].x += d, sums.at[e].y += d * d;
        }
    }
    by_thread[threadIdx.x] = sums;
    __syncthreads();

    // The sums lie as rows of the tile's width. All the threads add them up to a few rows, and then
    // one for each position adds those.
    const auto add_every = [](const float2 *terms, unsigned step, unsigned count) {
        float2 sum{};
        for (unsigned i = threadIdx.x; i < count; i += step)
            sum.x += terms[i].x, sum.y += terms[i].y;
        return sum;
    };
    const unsigned strip = tiling.down / N * tiling.width;
    by_strip[threadIdx.x] = add_every(by_thread[0].at, strip, tiling.down * tiling.width);
    __syncthreads();
    if (coord.stages())
        partials[(coord.start + threadIdx.x) * tiling.tile_blocks + coord.tile_block] =
            add_every(by_strip, tiling.width, strip);
    order.end();
}

template <typename X, typename G, int N>
__global__ void __launch_bounds__(THREADS)
    balancer_line_apply(View<const X> x, View<const G> g, View<G> out, Tiling tiling,
                        const Nudge<float> *nudges) {
    constexpr int BATCH = apply_batch(N);
    using Inputs = Words<X, N, Reuse::NONE>;
    using Grads = Words<G, N, Reuse::NONE>;
    __shared__ Pack<float, N> centres[WIDE_TILE / N], slopes[WIDE_TILE / N], shifts[WIDE_TILE / N];
    const ThreadCoord<N, BATCH> coord(tiling, gridDim.x - 1 - blockIdx.x);
    Inputs inputs[BATCH];
    Grads grads[BATCH];
    coord.load(g, grads);
    coord.load(x, inputs);
    await_previous();
    if (coord.stages()) {
        const Nudge<float> nudge = nudges[coord.staged_channel()];
        centres[threadIdx.x / N].at[threadIdx.x % N] = nudge.centre;
        slopes[threadIdx.x / N].at[threadIdx.x % N] = nudge.slope;
        shifts[threadIdx.x / N].at[threadIdx.x % N] = nudge.shift;
    }
    __syncthreads();
    const Pack<float, N> centre = centres[coord.in_tile / N], slope = slopes[coord.in_tile / N],
                         shift = shifts[coord.in_tile / N];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        if (!coord.has_row(i)) return;
        float results[N];
#pragma unroll
        for (int e = 0; e < N; e++) {
            const Nudge<float> nudge{centre.at[e], slope.at[e], shift.at[e]};
            results[e] = nudged(grads[i][e], nudge.line(inputs[i][e]));
        }
        Grads::store(coord.address(out, i), results);
    }
}

// Each position has partial sums of its own, so many columns need many rows to pay for them. The
// counts of rows, positions and blocks must fit a FastDivmod.
bool has_lines(const avk_tensor &t) {
    constexpr int FEW_COLUMNS = 16, SHORT_COLUMNS = 128, MANY_ROWS = 32, MOST = 1 << 30;
    const Shape shape(t);
    const int64_t positions = shape.channels * shape.columns;
    const bool is_deep = avk_max(t.shape[0], t.shape[1]) >= MANY_ROWS;
    if (!has_short_stride(t, t.shape[0] > t.shape[1] ? 0 : 1)) return false;
    return shape.columns < (is_deep ? SHORT_COLUMNS : FEW_COLUMNS) && positions <= MOST &&
           shape.rows <= MOST && avk_ceil_div(positions, NARROW_TILE) * shape.rows <= MOST;
}

// Whether the lines are dense, and made of aligned groups of n elements.
bool in_groups(const avk_tensor &t, int n) {
    const Shape shape(t);
    const int64_t lead = reinterpret_cast<uintptr_t>(t.data) / element_bytes(t);
    const bool dense = t.strides[t.rank - 1] == 1 && t.strides[2] == shape.columns;
    return dense && (lead | t.strides[0] | t.strides[1] | shape.channels * shape.columns) % n == 0;
}

int moment_group(const avk_tensor &x) {
    const int n = 16 / element_bytes(x);
    return in_groups(x, n) ? n : 1;
}

Tiling moment_tiling(const avk_tensor &x) {
    const int n = moment_group(x);
    return {with_long_rows(x), n, NARROW_TILE, moment_batch(n)};
}

int64_t count_partials(const avk_call *, const avk_tensor &x) {
    return Shape(x).columns * moment_tiling(x).tile_blocks;
}

avk_status run_moments(const avk_call *call, const avk_tensor &x, const Pivots<float> &pivots,
                       float2 *partials, SlabOrder order) {
    const Tiling tiling = moment_tiling(x);
    return with_storage_type(x.dtype, [&](auto type) {
        using X = decltype(type);
        return launch(call,
                      moment_group(x) > 1 ? balancer_line_moments<X, PER_16_BYTES<X>>
                                          : balancer_line_moments<X, 1>,
                      tiling.grid(), View<const X>(with_long_rows(x)), tiling, pivots, partials,
                      order);
    });
}

bool suits_apply(const Desc &op) {
    return has_lines(op.input) && has_lines(op.grad_output) && has_lines(op.grad_input);
}

avk_status run_apply(const avk_call *call, const Desc &op, const Nudge<float> *nudges) {
    const avk_tensor x = with_long_rows(op.input), g = with_long_rows(op.grad_output),
                     out = with_long_rows(op.grad_input);
    return with_both_types(op, [&](auto x_type, auto g_type) {
        using X = decltype(x_type);
        using G = decltype(g_type);
        constexpr int N = GROUP<X, G>;
        const bool grouped = in_groups(x, N) && in_groups(g, N) && in_groups(out, N);
        const int n = grouped ? N : 1;
        const Tiling tiling(out, n, grouped ? NARROW_TILE : WIDE_TILE, apply_batch(n));
        return launch(call, grouped ? balancer_line_apply<X, G, N> : balancer_line_apply<X, G, 1>,
                      tiling.grid(), View<const X>(x), View<const G>(g), View<G>(out), tiling,
                      nudges);
    });
}

bool accepts(const avk_call *call) {
    return has_float_moments(call) && suits_apply(desc_of<Desc>(call));
}

avk_status run(const avk_call *call) {
    return run_passes<float>(call, run_apply);
}

} // namespace lines

const Moments<float> line_moments{
    .suits = lines::has_lines,
    .partials = lines::count_partials,
    .run = lines::run_moments,
};
const avk_kernel lines_kernel{
    .name = "lines",
    .layout = AVK_ANY_STRIDES,
    .accepts = lines::accepts,
    .workspace = workspace<float>,
    .run = lines::run,
};

} // namespace avk::balancer
