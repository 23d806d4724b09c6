// What the plain-FMA sepconv kernels share: how a block walks its pixels' windows.
//
// A block has a tile of 32 x 32 pixels, and a thread a run of 4 or 8 along one axis. Along that
// axis the window is cut into chunks of TAPS, and the thread keeps a register for each pixel and
// tap of a chunk. Across it the window is walked line by line, while the other axis's taps stream
// in from global memory. The run's windows overlap, so a line of TAPS + RUN - 1 values from shared
// memory feeds TAPS RUN multiply-adds.
//
// The last chunk is moved back to end with the window, and so repeats some taps. Padding it instead
// would bring in values from outside the window, and a NaN among them would survive a zero weight.
#pragma once

#include "backends/cuda/device/strided_planes.cuh"
#include "backends/cuda/ops/sepconv/problem.cuh"

namespace avk::sepconv::tiled {

constexpr int TILE = 32;
// The lines of a window that are in shared memory together. Two blocks then fit a GeForce card's.
constexpr int BAND = 26;

// Chunk lengths. Each is 1 more than a multiple of 4, so that a line is whole float4s.
constexpr int SHORT_CHUNK = 5, MEDIUM_CHUNK = 13, LONG_CHUNK = 17;

// The axis of the runs and chunks.
enum Axis { DOWN, RIGHT };

struct Sizes {
    int channels, height, width;
    int along, across; // the taps on the runs' axis, and on the other

    Sizes(const avk_tensor &image, const avk_tensor &taps_along, const avk_tensor &taps_across)
        : channels(int(image.shape[1])), height(int(taps_along.shape[2])),
          width(int(taps_along.shape[3])), along(int(taps_along.shape[1])),
          across(int(taps_across.shape[1])) {}
};

// The grid of a kernel that gives each tile of `image` to `parts` neighbouring blocks, which then
// share what they read through the L2 cache.
struct Grid {
    int tile_height, tile_width;
    unsigned parts, columns, rows;
    int64_t blocks;

    Grid(const avk_tensor &image, int64_t parts, int tile_height = TILE, int tile_width = TILE)
        : tile_height(tile_height), tile_width(tile_width), parts(unsigned(parts)),
          columns(unsigned(avk_ceil_div(image.shape[3], tile_width))),
          rows(unsigned(avk_ceil_div(image.shape[2], tile_height))),
          blocks(parts * columns * rows * image.shape[0]) {}
    Launch launch(unsigned threads, size_t shared_bytes = 0) const {
        return {.grid = unsigned(blocks),
                .block = threads,
                .shared_bytes = shared_bytes,
                .awaits_previous = true};
    }
};

// A block's place in its Grid.
struct BlockCoord {
    int part, left, top;
    unsigned n;

    __device__ explicit BlockCoord(const Grid &grid, unsigned index = blockIdx.x) : n(index) {
        part = divmod(n, grid.parts);
        left = divmod(n, grid.columns) * grid.tile_width;
        top = divmod(n, grid.rows) * grid.tile_height;
    }
};

// A thread's pixels. Those outside the image read its edge and store nothing.
template <Axis AXIS, int RUN>
struct Run {
    int line, start; // in the tile: across the axis, and along it
    int y, x, height, width;

    __device__ Run(const BlockCoord &block, const Sizes &sizes)
        : line(AXIS == DOWN ? threadIdx.x % TILE : threadIdx.x / (TILE / RUN)),
          start(RUN * (AXIS == DOWN ? threadIdx.x / TILE : threadIdx.x % (TILE / RUN))),
          y(block.top + (AXIS == DOWN ? start : line)),
          x(block.left + (AXIS == DOWN ? line : start)), height(sizes.height), width(sizes.width) {}

    __device__ int row(int p) const { return AXIS == DOWN ? y + p : y; }
    __device__ int column(int p) const { return AXIS == DOWN ? x : x + p; }
    __device__ bool inside(int p) const { return row(p) < height && column(p) < width; }
};

// A run's elements in the planes of one tensor. Where `packed`, they move in one access.
template <typename T, int RUN>
struct RunView {
    T *corner;                          // the tile's, which is alike in all threads
    unsigned plane_bytes, offsets[RUN]; // in bytes
    bool packed, inside[RUN];

    template <Axis AXIS>
    __device__ RunView(const StridedPlanes<T> &tensor, const BlockCoord &block, int plane,
                       const Run<AXIS, RUN> &run, bool aligned = false)
        : corner(tensor.at(block.n, plane, block.top, block.left)), plane_bytes(tensor.plane_bytes),
          packed(AXIS == RIGHT && aligned && run.inside(RUN - 1)) {
#pragma unroll
        for (int p = 0; p < RUN; p++) {
            inside[p] = run.inside(p);
            offsets[p] = (min(run.row(p), run.height - 1) - block.top) * tensor.row_bytes +
                         (min(run.column(p), run.width - 1) - block.left) * tensor.column_bytes;
        }
    }
    __device__ T *at(int plane, int p) const {
        return advance(advance(corner, plane, plane_bytes), offsets[p], 1);
    }
    __device__ void load(int plane, T (&values)[RUN]) const {
#pragma unroll
        for (int p = 0; p < RUN; p++) values[p] = __ldg(at(plane, p));
    }
    // Loads the plane that the view starts at, and moves it on by one.
    __device__ void load_next(T (&values)[RUN]) {
#pragma unroll
        for (int p = 0; p < RUN; p++) values[p] = __ldg(advance(corner, offsets[p], 1));
        corner = advance(corner, 1, plane_bytes);
    }
    __device__ void store(int plane, const float (&values)[RUN]) const {
        if (packed) return store_global<RUN>(at(plane, 0), values);
#pragma unroll
        for (int p = 0; p < RUN; p++)
            if (inside[p]) *at(plane, p) = T(values[p]);
    }
};

// Whether RunView can address a tensor's tiles.
inline bool fits_tiles(const avk_tensor &tensor) {
    return !avk_present(&tensor) ||
           (fits_strided_planes(tensor) &&
            (avk_min(tensor.shape[2], TILE) * tensor.strides[2] +
             avk_min(tensor.shape[3], TILE) * tensor.strides[3]) <= INT32_MAX / 2);
}

// A compensated sum takes its terms in groups of at most KAHAN_GROUP, each a chain of
// multiply-adds. Kahan's method carries what adding one group rounds off into the next.
constexpr int KAHAN_GROUP = 4;

// `term` has had the old `excess` taken from it.
__device__ __forceinline__ void add_compensated(float &sum, float &excess, float term) {
    const float next = sum + term;
    excess = (next - sum) - term;
    sum = next;
}

// Chunk `index` of a window's side: its first tap, and how many of its taps an earlier one had.
template <int TAPS>
struct Chunk {
    int first, repeated;

    __device__ Chunk(int index, int taps)
        : first(min(index * TAPS, taps - TAPS)), repeated(index * TAPS - first) {}
};

// The input under a tile's windows in shared memory, for one chunk, one band of lines and GROUP
// channels. Places past the last window or the last channel repeat it.
template <Axis AXIS, int TAPS, int RUN, int GROUP>
struct Patch {
    static constexpr int THREADS = TILE * TILE / RUN, LENGTH = TILE + TAPS - 1;
    // An odd count of float4s avoids bank conflicts.
    static constexpr int PITCH = GROUP * LENGTH | 4;
    using Line = Pack<float, RUN + TAPS - 1>;
    static_assert(LENGTH % 4 == 0);

    static Launch launch(const Grid &grid, const Sizes &sizes) {
        const int64_t lines =
            avk_round_up(TILE + avk_min(sizes.across, BAND) - 1, AXIS == DOWN ? 1 : 4);
        return grid.launch(THREADS, lines * PITCH * sizeof(float));
    }
    __device__ static float *at(int line, int c, int place) {
        extern __shared__ float4 shared[];
        return reinterpret_cast<float *>(shared) + line * PITCH + c * LENGTH + place;
    }

    int first_line, lines;

    __device__ Patch(int first_line, const Sizes &sizes)
        : first_line(first_line), lines(min(BAND, sizes.across - first_line)) {}

    // A thread moves pieces of four rows of one column, a few at a time.
    template <typename T>
    __device__ void fill(const StridedPlanes<T> &input, const BlockCoord &block, const Sizes &sizes,
                         int first_channel, int first_tap) const {
        constexpr int PIECES = TAPS == SHORT_CHUNK ? 1 : 2;
        const int top = block.top + (AXIS == DOWN ? first_tap : first_line);
        const int left = block.left + (AXIS == DOWN ? first_line : first_tap);
        const int last_row = sizes.height + (AXIS == DOWN ? sizes.along : sizes.across) - 2;
        const int last_column = sizes.width + (AXIS == DOWN ? sizes.across : sizes.along) - 2;
        const unsigned columns = AXIS == DOWN ? TILE + lines - 1 : LENGTH;
        const unsigned count = columns * (AXIS == DOWN ? LENGTH / 4 : (TILE + lines - 1 + 3) / 4);
        __syncthreads();
#pragma unroll 1
        for (unsigned first = threadIdx.x; first < count; first += PIECES * THREADS) {
            T values[PIECES][GROUP][4] = {};
#pragma unroll
            for (int k = 0; k < PIECES; k++) {
                const unsigned piece = first + k * THREADS;
                if (piece >= count) break;
                const int column = piece % columns, row = piece / columns * 4;
                const T *head =
                    input.at(block.n, first_channel, 0, min(left + column, last_column));
#pragma unroll
                for (int r = 0; r < 4; r++) {
                    const T *from = advance(head, min(top + row + r, last_row), input.row_bytes);
#pragma unroll
                    for (int c = 0; c < GROUP; c++)
                        values[k][c][r] = *advance(from, min(c, sizes.channels - 1 - first_channel),
                                                   input.plane_bytes);
                }
            }
#pragma unroll
            for (int k = 0; k < PIECES; k++) {
                const unsigned piece = first + k * THREADS;
                if (piece >= count) break;
                const int column = piece % columns, row = piece / columns * 4;
#pragma unroll
                for (int c = 0; c < GROUP; c++) {
                    const T *quad = values[k][c];
                    if (AXIS == DOWN)
                        *reinterpret_cast<float4 *>(at(column, c, row)) = {quad[0], quad[1],
                                                                           quad[2], quad[3]};
#pragma unroll
                    for (int r = 0; r < 4; r++)
                        if (AXIS == RIGHT) *at(row + r, c, column) = quad[r];
                }
            }
        }
    }

    // Starts loading the taps of the next AHEAD lines, of the `left` that remain.
    template <typename T, int AHEAD>
    __device__ static void fetch(RunView<T, RUN> &streamed, int left, T (&coming)[AHEAD][RUN]) {
#pragma unroll
        for (int a = 0; a < AHEAD; a++)
            if (a < left) streamed.load_next(coming[a]);
    }

    // Calls body(values, weights) for each line of the run's windows. In channel c, pixel p has
    // values[c].at[p + k] under tap k of the chunk, and weights[p] is its tap for this line.
    //
    // Waiting for one load waits for all that are under way, so an iteration takes over all its
    // taps before it asks for the next one's.
    template <typename T, int AHEAD, typename Body>
    __device__ void walk(RunView<T, RUN> &streamed, T (&coming)[AHEAD][RUN],
                         const Run<AXIS, RUN> &run, const Body &body) const {
        const float *line = at(run.line, 0, run.start);
        __syncthreads();
#pragma unroll 1
        for (int left = lines; left > 0; left -= AHEAD, line += AHEAD * PITCH) {
            float weights[AHEAD][RUN];
#pragma unroll
            for (int a = 0; a < AHEAD; a++)
#pragma unroll
                for (int p = 0; p < RUN; p++) weights[a][p] = coming[a][p];
            if (left > AHEAD) fetch(streamed, left - AHEAD, coming);
#pragma unroll
            for (int a = 0; a < AHEAD; a++) {
                if (a >= left) break;
                Line values[GROUP];
#pragma unroll
                for (int c = 0; c < GROUP; c++)
                    values[c] = load_pack<RUN + TAPS - 1>(line + a * PITCH + c * LENGTH);
                body(values, weights[a]);
            }
        }
    }
};

template <int N>
using Constant = std::integral_constant<int, N>;

// Calls `body` with a value of the storage type, and the group of channels that wastes least.
template <typename Body>
avk_status with_type_and_group(const avk_call *call, int channels, const Body &body) {
    return with_storage_type(call->dtype, [&](auto type) {
        if (channels == 1) return body(type, Constant<1>{});
        if (avk_round_up(channels, 3) < avk_round_up(channels, 4)) return body(type, Constant<3>{});
        return body(type, Constant<4>{});
    });
}

// The input's gradient is tiled in other ways: one for any window, and one for windows of at most
// MEDIUM_CHUNK on each side. Both have tiles of at least INPUT_ROWS x TILE.
constexpr int INPUT_ROWS = MARKED_INPUT_ROWS;
avk_status run_input_gradient(const avk_call *call);
avk_status run_input_strips(const avk_call *call);

} // namespace avk::sepconv::tiled
