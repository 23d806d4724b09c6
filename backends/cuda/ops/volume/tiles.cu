// output[(dy, dx), y, x] = mean over c of compare(one[c, y, x], two[c, y+dy, x+dx]), for radius 3
// and 4.
//
// Block:  a tile of 128 pixels, with `one` as its centre (tiles/tile.cuh).
// Warp:   the whole tile, for one of the nine rows of offsets.
// Thread: a run of 4 pixels, whose 36 sums stay in registers through all the channels.
// Shared: float [2 or 3 stages][8 channels][centre], then the same of the halo. Unaligned output
// passes
//         through it at the end.
//
// Arithmetic and memory take about as long as each other, so three blocks share a multiprocessor:
// one stores while the others compute.
//
// An image with too few tiles to fill the device is split further. Three blocks may each compute a
// part of a tile's rows of offsets; and blocks may each take a group of its channels, whose sums a
// second launch adds up.
#include "backends/cuda/ops/volume/tiles/sums.cuh"

namespace avk::volume {
namespace tiles {

constexpr int WARPS = SIDE, CHUNK = 8;

// With either, two blocks fit a GeForce card's shared memory.
__host__ __device__ constexpr int stages_for(bool aligned) {
    return aligned ? 3 : 2;
}

// Half types run one block fewer, for the registers in which their next chunk waits.
constexpr int BLOCKS_PER_MULTIPROCESSOR = 3;
template <typename T>
constexpr int BLOCKS_FOR = BLOCKS_PER_MULTIPROCESSOR - (sizeof(T) < sizeof(float));

constexpr unsigned PARTS = 3;
constexpr int TILE_SUMS = SIDE * SIDE * TILE_PIXELS;

// A store to part of a 32-byte sector costs several whole ones, so unaligned rows get wider tiles.
template <bool ALIGNED>
constexpr int WIDTH_FOR = ALIGNED ? 16 : 32;

// The grid's x is the part of the offsets, then the group of channels, then the tile.
struct Split {
    unsigned across, parts, groups;
    int group_channels;
    float *partial; // [tile, group, dx, warp_row, lane, RUN], if there are several groups

    __device__ float *run_at(unsigned column, unsigned group, int dx, int warp_row) const {
        const unsigned tile = (blockIdx.z * gridDim.y + blockIdx.y) * across + column;
        return partial + ((tile * groups + group) * TILE_SUMS +
                          (dx * SIDE + warp_row) * TILE_PIXELS + threadIdx.x * RUN);
    }
};

// The warp's sums pass through `planes`, so that neighbouring lanes store neighbouring pixels.
template <int WIDTH, typename T>
__device__ void store_by_pixel(const Forward<Planes<T>> &p, const Tile &tile, int warp_row,
                               const Sums &sums, float *planes) {
#pragma unroll
    for (int dx = 0; dx < SIDE; dx++)
        store_pack<RUN>(planes + dx * TILE_PIXELS + ThreadCoord<WIDTH>().pixel(), sums[dx]);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        const unsigned pixel = i * WARP + threadIdx.x;
        const int y = tile.top + pixel / WIDTH, x = tile.left + pixel % WIDTH;
        if (!p.holds(y, x)) continue;
        T *to = p.output.at(tile.n, 0, y, x);
#pragma unroll
        for (int dx = 0; dx < SIDE; dx++)
            if (const int plane = plane_of(p, offset_row(warp_row, pixel / WIDTH), dx); plane >= 0)
                *advance(to, plane, p.output.plane_bytes) = T(planes[dx * TILE_PIXELS + pixel]);
    }
}

template <typename Op, typename T, bool ALIGNED>
__global__ void __launch_bounds__(WARPS *WARP, BLOCKS_FOR<T>)
    forward_tiles(const __grid_constant__ Forward<Planes<T>> p, Split split, float scale,
                  bool aligned_output) {
    constexpr int WIDTH = WIDTH_FOR<ALIGNED>, STAGES = stages_for(ALIGNED);
    using Pipe = Pipeline<T, STAGES>;
    extern __shared__ __align__(16) float shared[];
    unsigned column = blockIdx.x;
    const unsigned part = split.parts > 1 ? divmod(column, PARTS) : 0;
    const unsigned group = split.groups > 1 ? divmod(column, split.groups) : 0;
    const int first = group * split.group_channels;
    const Tile tile{.n = blockIdx.z,
                    .top = int(blockIdx.y) * Centre<WIDTH>::HEIGHT,
                    .left = int(column) * WIDTH,
                    .first = first,
                    .channels = min(int(p.channels) - first, split.group_channels)};
    const bool computes = split.parts == 1 || threadIdx.y < SIDE / PARTS;
    const int warp_row = part * (SIDE / PARTS) + threadIdx.y;

    TileLoader<T, ALIGNED, Centre<WIDTH>, WARPS, CHUNK, STAGES> ones(shared, p.one, p, tile);
    TileLoader<T, ALIGNED, Halo<WIDTH>, WARPS, CHUNK, STAGES> twos(shared + ones.FLOATS, p.two, p,
                                                                   tile);
    const auto request = [&](unsigned chunk) {
        if (chunk * CHUNK < tile.channels) {
            twos.request(chunk % STAGES);
            ones.request(chunk % STAGES);
        }
        Pipe::commit();
    };
    const float *centres = keep_in_register(shared + ThreadCoord<WIDTH>().pixel());
    const float *windows =
        keep_in_register(shared + ones.FLOATS + ThreadCoord<WIDTH>().window(warp_row));

    await_previous();
#pragma unroll
    for (int chunk = 0; chunk < Pipe::AHEAD; chunk++) request(chunk);
    Sums sums = {};
    for (int left = tile.channels, chunk = 0; left > 0; left -= CHUNK, chunk++) {
        const int stage = unsigned(chunk) % STAGES;
        // The chunks that are requested last share one barrier. The warps then drift apart, and the
        // first to finish store while the others compute.
        if (!Pipe::ASYNC || left > Pipe::AHEAD * CHUNK) {
            Pipe::wait();
            ones.receive(stage);
            twos.receive(stage);
            __syncthreads();
            request(chunk + Pipe::AHEAD);
        } else if (chunk == 0 || left > (Pipe::AHEAD - 1) * CHUNK) {
            Pipe::wait_for_all();
            __syncthreads();
        }
        if (!computes) continue;
        const float *centre = centres + stage * CHUNK * TILE_PIXELS;
        const float *window = windows + stage * CHUNK * Halo<WIDTH>::SIZE;
        // Channels past the last are zeros, which add nothing.
#pragma unroll
        for (int c = 0; c < CHUNK; c++)
            add_channel<Op>(sums, centre + c * TILE_PIXELS, window + c * Halo<WIDTH>::SIZE);
    }
    if (!ALIGNED && !aligned_output) __syncthreads();
    if (!computes) return;

    scale_sums(sums, scale);
    if (split.groups > 1) {
        float *to = split.run_at(column, group, 0, warp_row);
#pragma unroll
        for (int dx = 0; dx < SIDE; dx++) store_global<RUN>(to + dx * SIDE * TILE_PIXELS, sums[dx]);
    } else if (ALIGNED || aligned_output) {
        store_by_run<WIDTH>(p, tile, warp_row, sums);
    } else {
        store_by_pixel<WIDTH>(p, tile, warp_row, sums, shared + warp_row * SIDE * TILE_PIXELS);
    }
}

// A block for each tile and dx, with the same thread coordinates.
template <typename T, bool ALIGNED>
__global__ void __launch_bounds__(WARPS *WARP) add_groups(Forward<Planes<T>> p, Split split) {
    constexpr int WIDTH = WIDTH_FOR<ALIGNED>, AT_ONCE = 8;
    const ThreadCoord<WIDTH> coord;
    const int column = blockIdx.x / SIDE, dx = blockIdx.x % SIDE;
    const int y = blockIdx.y * Centre<WIDTH>::HEIGHT + coord.y, x = column * WIDTH + coord.x;
    const float *from = split.run_at(column, 0, dx, threadIdx.y);
    const int plane = plane_of(p, offset_row(threadIdx.y, coord.y), dx);
    T *to = p.output.at(blockIdx.z, plane, y, x);
    await_previous();
    if (plane < 0) return;
    Run sum{};
    for (int left = split.groups; left > 0; left -= AT_ONCE, from += AT_ONCE * TILE_SUMS) {
        Run parts[AT_ONCE];
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++)
            parts[k] = k < left ? load_pack<RUN>(from + k * TILE_SUMS) : Run{};
#pragma unroll
        for (int k = 0; k < AT_ONCE * RUN; k++) sum.at[k % RUN] += parts[k / RUN].at[k % RUN];
    }
    if constexpr (ALIGNED) {
        if (p.holds(y, x)) store_global<RUN>(to, sum.at);
    } else {
#pragma unroll
        for (int i = 0; i < RUN; i++)
            if (p.holds(y, x + i)) to[i] = T(sum.at[i]);
    }
}

struct Plan {
    bool aligned;
    dim3 tiles;
    Split split;
    size_t shared_bytes;

    template <typename Desc>
    Plan(const avk_call *call, const Desc &op)
        : aligned(has_aligned_runs(op.one) && has_aligned_runs(op.two) &&
                  has_aligned_runs(op.output)) {
        const Extent e(op.one, op.output);
        const int width = aligned ? WIDTH_FOR</*ALIGNED=*/true> : WIDTH_FOR</*ALIGNED=*/false>,
                  height = TILE_PIXELS / width;
        tiles = {unsigned(avk_ceil_div(e.width, width)), unsigned(avk_ceil_div(e.height, height)),
                 unsigned(e.batch)};
        const int area = TILE_PIXELS + (width + 2 * RADIUS) * (height + 2 * RADIUS);
        shared_bytes = avk_max(stages_for(aligned) * CHUNK * area, TILE_SUMS) * sizeof(float);
        split = {.across = tiles.x,
                 .parts = 1,
                 .groups = 1,
                 .group_channels = int(e.channels),
                 .partial = static_cast<float *>(call->workspace)};
        choose_split(device_of(call).multiprocessors, e.channels);
    }

    int64_t tile_count() const { return int64_t(tiles.x) * tiles.y * tiles.z; }

    // The split that ends soonest. Times are in units of what a whole block takes for one channel.
    void choose_split(int multiprocessors, int64_t channels) {
        constexpr double ONE_PART = 0.4, SECOND_KERNEL = 14, PARTIAL_TILE = 0.1;
        constexpr int MOST_GROUPS = 32;
        double least = INFINITY;
        for (int64_t groups = 1; groups <= MOST_GROUPS; groups++) {
            const int64_t each = avk_round_up(avk_ceil_div(channels, groups), CHUNK);
            const int64_t blocks = groups * tile_count();
            const int64_t together = avk_ceil_div(blocks, multiprocessors);
            if (together > BLOCKS_PER_MULTIPROCESSOR) break;
            const bool in_parts = blocks * PARTS <= multiprocessors;
            const double time = (in_parts ? ONE_PART : double(together)) * double(each) +
                                (groups > 1 ? SECOND_KERNEL + PARTIAL_TILE * double(blocks) : 0);
            if (time >= least) continue;
            least = time;
            split.parts = in_parts ? PARTS : 1;
            split.groups = unsigned(avk_ceil_div(channels, each));
            split.group_channels = int(each);
        }
    }
};

template <typename Op>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    return fits_forward(call, op);
}

template <typename Op>
size_t workspace(const avk_call *call) {
    const Plan plan(call, desc_of<typename Op::Forward>(call));
    const size_t groups = plan.split.groups;
    return groups == 1 ? 0 : groups * plan.tile_count() * TILE_SUMS * sizeof(float);
}

template <typename Op>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    const Plan plan(call, op);
    const dim3 tiles = plan.tiles, block{WARP, WARPS};
    const dim3 grid{tiles.x * plan.split.groups * plan.split.parts, tiles.y, tiles.z};
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Forward<Planes<T>> p(op);
        AVK_TRY(launch(call,
                       plan.aligned ? forward_tiles<Op, T, /*ALIGNED=*/true>
                                    : forward_tiles<Op, T, /*ALIGNED=*/false>,
                       {.grid = grid,
                        .block = block,
                        .shared_bytes = spreading_bytes(call, grid, plan.shared_bytes),
                        .awaits_previous = true},
                       p, plan.split, 1.f / float(p.channels), has_aligned_runs(op.output)));
        if (plan.split.groups == 1) return AVK_OK;
        return launch(
            call, plan.aligned ? add_groups<T, /*ALIGNED=*/true> : add_groups<T, /*ALIGNED=*/false>,
            {.grid = {tiles.x * SIDE, tiles.y, tiles.z}, .block = block, .awaits_previous = true},
            p, plan.split);
    });
}

} // namespace tiles

const avk_kernel costvol_tiles{
    .name = "tiles",
    .layout = AVK_UNIT_ROWS,
    .accepts = tiles::accepts<Distance>,
    .workspace = tiles::workspace<Distance>,
    .run = tiles::run<Distance>,
};
const avk_kernel correlation_tiles{
    .name = "tiles",
    .layout = AVK_UNIT_ROWS,
    .accepts = tiles::accepts<Product>,
    .workspace = tiles::workspace<Product>,
    .run = tiles::run<Product>,
};

} // namespace avk::volume
