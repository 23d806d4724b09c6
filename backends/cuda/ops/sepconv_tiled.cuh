// What the plain-FMA sepconv kernels share: how a block walks its pixels' windows.
//
// A block has a tile of 32 x 32 pixels, and a thread a run of four along one axis. Along that axis
// the window is cut into chunks of TAPS, and the thread keeps a register for each pixel and tap of
// a chunk. Across it the window is walked line by line, while the other axis's taps stream in from
// global memory. The run's four windows overlap, so a line of TAPS + 3 values from shared memory
// feeds 4 TAPS multiply-adds. That about balances the two units.
//
// The last chunk is moved back to end with the window, and so repeats some taps. Padding it instead
// would bring in values from outside the window, and a NaN among them would survive a zero weight.
#pragma once

#include "backends/cuda/planes.cuh"

namespace avk::tiled {

#ifndef RN
#define RN 4
#endif
#ifndef LT
#define LT 13
#endif
#ifndef AH
#define AH 2
#endif
#ifndef MB5
#define MB5 3
#endif
#ifndef FU
#define FU 2
#endif
constexpr int TILE = 32, RUN = RN, THREADS = TILE * TILE / RUN;
constexpr int BAND = 53; // the most lines of a window that are in shared memory together
constexpr int SHORT_CHUNK = 5, LONG_CHUNK = LT;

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
    unsigned parts, columns, rows;
    int64_t blocks;

    Grid(const avk_tensor &image, int64_t parts, int tile_height = TILE)
        : parts(unsigned(parts)), columns(unsigned(avk_ceil_div(image.shape[3], TILE))),
          rows(unsigned(avk_ceil_div(image.shape[2], tile_height))),
          blocks(parts * columns * rows * image.shape[0]) {}
    Launch launch(unsigned threads, size_t shared_bytes = 0) const {
        return {unsigned(blocks), threads, shared_bytes, true};
    }
};

// A block's place in its Grid.
struct Block {
    int part, left, top;
    unsigned n;

    __device__ explicit Block(const Grid &grid, int tile_height = TILE) : n(blockIdx.x) {
        part = peel(n, grid.parts);
        left = peel(n, grid.columns) * TILE;
        top = peel(n, grid.rows) * tile_height;
    }
};

// A thread's pixels. Those outside the image read its edge and store nothing.
template <Axis AXIS>
struct Run {
    int line, start; // in the tile: across the axis, and along it
    int y, x, height, width;

    __device__ Run(const Block &block, const Sizes &sizes)
        : line(AXIS == DOWN ? threadIdx.x % TILE : threadIdx.x / (TILE / RUN)),
          start(RUN * (AXIS == DOWN ? threadIdx.x / TILE : threadIdx.x % (TILE / RUN))),
          y(block.top + (AXIS == DOWN ? start : line)),
          x(block.left + (AXIS == DOWN ? line : start)), height(sizes.height), width(sizes.width) {}

    __device__ int row(int p) const { return AXIS == DOWN ? y + p : y; }
    __device__ int column(int p) const { return AXIS == DOWN ? x : x + p; }
    __device__ bool inside(int p) const { return row(p) < height && column(p) < width; }
};

// A run's elements in the planes of one tensor. Where `packed`, they move in one access.
template <typename T>
struct RunView {
    T *first[RUN];
    unsigned plane_bytes;
    bool packed, inside[RUN];

    template <Axis AXIS>
    __device__ RunView(const Planes<T> &tensor, unsigned n, const Run<AXIS> &run,
                       bool aligned = false)
        : plane_bytes(tensor.plane_bytes), packed(AXIS == RIGHT && aligned && run.inside(RUN - 1)) {
#pragma unroll
        for (int p = 0; p < RUN; p++) {
            inside[p] = run.inside(p);
            first[p] =
                tensor.at(n, 0, min(run.row(p), run.height - 1), min(run.column(p), run.width - 1));
        }
    }
    __device__ void load(int plane, T (&values)[RUN]) const {
#pragma unroll
        for (int p = 0; p < RUN; p++) values[p] = *advance(first[p], plane, plane_bytes);
    }
    __device__ void store(int plane, const float (&values)[RUN]) const {
        if (packed) return store_pack<RUN>(advance(first[0], plane, plane_bytes), values);
#pragma unroll
        for (int p = 0; p < RUN; p++)
            if (inside[p]) *advance(first[p], plane, plane_bytes) = T(values[p]);
    }
};

// Chunk `index` of a window's side: its first tap, and how many of its taps an earlier one had.
template <int TAPS>
struct Chunk {
    int first, repeated;

    __device__ Chunk(int index, int taps)
        : first(min(index * TAPS, taps - TAPS)), repeated(index * TAPS - first) {}
};

// The input under a tile's windows in shared memory, for one chunk, one band of lines and GROUP
// channels. Places past the last window or the last channel repeat it.
template <Axis AXIS, int TAPS, int GROUP>
struct Patch {
    static constexpr int LENGTH = TILE + TAPS - 1;
    static constexpr int PITCH =
        GROUP * LENGTH | 4; // an odd count of float4s avoids bank conflicts
    static constexpr int AHEAD = TAPS == LONG_CHUNK ? AH : 3; // lines whose taps are on their way
    static_assert(LENGTH % 4 == 0);

    static size_t bytes(const Sizes &sizes) {
        return avk_round_up(TILE + avk_min(sizes.across, BAND) - 1, 4) * PITCH * sizeof(float);
    }
    __device__ static float *at(int line, int c, int place) {
        extern __shared__ float4 shared[];
        return reinterpret_cast<float *>(shared) + line * PITCH + c * LENGTH + place;
    }

    int first_line, lines;

    __device__ Patch(int first_line, const Sizes &sizes)
        : first_line(first_line), lines(min(BAND, sizes.across - first_line)) {}

    // A thread moves pieces of four rows of one column, two at a time.
    template <typename T>
    __device__ void fill(const Planes<T> &input, const Block &block, const Sizes &sizes,
                         int first_channel, int first_tap) const {
        constexpr int PIECES = FU;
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

    // Starts loading the taps of the first lines.
    template <typename T>
    __device__ void prime(const RunView<T> &streamed, T (&coming)[AHEAD][RUN]) const {
#pragma unroll
        for (int a = 0; a < AHEAD; a++) streamed.load(first_line + min(a, lines - 1), coming[a]);
    }

    // Calls body(c, values, weights) for each line of the run's windows and each channel. Pixel p
    // has values[p + k] under tap k of the chunk, and weights[p] is its tap for this line.
    template <typename T, typename Body>
    __device__ void walk(const RunView<T> &streamed, T (&coming)[AHEAD][RUN], const Run<AXIS> &run,
                         const Body &body) const {
        __syncthreads();
#pragma unroll 1
        for (int lap = 0; lap < lines; lap += AHEAD)
#pragma unroll
            for (int a = 0; a < AHEAD; a++) {
                const int line = lap + a;
                if (line >= lines) break;
                float weights[RUN];
#pragma unroll
                for (int p = 0; p < RUN; p++) weights[p] = coming[a][p];
#pragma unroll
                for (int c = 0; c < GROUP; c++)
                    body(c, load_pack<RUN + TAPS - 1>(at(run.line + line, c, run.start)).at,
                         weights);
                streamed.load(first_line + min(line + AHEAD, lines - 1), coming[a]);
            }
    }
};

// Blocks that should fit a multiprocessor, which caps the registers.
constexpr int resident_blocks(int taps) {
    return taps == LONG_CHUNK ? 2 : MB5;
}

template <int N>
using Constant = std::integral_constant<int, N>;

// Calls `body` with a value of the storage type, the chunks' length and the channels in a group.
template <typename Body>
avk_status with_shape(const avk_call *call, const Sizes &sizes, const Body &body) {
    return with_storage_type(call->dtype, [&](auto type) {
        const auto with_group = [&](auto taps) {
            if (sizes.channels == 1) return body(type, taps, Constant<1>{});
            if (avk_round_up(sizes.channels, 3) < avk_round_up(sizes.channels, 4))
                return body(type, taps, Constant<3>{});
            return body(type, taps, Constant<4>{});
        };
        return sizes.along < LONG_CHUNK ? with_group(Constant<SHORT_CHUNK>{})
                                        : with_group(Constant<LONG_CHUNK>{});
    });
}

// The input's gradient, which is tiled another way.
Grid input_gradient_grid(const avk_sepconv_backward_desc &op);
avk_status run_input_gradient(const avk_call *call);

} // namespace avk::tiled
