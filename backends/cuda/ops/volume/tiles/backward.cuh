// The gradients for radius 4, gathered as slope.cuh describes:
//
//     gradient[c, p] = 1/C sum over offsets d of weight[d, p] slope(own[c, p], other[c, p + d])
//
// Block:  one gradient on a tile of 128 pixels, with its own image as the centre (tiles/tile.cuh).
//         Small images split their channels among blocks.
// Warp:   the whole tile, for three rows of offsets or for one.
// Thread: a run of 4 pixels. The weights do not depend on the channel, so it keeps its own in
//         registers while the channels stream by.
// Shared: the warps' partial sums as [2 chunks][channel][warp][pixel], which are added up one chunk
//         behind; then float [3 stages][channel][halo], and the same of the centre.
#pragma once

#include "backends/cuda/ops/volume/slope.cuh"
#include "backends/cuda/ops/volume/tiles/tile.cuh"

namespace avk::volume::tiles_backward {

constexpr int WIDTH = 16, HEIGHT = Centre<WIDTH>::HEIGHT;
constexpr int STAGES = 3;

// The rows of offsets that each of a block's warps has, and the channels in a chunk. REGROUPS makes
// room for unaligned weights.
template <int ROWS_, int CHUNK_, int BLOCKS_, bool REGROUPS>
struct KernelTraits {
    static constexpr int ROWS = ROWS_, WARPS = SIDE / ROWS, CHUNK = CHUNK_;
    static constexpr int BLOCKS = BLOCKS_; // on each multiprocessor

    // Shared memory starts with scratch, first for regrouping weights and then for two chunks of
    // partial sums as [channel, warp, pixel]. The two rings follow.
    static constexpr int PARTIAL_FLOATS = CHUNK * WARPS * TILE_PIXELS;
    static constexpr int SCRATCH_FLOATS =
        REGROUPS ? WARPS * SIDE * TILE_PIXELS : 2 * PARTIAL_FLOATS;
    static constexpr int SHARED_FLOATS =
        SCRATCH_FLOATS + STAGES * CHUNK * (Centre<WIDTH>::SIZE + Halo<WIDTH>::SIZE);
    static_assert(2 * PARTIAL_FLOATS <= SCRATCH_FLOATS && CHUNK <= WARPS);
};

// The grid's x is the gradient, then the group of channels, then the tile.
struct Split {
    unsigned gradient_bits, groups;
    int group_channels;
};

template <int ROWS>
struct Weights {
    float of[ROWS][SIDE][RUN];
};

// Reads the weights of N pixels, from (y, x) of the tile on, for one row of offsets. grad_two's are
// shifted by their offsets, and may straddle two aligned pieces.
template <bool OF_TWO, int N, typename T>
__device__ __forceinline__ void read_weights(const Backward<Planes<T>> &p, const Tile &tile,
                                             int warp_row, int y, int x,
                                             float (&weights)[SIDE][RUN], int at) {
    const int row = offset_row(warp_row, y);
    y += tile.top + (OF_TWO ? row - RADIUS : 0);
    x += tile.left;
    const T *first = signed_at(p.grad, tile.n, (OF_TWO ? SIDE - 1 - row : row) * SIDE, y, x);
#pragma unroll
    for (int dx = 0; dx < SIDE; dx++) {
        const T *from = advance(first, OF_TWO ? SIDE - 1 - dx : dx, p.grad.plane_bytes);
        Words<T, N> piece;
#pragma unroll
        for (int i = 0; i < N; i++) {
            const int place = i + (OF_TWO ? dx - RADIUS : 0), start = place & -N;
            if (i == 0 || place == start)
                piece = p.holds(y, x + start) ? Words<T, N>::load(from + start) : Words<T, N>{};
            weights[dx][at + i] = piece[place - start];
        }
    }
}

// Unaligned rows are read with a lane for each pixel, and regrouped into runs in the warp's
// `planes`.
template <int ROWS, bool OF_TWO, bool ALIGNED, typename T>
__device__ __forceinline__ Weights<ROWS> load_weights(const Backward<Planes<T>> &p,
                                                      const Tile &tile, float *planes) {
    const ThreadCoord<WIDTH> coord;
    Weights<ROWS> weights;
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const int warp_row = threadIdx.y * ROWS + r;
        if constexpr (ALIGNED) {
            read_weights<OF_TWO, RUN>(p, tile, warp_row, coord.y, coord.x, weights.of[r], 0);
        } else {
#pragma unroll
            for (int i = 0; i < RUN; i++)
                read_weights<OF_TWO, 1>(p, tile, warp_row, i * (WARP / WIDTH) + threadIdx.x / WIDTH,
                                        threadIdx.x % WIDTH, weights.of[r], i);
        }
    }
    if constexpr (!ALIGNED) {
#pragma unroll
        for (auto &row : weights.of) {
#pragma unroll
            for (int k = 0; k < SIDE * RUN; k++)
                planes[k * WARP + threadIdx.x] = row[k / RUN][k % RUN];
            __syncwarp();
#pragma unroll
            for (int k = 0; k < SIDE * RUN; k++)
                row[k / RUN][k % RUN] =
                    load_pack<RUN>(planes + k / RUN * TILE_PIXELS + coord.pixel()).at[k % RUN];
            __syncwarp();
        }
    }
    return weights;
}

// One channel's sums over this thread's offsets. Its windows after the first are consecutive rows.
template <typename Slope, int ROWS>
__device__ __forceinline__ Run weigh(const float *centres, const float *first_window,
                                     const float *later_windows, const Weights<ROWS> &weights,
                                     Run sum) {
    const Run centre = load_pack<RUN>(centres);
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const auto others =
            load_pack<REACH>(r == 0 ? first_window : later_windows + (r - 1) * Halo<WIDTH>::WIDTH);
#pragma unroll
        for (int k = 0; k < REACH; k++)
#pragma unroll
            for (int i = 0; i < RUN; i++)
                if (const int dx = k - i; dx >= 0 && dx < SIDE)
                    Slope::add(sum.at[i], weights.of[r][dx][i], centre.at[i], others.at[k]);
    }
    return sum;
}

// Adds up the warps' partial sums and stores them, a warp for each channel of the chunk.
template <typename T, bool ALIGNED, typename Traits>
class Epilogue {
    static constexpr int WARPS = Traits::WARPS, CHUNK = Traits::CHUNK;
    static constexpr int PIECE = ALIGNED ? RUN : 1, PIECES = RUN / PIECE;
    static constexpr int ROWS_APART = HEIGHT / PIECES;

    const Planes<T> &result;
    const float *partial;
    T *to;
    int rows, left; // from this thread's first row, and next channel, on

  public:
    __device__ Epilogue(float *shared, const Planes<T> &result, const Extent &e, const Tile &tile)
        : result(result) {
        const int y = tile.top + threadIdx.x * PIECE / WIDTH;
        const int x = tile.left + threadIdx.x * PIECE % WIDTH;
        partial =
            keep_in_register(shared + threadIdx.y * WARPS * TILE_PIXELS + threadIdx.x * PIECE);
        to = result.at(tile.n, tile.first + threadIdx.y, y, x);
        rows = x < e.width ? e.height - y : 0;
        left = tile.channels - int(threadIdx.y);
    }

    __device__ void store(int chunk, float scale) {
        if (CHUNK < WARPS && threadIdx.y >= CHUNK) return;
        if (left <= 0) rows = 0;
        float sums[PIECES][PIECE];
#pragma unroll
        for (int i = 0; i < PIECES; i++)
#pragma unroll
            for (int warp = 0; warp < WARPS; warp++) {
                const auto part = load_pack<PIECE>(partial + (chunk & 1) * Traits::PARTIAL_FLOATS +
                                                   warp * TILE_PIXELS + i * WARP);
#pragma unroll
                for (int k = 0; k < PIECE; k++)
                    sums[i][k] = warp ? sums[i][k] + part.at[k] : part.at[k];
            }
#pragma unroll
        for (int i = 0; i < PIECES; i++) {
#pragma unroll
            for (float &sum : sums[i]) sum *= scale;
            if (i * ROWS_APART < rows)
                store_global<PIECE>(advance(to, i * ROWS_APART, result.row_bytes), sums[i]);
        }
        to = advance(to, CHUNK, result.plane_bytes);
        left -= CHUNK;
    }
};

template <typename Slope, bool ALIGNED, typename Traits, typename T>
__device__ __forceinline__ void gradient(const Backward<Planes<T>> &p, const Tile &tile,
                                         float scale) {
    constexpr bool COMPARES = Slope::COMPARES, OF_TWO = Slope::OF_TWO;
    constexpr int ROWS = Traits::ROWS, WARPS = Traits::WARPS, CHUNK = Traits::CHUNK;
    using Pipe = Pipeline<T, STAGES>;
    extern __shared__ __align__(16) float shared[];
    float *rings = shared + Traits::SCRATCH_FLOATS;
    TileLoader<T, ALIGNED, Halo<WIDTH>, WARPS, CHUNK, STAGES> halo(rings, OF_TWO ? p.one : p.two, p,
                                                                   tile);
    TileLoader<T, ALIGNED, Centre<WIDTH>, WARPS, CHUNK, STAGES> centre(
        rings + halo.FLOATS, OF_TWO ? p.two : p.one, p, tile);
    Epilogue<T, ALIGNED, Traits> epilogue(shared, OF_TWO ? p.grad_two : p.grad_one, p, tile);
    const auto request = [&](unsigned chunk) {
        if (chunk * CHUNK < tile.channels) {
            halo.request(chunk % STAGES);
            if (COMPARES) centre.request(chunk % STAGES);
        }
        Pipe::commit();
    };
    const ThreadCoord<WIDTH> coord;
    const float *centres = keep_in_register(rings + halo.FLOATS + coord.pixel());
    const float *first_window = keep_in_register(rings + coord.window(threadIdx.y * ROWS));
    const float *later_windows = keep_in_register(rings + coord.window(threadIdx.y * ROWS + 1));
    float *partial = keep_in_register(shared + threadIdx.y * TILE_PIXELS + coord.pixel());

    await_previous();
#pragma unroll
    for (int chunk = 0; chunk < Pipe::AHEAD; chunk++) request(chunk);
    const auto weights =
        load_weights<ROWS, OF_TWO, ALIGNED>(p, tile, shared + threadIdx.y * SIDE * TILE_PIXELS);
    Run start{};
    if (COMPARES) {
        scale *= Slope::FACTOR;
#pragma unroll
        for (int k = 0; k < ROWS * SIDE; k++)
#pragma unroll
            for (int i = 0; i < RUN; i++)
                start.at[i] += Slope::START * weights.of[k / SIDE][k % SIDE][i];
    }

    int chunk = 0;
    for (int left = tile.channels; left > 0; left -= CHUNK, chunk++) {
        const int stage = unsigned(chunk) % STAGES;
        Pipe::wait();
        halo.receive(stage);
        if (COMPARES) {
            centre.receive(stage);
            centre.replace_infinities(stage, Slope::stand_in);
        }
        __syncthreads();
        request(chunk + Pipe::AHEAD);
        if (chunk > 0) epilogue.store(chunk - 1, scale);
        float *to = partial + (chunk & 1) * Traits::PARTIAL_FLOATS;
        // With the longer code for unaligned rows, unrolling would overflow the instruction cache.
        // Unrolled, it goes on into the zeros past the last channel: a test would add a fourth
        // copy.
        constexpr int UNROLLED = ALIGNED ? CHUNK : 1;
#pragma unroll UNROLLED
        for (int c = 0; c < CHUNK; c++) {
            if (!ALIGNED && c >= left) break;
            const int slot = stage * CHUNK + c, window = slot * Halo<WIDTH>::SIZE;
            const Run sum = weigh<Slope>(centres + slot * TILE_PIXELS, first_window + window,
                                         later_windows + window, weights, start);
            store_pack<RUN>(to + c * WARPS * TILE_PIXELS, sum.at);
        }
    }
    __syncthreads();
    epilogue.store(chunk - 1, scale);
}

template <typename Op, typename T, bool ALIGNED, typename Traits>
__global__ void __launch_bounds__(Traits::WARPS *WARP, Traits::BLOCKS)
    backward_tiles(const __grid_constant__ Backward<Planes<T>> p, Split split, float scale) {
    unsigned column = blockIdx.x >> split.gradient_bits;
    const int first = split.groups > 1 ? divmod(column, split.groups) * split.group_channels : 0;
    const Tile tile{.n = blockIdx.z,
                    .top = int(blockIdx.y) * HEIGHT,
                    .left = int(column) * WIDTH,
                    .first = first,
                    .channels = min(int(p.channels) - first, split.group_channels)};
    if (blockIdx.x & split.gradient_bits || !p.grad_one)
        gradient<Slope<Op, /*OF_TWO=*/true>, ALIGNED, Traits>(p, tile, scale);
    else
        gradient<Slope<Op, /*OF_TWO=*/false>, ALIGNED, Traits>(p, tile, scale);
}

// The channels for each block with which the call ends soonest. A block loads its weights in the
// time of 6 channels, and waits for about one more with each that it computes.
template <typename Traits>
int64_t group_channels(const avk_call *call, int64_t blocks, int64_t channels) {
    constexpr int LOADING_WEIGHTS = 6;
    int64_t best = channels, least = INT64_MAX;
    for (int together = 1; together <= Traits::BLOCKS; together++) {
        const int64_t groups = together * device_of(call).multiprocessors / blocks;
        if (groups == 0) continue;
        const int64_t each = avk_round_up(avk_ceil_div(channels, groups), Traits::CHUNK);
        const int64_t time = together * LOADING_WEIGHTS + each * (together + 1);
        if (time < least) least = time, best = each;
    }
    return best;
}

template <typename Desc>
bool is_aligned(const Desc &op) {
    for (const avk_tensor *tensor : {&op.grad_output, &op.one, &op.two, &op.grad_one, &op.grad_two})
        if (!has_aligned_runs(*tensor)) return false;
    return true;
}

// A block for each tile of each gradient, before the channels are split.
struct Tiles {
    unsigned both;
    dim3 grid;

    template <typename Desc>
    explicit Tiles(const Desc &op)
        : both(avk_present(&op.grad_one) && avk_present(&op.grad_two)),
          grid(unsigned(avk_ceil_div(op.one.shape[3], WIDTH)) << both,
               unsigned(avk_ceil_div(op.one.shape[2], HEIGHT)), unsigned(op.one.shape[0])) {}

    int64_t count() const { return int64_t(grid.x) * grid.y * grid.z; }
};

template <typename Op>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<typename Op::Backward>(call);
    return dilation_of(op) == 1 && op.grad_output.shape[1] == SIDE * SIDE &&
           fits_tiles(call, op.grad_output, {&op.one, &op.two, &op.grad_one, &op.grad_two});
}

template <typename Op, bool ALIGNED, typename Traits>
avk_status run_with(const avk_call *call) {
    const auto &op = desc_of<typename Op::Backward>(call);
    const Extent e(op.one, op.grad_output);
    const Tiles tiles(op);
    const int64_t each = group_channels<Traits>(call, tiles.count(), e.channels);
    const Split split{.gradient_bits = tiles.both,
                      .groups = unsigned(avk_ceil_div(e.channels, each)),
                      .group_channels = int(each)};
    const dim3 grid{tiles.grid.x * split.groups, tiles.grid.y, tiles.grid.z};
    const size_t shared_bytes = spreading_bytes(call, grid, Traits::SHARED_FLOATS * sizeof(float));
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        return launch(call, backward_tiles<Op, T, ALIGNED, Traits>,
                      {.grid = grid,
                       .block = {WARP, Traits::WARPS},
                       .shared_bytes = shared_bytes,
                       .awaits_previous = true},
                      Backward<Planes<T>>(op), split, 1.f / float(e.channels));
    });
}

} // namespace avk::volume::tiles_backward
