// The gradients for radius 4. Each is a gather over the offsets d, with p a pixel:
//
//     grad_one[c, p] = 1/C sum of grad[ d, p    ] by_one(one[c, p    ], two[c, p + d])
//     grad_two[c, p] = 1/C sum of grad[-d, p + d] by_two(one[c, p + d], two[c, p    ])
//
// A block computes one of them on the tile that volume_tile.cuh describes, with that gradient's own
// image as the centre. Each of three warps has three rows of offsets. The weights, which are the
// values of `grad`, do not depend on the channel, so a thread keeps its 108 in registers while the
// channels stream by. The warps' partial sums meet in shared memory, one chunk behind. Small images
// split their channels among blocks.
//
// costvol's slope is 2 [one >= two] - 1, so a pair costs a comparison and an addition, onto a sum
// that starts at minus half the weights' total.
#include <float.h>

#include "backends/cuda/ops/volume_tile.cuh"

namespace avk::volume {
namespace {

constexpr int WIDTH = 16, HEIGHT = Centre<WIDTH>::HEIGHT;
constexpr int WARPS = 3, ROWS = SIDE / WARPS;
constexpr int CHUNK = WARPS, STAGES = 3, BLOCKS_PER_MULTIPROCESSOR = 4;

// Shared memory starts with scratch, first for regrouping weights and then for two chunks of
// partial sums as [channel, warp, pixel]. The two rings follow.
constexpr int PARTIAL_FLOATS = CHUNK * WARPS * TILE_PIXELS,
              SCRATCH_FLOATS = WARPS * SIDE * TILE_PIXELS;
constexpr int SHARED_FLOATS =
    SCRATCH_FLOATS + STAGES * CHUNK * (Centre<WIDTH>::SIZE + Halo<WIDTH>::SIZE);
static_assert(2 * PARTIAL_FLOATS <= SCRATCH_FLOATS);

// The grid's x is the gradient, then the group of channels, then the tile.
struct Split {
    unsigned gradient_bits, groups;
    int group_channels;
};

struct Weights {
    float of[ROWS][SIDE][RUN];
};

// Reads the weights of N pixels, from (y, x) of the tile on, for one row of offsets. grad_two's are
// shifted by their offsets, and may straddle two aligned pieces.
template <bool OF_TWO, int N, typename T>
__device__ __forceinline__ void read_weights(const Backward<Planes<T>> &p, const Tile &tile,
                                             int turn, int y, int x, float (&weights)[SIDE][RUN],
                                             int at) {
    const int row = offset_row(turn, y);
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
template <bool OF_TWO, bool ALIGNED, typename T>
__device__ __forceinline__ Weights load_weights(const Backward<Planes<T>> &p, const Tile &tile,
                                                float *planes) {
    const Seat<WIDTH> seat;
    Weights weights;
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const int turn = threadIdx.y * ROWS + r;
        if constexpr (ALIGNED) {
            read_weights<OF_TWO, RUN>(p, tile, turn, seat.y, seat.x, weights.of[r], 0);
        } else {
#pragma unroll
            for (int i = 0; i < RUN; i++)
                read_weights<OF_TWO, 1>(p, tile, turn, i * (WARP / WIDTH) + threadIdx.x / WIDTH,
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
                    load_pack<RUN>(planes + k / RUN * TILE_PIXELS + seat.pixel()).at[k % RUN];
            __syncwarp();
        }
    }
    return weights;
}

// A predicated addition reads one register fewer than a multiply-add by 0 or 1.
__device__ __forceinline__ void add_if_at_least(float &sum, float weight, float a, float b) {
    asm("{.reg .pred p; setp.ge.f32 p, %2, %3; @p add.f32 %0, %0, %1;}"
        : "+f"(sum)
        : "f"(weight), "f"(a), "f"(b));
}

// One channel's sums over this thread's offsets. Its windows after the first are consecutive rows.
template <bool COMPARES, bool OF_TWO>
__device__ __forceinline__ Run weigh(const float *centres, const float *first_window,
                                     const float *later_windows, const Weights &weights, Run sum) {
    const Run centre = load_pack<RUN>(centres);
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        const auto others =
            load_pack<REACH>(r == 0 ? first_window : later_windows + (r - 1) * Halo<WIDTH>::WIDTH);
#pragma unroll
        for (int k = 0; k < REACH; k++)
#pragma unroll
            for (int i = 0; i < RUN; i++) {
                if (k - i < 0 || k - i >= SIDE) continue;
                const float weight = weights.of[r][k - i][i], other = others.at[k];
                const float own = centre.at[i];
                if (!COMPARES)
                    sum.at[i] = fmaf(weight, other, sum.at[i]);
                else
                    add_if_at_least(sum.at[i], weight, OF_TWO ? other : own, OF_TWO ? own : other);
            }
    }
    return sum;
}

// Adds up the warps' partial sums and stores them, a warp for each channel of the chunk.
template <typename T, bool ALIGNED>
class Collector {
    static constexpr int PIECE = ALIGNED ? RUN : 1, PIECES = RUN / PIECE;
    static constexpr int ROWS_APART = HEIGHT / PIECES;

    const Planes<T> &result;
    const float *partial;
    T *to;
    int rows, left; // from this thread's first row, and next channel, on

  public:
    __device__ Collector(float *shared, const Planes<T> &result, const Extent &e, const Tile &tile)
        : result(result) {
        const int y = tile.top + threadIdx.x * PIECE / WIDTH;
        const int x = tile.left + threadIdx.x * PIECE % WIDTH;
        partial = pinned(shared + threadIdx.y * WARPS * TILE_PIXELS + threadIdx.x * PIECE);
        to = result.at(tile.n, tile.first + threadIdx.y, y, x);
        rows = x < e.width ? e.height - y : 0;
        left = tile.channels - int(threadIdx.y);
    }

    __device__ void collect(int chunk, float scale) {
        if (left <= 0) rows = 0;
        float sums[PIECES][PIECE];
#pragma unroll
        for (int i = 0; i < PIECES; i++)
#pragma unroll
            for (int warp = 0; warp < WARPS; warp++) {
                const auto part = load_pack<PIECE>(partial + (chunk & 1) * PARTIAL_FLOATS +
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

template <bool COMPARES, bool OF_TWO, bool ALIGNED, typename T>
__device__ __forceinline__ void gradient(const Backward<Planes<T>> &p, const Tile &tile,
                                         float scale) {
    using Pipe = Pipeline<T, STAGES>;
    extern __shared__ __align__(16) float shared[];
    float *rings = shared + SCRATCH_FLOATS;
    Feeder<T, ALIGNED, Halo<WIDTH>, WARPS, CHUNK, STAGES> halo(rings, OF_TWO ? p.one : p.two, p,
                                                               tile);
    Feeder<T, ALIGNED, Centre<WIDTH>, WARPS, CHUNK, STAGES> centre(rings + halo.FLOATS,
                                                                   OF_TWO ? p.two : p.one, p, tile);
    Collector<T, ALIGNED> collector(shared, OF_TWO ? p.grad_two : p.grad_one, p, tile);
    const auto request = [&](unsigned chunk) {
        if (chunk * CHUNK < tile.channels) {
            halo.request(chunk % STAGES);
            if (COMPARES) centre.request(chunk % STAGES);
        }
        Pipe::commit();
    };
    const Seat<WIDTH> seat;
    const float *centres = pinned(rings + halo.FLOATS + seat.pixel());
    const float *first_window = pinned(rings + seat.window(threadIdx.y * ROWS));
    const float *later_windows = pinned(rings + seat.window(threadIdx.y * ROWS + 1));
    float *partial = pinned(shared + threadIdx.y * TILE_PIXELS + seat.pixel());

    await_previous();
#pragma unroll
    for (int chunk = 0; chunk < Pipe::AHEAD; chunk++) request(chunk);
    const Weights weights =
        load_weights<OF_TWO, ALIGNED>(p, tile, shared + threadIdx.y * SIDE * TILE_PIXELS);
    Run start{};
    if (COMPARES) {
        scale *= OF_TWO ? -2 : 2;
#pragma unroll
        for (int k = 0; k < ROWS * SIDE; k++)
#pragma unroll
            for (int i = 0; i < RUN; i++) start.at[i] -= 0.5f * weights.of[k / SIDE][k % SIDE][i];
    }

    int chunk = 0;
    for (int left = tile.channels; left > 0; left -= CHUNK, chunk++) {
        const int stage = unsigned(chunk) % STAGES;
        Pipe::wait();
        halo.receive(stage);
        if (COMPARES) {
            centre.receive(stage);
            // one >= two differs from one - two >= 0 between equal infinities; these stand-ins do
            // not.
            centre.replace_infinities(stage, OF_TWO ? NAN : FLT_MAX, OF_TWO ? -FLT_MAX : NAN);
        }
        __syncthreads();
        request(chunk + Pipe::AHEAD);
        if (chunk > 0) collector.collect(chunk - 1, scale);
        float *to = partial + (chunk & 1) * PARTIAL_FLOATS;
        // With the longer code for unaligned rows, unrolling would overflow the instruction cache.
        // Unrolled, it goes on into the zeros past the last channel: a test would add a fourth
        // copy.
        constexpr int UNROLLED = ALIGNED ? CHUNK : 1;
#pragma unroll UNROLLED
        for (int c = 0; c < CHUNK; c++) {
            if (!ALIGNED && c >= left) break;
            const int slot = stage * CHUNK + c, window = slot * Halo<WIDTH>::SIZE;
            const Run sum =
                weigh<COMPARES, OF_TWO>(centres + slot * TILE_PIXELS, first_window + window,
                                        later_windows + window, weights, start);
            store_pack<RUN>(to + c * WARPS * TILE_PIXELS, sum.at);
        }
    }
    __syncthreads();
    collector.collect(chunk - 1, scale);
}

template <typename Op, typename T, bool ALIGNED>
__global__ void __launch_bounds__(WARPS *WARP, BLOCKS_PER_MULTIPROCESSOR)
    backward_tiles(const __grid_constant__ Backward<Planes<T>> p, Split split, float scale) {
    constexpr bool COMPARES = std::is_same_v<Op, Distance>;
    unsigned column = blockIdx.x >> split.gradient_bits;
    const int first = split.groups > 1 ? peel(column, split.groups) * split.group_channels : 0;
    const Tile tile{blockIdx.z, int(blockIdx.y) * HEIGHT, int(column) * WIDTH, first,
                    min(int(p.channels) - first, split.group_channels)};
    if (blockIdx.x & split.gradient_bits || !p.grad_one)
        gradient<COMPARES, true, ALIGNED>(p, tile, scale);
    else
        gradient<COMPARES, false, ALIGNED>(p, tile, scale);
}

// The channels for each block with which the call ends soonest. Times are in units of what one warp
// takes for one channel.
int64_t group_channels(const avk_call *call, int64_t blocks, int64_t channels) {
    constexpr int LOADING_WEIGHTS = 10, SCHEDULERS = 4;
    int64_t best = channels, least = INT64_MAX;
    for (int together = 1; together <= BLOCKS_PER_MULTIPROCESSOR; together++) {
        const int64_t groups = together * device_of(call).multiprocessors / blocks;
        if (groups == 0) continue;
        const int64_t each = avk_round_up(avk_ceil_div(channels, groups), CHUNK);
        const int64_t time =
            together * LOADING_WEIGHTS + each * avk_ceil_div(together * WARPS, SCHEDULERS);
        if (time < least) least = time, best = each;
    }
    return best;
}

template <typename Op>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<typename Op::Backward>(call);
    return fits_tiles(call, op.grad_output, {&op.one, &op.two, &op.grad_one, &op.grad_two});
}

template <typename Op>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<typename Op::Backward>(call);
    const Extent e(op.one, op.grad_output);
    const unsigned both = avk_present(&op.grad_one) && avk_present(&op.grad_two);
    dim3 grid{unsigned(avk_ceil_div(e.width, WIDTH)) << both,
              unsigned(avk_ceil_div(e.height, HEIGHT)), unsigned(e.batch)};

    const int64_t each = group_channels(call, int64_t(grid.x) * grid.y * grid.z, e.channels);
    const Split split{both, unsigned(avk_ceil_div(e.channels, each)), int(each)};
    grid.x *= split.groups;

    bool aligned = true;
    for (const avk_tensor *tensor : {&op.grad_output, &op.one, &op.two, &op.grad_one, &op.grad_two})
        aligned = aligned && has_aligned_runs(*tensor);
    const Launch how{
        grid, {WARP, WARPS}, spreading_bytes(call, grid, SHARED_FLOATS * sizeof(float)), true};
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        return launch(call, aligned ? backward_tiles<Op, T, true> : backward_tiles<Op, T, false>,
                      how, Backward<Planes<T>>(op), split, 1.f / float(e.channels));
    });
}

} // namespace

const avk_kernel costvol_backward_tiles{"tiles", AVK_UNIT_ROWS, accepts<Distance>, nullptr,
                                        run<Distance>};
const avk_kernel correlation_backward_tiles{"tiles", AVK_UNIT_ROWS, accepts<Product>, nullptr,
                                            run<Product>};

} // namespace avk::volume
