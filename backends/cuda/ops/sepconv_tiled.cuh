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

constexpr int TILE = 32, RUN = 4, THREADS = TILE * TILE / RUN;
constexpr int GROUP = 4; // channels that are in shared memory together
constexpr int BAND = 32; // the most lines of a window that are
constexpr int FEWEST_TAPS = 3;
#ifndef AH
#define AH 2
#endif
#ifndef AH5
#define AH5 3
#endif
#ifndef MB5
#define MB5 3
#endif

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
    Launch launch(unsigned threads = THREADS) const { return {unsigned(blocks), threads, 0, true}; }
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

// The input under a tile's windows, for one chunk, one band of lines and one group of channels.
template <Axis AXIS, int TAPS>
struct Patch {
    static constexpr int LENGTH = (TILE + TAPS - 1 + 3) / 4 * 4;
    static constexpr int PITCH = LENGTH | 4; // an odd count of float4s keeps lanes' banks apart
    static constexpr int READS = (RUN + TAPS - 1 + 3) / 4;
    alignas(16) float at[GROUP][TILE + BAND][PITCH];

    // A thread moves four rows of one column at a time. Places past the last window repeat it.
    template <typename T>
    __device__ void fill(const Planes<T> &input, const Block &block, const Sizes &sizes,
                         int first_channel, int first_tap, int first_line, int lines) {
        const int top = block.top + (AXIS == DOWN ? first_tap : first_line);
        const int left = block.left + (AXIS == DOWN ? first_line : first_tap);
        const int last_row = sizes.height + (AXIS == DOWN ? sizes.along : sizes.across) - 2;
        const int last_column = sizes.width + (AXIS == DOWN ? sizes.across : sizes.along) - 2;
        const unsigned columns = AXIS == DOWN ? TILE + lines - 1 : LENGTH;
        const unsigned quads = AXIS == DOWN ? LENGTH / 4 : (TILE + lines - 1 + 3) / 4;
        const int channels = sizes.channels - first_channel;
#pragma unroll 1
        for (unsigned item = threadIdx.x; item < columns * quads; item += THREADS) {
            const int column = item % columns, row = item / columns * 4;
            T values[GROUP][4] = {};
#pragma unroll
            for (int r = 0; r < 4; r++) {
                const T *from = input.at(block.n, first_channel, min(top + row + r, last_row),
                                         min(left + column, last_column));
#pragma unroll
                for (int c = 0; c < GROUP; c++)
                    if (c < channels) values[c][r] = *advance(from, c, input.plane_bytes);
            }
#pragma unroll
            for (int c = 0; c < GROUP; c++) {
                if (c >= channels) break;
                const float quad[4] = {values[c][0], values[c][1], values[c][2], values[c][3]};
                if (AXIS == DOWN) store_pack<4>(&at[c][column][row], quad);
#pragma unroll
                for (int r = 0; r < 4; r++)
                    if (AXIS == RIGHT) at[c][row + r][column] = quad[r];
            }
        }
    }

    // Calls body(c, values, weights) for each line of the run's windows and each channel of the
    // group. Pixel p has values[p + k] under tap k of the chunk, and weights[p] on this line.
    template <typename T, typename Body>
    __device__ __forceinline__ void walk(const Planes<T> &input, const RunView<T> &streamed,
                                         const Block &block, const Run<AXIS> &run,
                                         const Sizes &sizes, int first_channel, int first_tap,
                                         const Body &body) {
        constexpr int AHEAD = TAPS > 5 ? AH : AH5; // lines whose taps are on their way
        const int channels = sizes.channels - first_channel;
        int first_line = 0;
        do {
            const int lines = min(BAND, sizes.across - first_line);
            T coming[AHEAD][RUN];
#pragma unroll
            for (int a = 0; a < AHEAD; a++)
                streamed.load(first_line + min(a, lines - 1), coming[a]);
            __syncthreads();
            fill(input, block, sizes, first_channel, first_tap, first_line, lines);
            __syncthreads();
#pragma unroll 1
            for (int lap = 0; lap < lines; lap += AHEAD)
#pragma unroll
                for (int a = 0; a < AHEAD; a++) {
                    const int line = lap + a;
                    if (line >= lines) break;
                    const float weights[RUN] = {coming[a][0], coming[a][1], coming[a][2],
                                                coming[a][3]};
                    streamed.load(first_line + min(line + AHEAD, lines - 1), coming[a]);
#pragma unroll
                    for (int c = 0; c < GROUP; c++) {
                        if (c >= channels) break;
                        body(c, load_pack<4 * READS>(&at[c][run.line + line][run.start]).at,
                             weights);
                    }
                }
            first_line += BAND;
        } while (first_line < sizes.across);
    }
};

// Blocks that should fit a multiprocessor, which caps the registers.
constexpr int resident_blocks(int taps) {
    return taps > 5 ? 2 : MB5;
}

// Calls `body` with a value of the storage type and the chunk length for a side of `taps`.
template <typename Body>
avk_status with_type_and_chunk(const avk_call *call, int taps, const Body &body) {
    return with_storage_type(call->dtype, [&](auto type) {
        if (taps >= 13) return body(type, std::integral_constant<int, 13>{});
        if (taps >= 5) return body(type, std::integral_constant<int, 5>{});
        return body(type, std::integral_constant<int, FEWEST_TAPS>{});
    });
}

// The input's gradient, which is tiled another way.
Grid input_gradient_grid(const avk_sepconv_backward_desc &op);
avk_status run_input_gradient(const avk_call *call);

} // namespace avk::tiled
