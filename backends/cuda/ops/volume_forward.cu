// output[(dy, dx), y, x] = mean over c of compare(one[c, y, x], two[c, y+dy, x+dx]), for radius 4.
//
// `one` is the centre of the tile that volume_tile.cuh describes, and each of nine warps has one
// row of offsets. A thread keeps its 36 sums in registers through all the channels. Arithmetic and
// memory take about as long as each other, so three blocks share a multiprocessor: one stores while
// the others compute.
//
// An image with too few tiles to fill the device splits its channels among blocks, and a second
// kernel adds up their partial sums.
#include "backends/cuda/ops/volume_tile.cuh"

#ifndef X_CHUNK
#define X_CHUNK 6
#endif
#ifndef X_STAGES
#define X_STAGES 4
#endif
#ifndef X_BLOCKS
#define X_BLOCKS 3
#endif
#ifndef X_ROWS
#define X_ROWS 1
#endif
#ifndef X_UW
#define X_UW 32
#endif
#ifndef X_OWN
#define X_OWN 1
#endif

namespace avk::volume {
namespace {

constexpr int ROWS = X_ROWS, WARPS = SIDE / ROWS;
constexpr int CHUNK = X_CHUNK, STAGES = X_STAGES, BLOCKS_PER_MULTIPROCESSOR = X_BLOCKS;
constexpr int TILE_SUMS = SIDE * SIDE * TILE_PIXELS;

template <typename T, bool ALIGNED>
struct Layout {
    static constexpr int WIDTH = ALIGNED ? 16 : X_UW, HEIGHT = Centre<WIDTH>::HEIGHT;
    // A store to part of a 32-byte sector costs several whole ones. So unaligned tiles overlap, and
    // each stores the sectors that start in its first STEP columns.
    static constexpr int SECTOR = ALIGNED || sizeof(T) == 2 || !X_OWN ? 1 : 32 / sizeof(T);
    static constexpr int OVERLAP = SECTOR - 1, STEP = WIDTH - OVERLAP;

    using Ones = Feeder<T, ALIGNED, Centre<WIDTH>, WARPS, CHUNK, STAGES>;
    using Twos = Feeder<T, ALIGNED, Halo<WIDTH>, WARPS, CHUNK, STAGES>;
    static constexpr int FLOATS = Ones::FLOATS + Twos::FLOATS;
    static_assert(FLOATS >= TILE_SUMS, "store_by_pixel reuses the rings");

    static dim3 grid(const Extent &e) {
        return {unsigned(avk_ceil_div(e.width + OVERLAP, STEP)),
                unsigned(avk_ceil_div(e.height, HEIGHT)), unsigned(e.batch)};
    }
    __device__ static Tile tile(unsigned across) {
        return {blockIdx.z, int(blockIdx.y) * HEIGHT, int(across) * STEP - OVERLAP};
    }
};

struct Split {
    unsigned groups;
    int group_channels;
    float *partial; // [tile, group, dx, warp, lane, RUN]; null for one group
};

using Sums = float[SIDE][RUN];

// A warp passes its sums through shared memory, so that neighbouring lanes store neighbouring
// pixels.
template <typename L, typename T>
__device__ void store_by_pixel(const Forward<View<T>> &p, const Tile &tile, float *shared,
                               const Sums &sums, int turn) {
    float *planes = shared + turn * SIDE * TILE_PIXELS;
    __syncthreads();
#pragma unroll
    for (int dx = 0; dx < SIDE; dx++)
        store_pack<RUN>(planes + dx * TILE_PIXELS + Seat<L::WIDTH>().pixel(), sums[dx]);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        const unsigned pixel = i * WARP + threadIdx.x, column = pixel % L::WIDTH;
        const int y = tile.top + pixel / L::WIDTH, x = tile.left + column;
        if (!p.holds(y, x)) continue;
        T *to = p.output.at(tile.n, offset_row(turn, pixel / L::WIDTH) * SIDE, y) + x;
#pragma unroll
        for (int dx = 0; dx < SIDE; dx++, to += p.output.stride[1]) {
            const unsigned into_sector = unsigned(uintptr_t(to)) / sizeof(T) % L::SECTOR;
            const float sum = planes[dx * TILE_PIXELS + pixel];
            if (column - into_sector < L::STEP) *to = T(sum);
        }
    }
}

template <typename L, typename T>
__device__ void store_by_run(const Forward<View<T>> &p, const Tile &tile, const Sums &sums,
                             int turn) {
    const Seat<L::WIDTH> seat;
    const int y = tile.top + seat.y, x = tile.left + seat.x;
    if (!p.holds(y, x)) return;
    T *to = p.output.at(tile.n, offset_row(turn, seat.y) * SIDE, y) + x;
#pragma unroll
    for (int dx = 0; dx < SIDE; dx++, to += p.output.stride[1]) store_global<RUN>(to, sums[dx]);
}

// The place of a thread's run among a block's partial sums.
__device__ float *partial_sums(const Split &split, unsigned across, unsigned block_x, int dx,
                               int turn) {
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * across * split.groups + block_x;
    return split.partial + block * TILE_SUMS + (dx * SIDE + turn) * TILE_PIXELS + threadIdx.x * RUN;
}

template <typename Op, typename T, bool ALIGNED>
__global__ void __launch_bounds__(WARPS *WARP, BLOCKS_PER_MULTIPROCESSOR)
    forward_tiles(const __grid_constant__ Forward<View<T>> p, Split split, unsigned across,
                  float scale) {
    using L = Layout<T, ALIGNED>;
    using Pipe = Pipeline<T, STAGES>;
    extern __shared__ __align__(16) float shared[];
    unsigned column = blockIdx.x;
    const int first = split.partial ? peel(column, split.groups) * split.group_channels : 0;
    Tile tile = L::tile(column);
    tile.first = first;
    tile.channels = min(int(p.channels) - first, split.group_channels);
    typename L::Ones ones(shared, p.one, p, tile);
    typename L::Twos twos(shared + L::Ones::FLOATS, p.two, p, tile);
    const auto request = [&](unsigned chunk) {
        twos.request(chunk % STAGES);
        ones.request(chunk % STAGES);
        Pipe::commit();
    };
    const Seat<L::WIDTH> seat;

    await_previous();
#pragma unroll
    for (int chunk = 0; chunk < Pipe::AHEAD; chunk++) request(chunk);
    Sums sums[ROWS] = {};
    for (int left = tile.channels, chunk = 0; left > 0; left -= CHUNK, chunk++) {
        const int stage = unsigned(chunk) % STAGES;
        Pipe::wait();
        ones.receive(stage);
        twos.receive(stage);
        __syncthreads();
        request(chunk + Pipe::AHEAD);
        const auto add_channel = [&](int c) {
            const Run one = load_pack<RUN>(ones.chunk(stage) + c * TILE_PIXELS + seat.pixel());
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                const auto two = load_pack<REACH>(twos.chunk(stage) + c * Halo<L::WIDTH>::SIZE +
                                                  seat.window(threadIdx.y * ROWS + r));
#pragma unroll
                for (int i = 0; i < RUN; i++)
#pragma unroll
                    for (int dx = 0; dx < SIDE; dx++)
                        sums[r][dx][i] = Op::add(sums[r][dx][i], one.at[i], two.at[i + dx]);
            }
        };
        if (left >= CHUNK && ROWS == 1) {
#pragma unroll
            for (int c = 0; c < CHUNK; c++) add_channel(c);
        } else {
#pragma unroll 1
            for (int c = 0; c < min(left, CHUNK); c++) add_channel(c);
        }
    }

#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const int turn = threadIdx.y * ROWS + r;
#pragma unroll
        for (auto &run : sums[r])
#pragma unroll
            for (float &sum : run) sum *= scale;
        if (split.partial) {
#pragma unroll
            for (int dx = 0; dx < SIDE; dx++)
                store_global<RUN>(partial_sums(split, across, blockIdx.x, dx, turn), sums[r][dx]);
        } else if constexpr (ALIGNED) {
            store_by_run<L>(p, tile, sums[r], turn);
        } else {
            store_by_pixel<L>(p, tile, shared, sums[r], turn);
        }
    }
}

// A block for each tile and dx, with threads seated as before.
template <typename T, bool ALIGNED>
__global__ void __launch_bounds__(SIDE *WARP)
    add_groups(Forward<View<T>> p, Split split, unsigned across) {
    using L = Layout<T, ALIGNED>;
    const Tile tile = L::tile(blockIdx.x / SIDE);
    const Seat<L::WIDTH> seat;
    const int dx = blockIdx.x % SIDE, y = tile.top + seat.y, x = tile.left + seat.x;
    const float *from =
        partial_sums(split, across, blockIdx.x / SIDE * split.groups, dx, threadIdx.y);
    T *to = p.output.at(tile.n, offset_row(threadIdx.y, seat.y) * SIDE + dx, y) + x;
    await_previous();
    Run sum{};
#pragma unroll 8
    for (unsigned group = 0; group < split.groups; group++) {
        const Run part = load_pack<RUN>(from + group * TILE_SUMS);
#pragma unroll
        for (int i = 0; i < RUN; i++) sum.at[i] += part.at[i];
    }
    if constexpr (ALIGNED) {
        if (p.holds(y, x)) store_global<RUN>(to, sum.at);
    } else {
#pragma unroll
        for (int i = 0; i < RUN; i++)
            if (p.holds(y, x + i) && seat.x + i < L::STEP) to[i] = T(sum.at[i]);
    }
}

// The split that ends soonest. Times are in units of what one block takes for one channel.
Split split_of(const avk_call *call, const dim3 &grid, int64_t channels) {
    constexpr double SECOND_KERNEL = 10, PARTIAL_TILE = 0.1;
    constexpr int MOST_GROUPS = 32;
    const int64_t tiles = int64_t(grid.x) * grid.y * grid.z,
                  units = device_of(call).multiprocessors;
    int64_t best = channels;
    double least = double(avk_ceil_div(tiles, units) * channels);
    for (int groups = 2;
         groups <= MOST_GROUPS && groups * tiles <= BLOCKS_PER_MULTIPROCESSOR * units; groups++) {
        const int64_t each = avk_ceil_div(channels, groups);
        const double time = double(avk_ceil_div(groups * tiles, units) * each) + SECOND_KERNEL +
                            PARTIAL_TILE * double(groups * tiles);
        if (time < least) least = time, best = each;
    }
    if (getenv("X_NOSPLIT")) best = channels;
    return {unsigned(avk_ceil_div(channels, best)), int(best),
            best < channels ? static_cast<float *>(call->workspace) : nullptr};
}

// Calls body(T{}, std::bool_constant<ALIGNED>{}).
template <typename Desc, typename Body>
auto with_layout(const avk_call *call, const Desc &op, const Body &body) {
    const bool aligned =
        has_aligned_runs(op.one) && has_aligned_runs(op.two) && has_aligned_runs(op.output);
#ifdef X_FLOAT
    return [&](auto type) {
#else
    return with_storage_type(call->dtype, [&](auto type) {
#endif
        return aligned ? body(type, std::true_type{}) : body(type, std::false_type{});
#ifdef X_FLOAT
    }(0.f);
#else
    });
#endif
}

template <typename Op>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    return fits_tiles(call, Extent(op.one, op.output));
}

template <typename Op>
size_t workspace(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    return with_layout(call, op, [&](auto type, auto aligned) {
        const Extent e(op.one, op.output);
        const dim3 grid = Layout<decltype(type), aligned>::grid(e);
        const size_t groups = split_of(call, grid, e.channels).groups;
        return groups == 1 ? 0 : groups * grid.x * grid.y * grid.z * TILE_SUMS * sizeof(float);
    });
}

template <typename Op>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    return with_layout(call, op, [&](auto type, auto aligned) {
        using T = decltype(type);
        using L = Layout<T, aligned>;
        const Forward<View<T>> p(op);
        const dim3 tiles = L::grid(p);
        const Split split = split_of(call, tiles, p.channels);
        const dim3 grid{tiles.x * split.groups, tiles.y, tiles.z};
        const size_t bytes = spreading_bytes(call, grid, L::FLOATS * sizeof(float));
        AVK_TRY(launch(call, forward_tiles<Op, T, aligned>, {grid, {WARP, WARPS}, bytes, true}, p,
                       split, tiles.x, 1.f / float(p.channels)));
        if (split.groups == 1) return AVK_OK;
        return launch(call, add_groups<T, aligned>,
                      {{tiles.x * SIDE, tiles.y, tiles.z}, {WARP, SIDE}, 0, true}, p, split,
                      tiles.x);
    });
}

} // namespace

const avk_kernel costvol_tiles{"tiles", AVK_UNIT_ROWS, accepts<Distance>, workspace<Distance>,
                               run<Distance>};
const avk_kernel correlation_tiles{"tiles", AVK_UNIT_ROWS, accepts<Product>, workspace<Product>,
                                   run<Product>};

} // namespace avk::volume
