// output[y,x]^2 = the least cost[v,u] + (y - v)^2 + (x - u)^2, down the columns and then along the
// rows.
//
// On one line, the source that gives the least never moves back as the pixel moves on. So a line is
// solved in levels, a launch for each: every 1024th pixel against all sources, say, then every
// 32nd, then all. Each searches only between the sources of the two solved pixels around it, so a
// level reads every source about once, whatever the mask.
//
// Block:  eight independent warps. On the coarser levels they share one range.
// Warp:   32 pixels of one level, and their range of sources, 32 in each iteration.
// Thread: one of those pixels.
// Shared: on the coarser levels, each warp's results.
//
// A warp leaves all but the start of a long range to a further launch, in pieces.
#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/ops/distance_transform/problem.cuh"

namespace avk::distance_transform {
namespace levels {

constexpr int WARPS = 8, THREADS = WARPS * WARP;
constexpr int PIECE = 1024;     // the most sources that one warp searches
constexpr int MOST_LEVELS = 12; // in both passes

// As a 64-bit integer it is ordered by the square, and then by the source.
struct alignas(8) Nearest {
    int source;
    float square; // minus infinity stands for NaN, and so wins everywhere
};

struct Piece {
    unsigned group;
    int last;
};

// One level of one pass. Its groups of pixels are numbered across the lines that lie side by side
// in memory, then along them, and then through the rest.
struct Level {
    AnyView<float> mask;
    float cap;
    const Nearest *columns; // the first pass's results; null during it
    Nearest *found;
    int length, spacing;
    FastDivmod side_by_side, groups;
    unsigned count;
    Piece *pieces;
    unsigned *piece_count, room;

    __device__ bool is_first() const { return int64_t(spacing) * WARP >= length; }
};

struct Group {
    const Level &level;
    unsigned outer, inner;
    int start, pixel; // the warp's first, and this lane's own
    bool solves;

    __device__ Group(const Level &level, unsigned index) : level(level), outer(index) {
        inner = level.side_by_side.divmod(outer);
        start = int(level.groups.divmod(outer) * WARP * level.spacing);
        const int64_t own = start + int64_t(threadIdx.x % WARP) * level.spacing;
        solves = own < level.length && (own > start || level.is_first());
        pixel = int(min(own, int64_t(level.length)));
    }

    __device__ unsigned offset(int at) const {
        return (outer * level.length + at) * level.side_by_side.value + inner;
    }

    __device__ float height(int source, int last) const {
        if (source > last) return INFINITY;
        if (level.columns) return level.columns[offset(source)].square;
        const float mask = level.mask(outer, source, inner);
        return isnan(mask) ? -INFINITY : (1 - __saturatef(mask)) * level.cap;
    }

    __device__ Nearest search(int first, int last) const {
        constexpr int AT_ONCE = 8;
        const int lane = threadIdx.x % WARP;
        Nearest best{first, INFINITY};
        for (float coming = height(first + lane, last); first <= last;) {
            const float heights = coming;
            coming = height(first + WARP + lane, last);
            for (int from = 0; from < WARP && first <= last; from += AT_ONCE, first += AT_ONCE) {
                const float away = float(pixel - first);
                int winner = -1;
#pragma unroll
                for (int k = 0; k < AT_ONCE; k++) {
                    const float square =
                        fmaf(away - k, away - k, __shfl_sync(ALL_LANES, heights, from + k));
                    if (square < best.square) best.square = square, winner = k;
                }
                if (winner >= 0) best.source = first + winner;
            }
        }
        return best;
    }
};

// Lists as many whole pieces from the end of a range as there is room for, and returns its new end.
__device__ int leave_pieces(const Level &level, unsigned group, int first, int last) {
    const unsigned wanted = (last - first) / PIECE, lane = threadIdx.x % WARP;
    if (!wanted) return last;
    const unsigned slot =
        __shfl_sync(ALL_LANES, lane ? 0 : atomicAdd(level.piece_count, wanted), 0);
    const unsigned listed = slot < level.room ? min(wanted, level.room - slot) : 0;
    for (unsigned k = lane; k < listed; k += WARP)
        level.pieces[slot + k] = {group, last - int(k) * PIECE};
    return last - int(listed) * PIECE;
}

// The whole block searches one range, and its first warp gets the result.
__device__ Nearest search_together(const Group &group, unsigned index, int first, int last) {
    __shared__ Nearest parts[WARPS][WARP];
    __shared__ int kept;
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    if (warp == 0) {
        const int end = leave_pieces(group.level, index, first, last);
        if (lane == 0) kept = end;
    }
    __syncthreads();
    const int each = (kept - first) / WARPS + 1, start = first + warp * each;
    Nearest best = parts[warp][lane] = group.search(start, min(start + each - 1, kept));
    __syncthreads();
    for (int other = 1; warp == 0 && other < WARPS; other++)
        if (parts[other][lane].square < best.square) best = parts[other][lane];
    return best;
}

template <bool TOGETHER>
__global__ void __launch_bounds__(THREADS) distance_level(const __grid_constant__ Level level) {
    const unsigned index = TOGETHER ? blockIdx.x : blockIdx.x * WARPS + threadIdx.x / WARP;
    await_previous();
    if (index >= level.count) return;
    const Group group(level, index);
    int first = 0, last = level.length - 1;
    if (!level.is_first()) {
        first = level.found[group.offset(group.start)].source;
        if (const int64_t next = group.start + int64_t(level.spacing) * WARP; next < level.length)
            last = level.found[group.offset(int(next))].source;
    }
    // Rounding may exchange the two, where both are as near.
    const int low = min(first, last), high = max(first, last);
    const Nearest best = TOGETHER ? search_together(group, index, low, high)
                                  : group.search(low, leave_pieces(level, index, low, high));
    if (group.solves && (!TOGETHER || threadIdx.x < WARP))
        level.found[group.offset(group.pixel)] = best;
}

__global__ void __launch_bounds__(THREADS) distance_pieces(const __grid_constant__ Level level) {
    await_previous();
    const unsigned count = min(*level.piece_count, level.room);
    for (unsigned at = blockIdx.x * WARPS + threadIdx.x / WARP; at < count;
         at += gridDim.x * WARPS) {
        const Piece piece = level.pieces[at];
        const Group group(level, piece.group);
        const Nearest best = group.search(piece.last - PIECE + 1, piece.last);
        if (group.solves)
            atomicMin(reinterpret_cast<long long *>(level.found + group.offset(group.pixel)),
                      reinterpret_cast<const long long &>(best));
    }
}

__global__ void __launch_bounds__(THREADS)
    distance_roots(const Nearest *found, AnyView<float> output, FastDivmod height, FastDivmod width,
                   unsigned count) {
    unsigned n = blockIdx.x * THREADS + threadIdx.x;
    await_previous();
    if (n >= count) return;
    const float root = sqrtf(found[n].square);
    const unsigned x = width.divmod(n), y = height.divmod(n);
    output.store(root, n, y, x);
}

int64_t pixel_count(const avk_call *call) {
    return avk_element_count(&desc_of<avk_distance_transform_desc>(call).mask);
}

bool accepts(const avk_call *call) {
    return call->dtype != AVK_FLOAT64 && pixel_count(call) <= INT32_MAX;
}

// Both passes' results, the pieces, and each level's count of them.
size_t workspace(const avk_call *call) {
    const auto pixels = size_t(pixel_count(call));
    return 2 * pixels * sizeof(Nearest) + pixels / PIECE * sizeof(Piece) +
           MOST_LEVELS * sizeof(unsigned);
}

Launch for_warps(int64_t warps) {
    return {
        .grid = unsigned(avk_ceil_div(warps, WARPS)), .block = THREADS, .awaits_previous = true};
}

avk_status run_pass(const avk_call *call, Level &level) {
    for (level.spacing = 1; int64_t(level.spacing) * WARP < level.length;) level.spacing *= WARP;
    for (; level.spacing; level.spacing /= WARP, level.piece_count++) {
        level.groups = FastDivmod(avk_ceil_div(level.length, int64_t(level.spacing) * WARP));
        level.count = unsigned(pixel_count(call) / level.length * level.groups.value);
        const bool together = level.spacing > 1 && level.length > WARPS * WARP;
        AVK_TRY(launch(call, together ? distance_level<true> : distance_level<false>,
                       for_warps(int64_t(level.count) * (together ? WARPS : 1)), level));
        if (level.length > PIECE)
            AVK_TRY(launch(call, distance_pieces, for_warps(level.room), level));
    }
    return AVK_OK;
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_distance_transform_desc>(call);
    const int64_t height = op.mask.shape[1], width = op.mask.shape[2], pixels = pixel_count(call);
    auto *columns = static_cast<Nearest *>(call->workspace), *rows = columns + pixels;
    auto *pieces = reinterpret_cast<Piece *>(rows + pixels);
    Level level{.mask = op.mask,
                .cap = float(height * height + width * width),
                .found = columns,
                .length = int(height),
                .side_by_side = FastDivmod(width),
                .groups = FastDivmod(1),
                .pieces = pieces,
                .piece_count = reinterpret_cast<unsigned *>(pieces + pixels / PIECE),
                .room = unsigned(pixels / PIECE)};
    if (avk_max(height, width) > PIECE)
        AVK_TRY(
            avk_cuda_copy_bytes(call, level.piece_count, nullptr, MOST_LEVELS * sizeof(unsigned)));
    AVK_TRY(run_pass(call, level));
    level.columns = columns, level.found = rows;
    level.length = int(width), level.side_by_side = FastDivmod(1);
    AVK_TRY(run_pass(call, level));
    return launch(call, distance_roots, for_warps(avk_ceil_div(pixels, WARP)), rows, op.output,
                  FastDivmod(height), FastDivmod(width), unsigned(pixels));
}

} // namespace levels

const avk_kernel levels_kernel{
    .name = "levels",
    .layout = AVK_ANY_STRIDES,
    .accepts = levels::accepts,
    .workspace = levels::workspace,
    .run = levels::run,
};

} // namespace avk::distance_transform
