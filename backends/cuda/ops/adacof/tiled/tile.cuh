// The tile that AdaCoF's tiled kernels share.
//
// Nearly all the bytes are weights and offsets, which stream through once, a few taps at a time.
// What stands in their way is the gather of four corners for each tap and channel. So a block keeps
// the patch of the input around its tile in shared memory, with the edge repeated where the patch
// leaves the image. There a tap needs no clamp, and its corners are at fixed distances from one
// address. A tap that lands outside the patch goes to global memory.
#pragma once

#include "backends/cuda/device/planes.cuh"
#include "backends/cuda/ops/adacof/problem.cuh"

namespace avk::adacof::tiled {

constexpr int TILE = WARP, PATCH = 2 * TILE, PATCH_AREA = PATCH * PATCH;
constexpr int THREADS = 512, WARPS = THREADS / WARP, RESIDENT_BLOCKS = 2;
constexpr int GROUP = 4; // channels in shared memory: 64 KB
constexpr int BATCH = 5; // taps that are loaded together

template <typename T>
struct Problem {
    Planes<T> input, weight, offset_y, offset_x;
    Sizes sizes;
    unsigned groups, tile_columns, tile_rows;
    int margin; // from the patch's corner to the tile's, which centres the taps' places in it

    template <typename Desc>
    explicit Problem(const Desc &op)
        : input(op.input), weight(op.weight), offset_y(op.offset_y), offset_x(op.offset_x),
          sizes(op), groups(unsigned(avk_ceil_div(sizes.channels, GROUP))),
          tile_columns(unsigned(avk_ceil_div(sizes.width, TILE))),
          tile_rows(unsigned(avk_ceil_div(sizes.height, TILE))),
          margin((PATCH - TILE - (sizes.side - 1) * sizes.dilation) / 2) {}

    int64_t blocks(int64_t batch) const { return batch * groups * tile_columns * tile_rows; }
    Launch launch(int64_t batch) const {
        return {.grid = unsigned(blocks(batch)),
                .block = THREADS,
                .shared_bytes = size_t(avk_min(sizes.channels, GROUP)) * PATCH_AREA * sizeof(float),
                .awaits_previous = true};
    }
};

struct Tap {
    int index;
    float weight;
    Mix<float> mix;
    int row, column; // its place without offsets
    int down, right; // the offsets' whole parts
};

// A block's tile, channels and patch.
template <typename T>
struct Tile {
    const Problem<T> &p;
    float *patch;
    unsigned n;
    int first_channel, channels, left, top;

    __device__ explicit Tile(const Problem<T> &p) : p(p), n(blockIdx.x) {
        extern __shared__ float shared[];
        patch = shared;
        first_channel = divmod(n, p.groups) * GROUP;
        channels = int(p.sizes.channels) - first_channel;
        left = divmod(n, p.tile_columns) * TILE;
        top = divmod(n, p.tile_rows) * TILE;
    }

    template <typename Body>
    __device__ void for_each_channel(const Body &body) const {
#pragma unroll
        for (int c = 0; c < GROUP; c++)
            if (c < channels) body(c);
    }

    // Calls body(place in the patch, element of `image`) across the block, and waits for it all.
    template <typename Element, typename Body>
    __device__ void for_each_place(const Planes<Element> &image, const Body &body) const {
        constexpr int ROWS = THREADS / PATCH;
        const int x = corner_at(left, int(threadIdx.x % PATCH) - p.margin, 0, p.sizes.columns);
        for (int c = 0; c < min(channels, GROUP); c++) {
            Element *column = image.at(n, first_channel + c, 0, x);
#pragma unroll
            for (int row = 0; row < PATCH; row += ROWS) {
                const int y =
                    corner_at(top, row + int(threadIdx.x / PATCH) - p.margin, 0, p.sizes.rows);
                body(patch[c * PATCH_AREA + row * PATCH + threadIdx.x],
                     *advance(column, y, image.row_bytes));
            }
        }
        __syncthreads();
    }

    __device__ void load_patch() const {
        for_each_place(p.input, [](float &place, const T &element) { place = element; });
    }

    template <typename Body>
    __device__ void for_each_pixel(const Body &body) const {
        const int x = left + threadIdx.x % WARP, end = min(top + TILE, p.sizes.height);
        if (x >= p.sizes.width) return;
#pragma unroll 1
        for (int y = top + threadIdx.x / WARP; y < end; y += WARPS) body(y, x);
    }

    template <typename Body>
    __device__ void for_each_tap(int y, int x, const Body &body) const {
        const int taps = p.sizes.side * p.sizes.side, end = x + p.sizes.side * p.sizes.dilation;
        const T *weights = p.weight.at(n, 0, y, x);
        const T *downs = p.offset_y.at(n, 0, y, x), *rights = p.offset_x.at(n, 0, y, x);
        int row = y, column = x;
#pragma unroll 1
        for (int first = 0; first < taps; first += BATCH) {
            T weight[BATCH], down[BATCH], right[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                const int t = min(first + k, taps - 1);
                weight[k] = *advance(weights, t, p.weight.plane_bytes);
                down[k] = *advance(downs, t, p.offset_y.plane_bytes);
                right[k] = *advance(rights, t, p.offset_x.plane_bytes);
            }
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                if (first + k >= taps) break;
                const float dy = down[k], dx = right[k];
                body(Tap{first + k, weight[k], {dy, dx}, row, column, whole_of(dy), whole_of(dx)});
                column += p.sizes.dilation;
                if (column == end) column = x, row += p.sizes.dilation;
            }
        }
    }

    // The place of the tap's first corner in the patch; negative if it lands outside.
    __device__ int in_patch(const Tap &tap) const {
        const unsigned row = unsigned(tap.row - top + p.margin) + tap.down;
        const unsigned column = unsigned(tap.column - left + p.margin) + tap.right;
        return max(row, column) < PATCH - 1 ? int(row * PATCH + column) : -1;
    }

    // Calls body(c, corner, element) with the patch's elements, or else with those of `image`.
    template <typename Element, typename Body>
    __device__ void for_each_corner(const Tap &tap, const Planes<Element> &image,
                                    const Body &body) const {
        if (const int place = in_patch(tap); place >= 0) {
            float *first = patch + place;
            for_each_channel([&](int c) {
#pragma unroll
                for (int k = 0; k < CORNERS; k++)
                    body(c, k, first[c * PATCH_AREA + k / 2 * PATCH + k % 2]);
            });
            return;
        }
        Element *corners[CORNERS];
#pragma unroll
        for (int k = 0; k < CORNERS; k++)
            corners[k] =
                image.at(n, first_channel, corner_at(tap.row, tap.down, k / 2, p.sizes.rows),
                         corner_at(tap.column, tap.right, k % 2, p.sizes.columns));
        for_each_channel([&](int c) {
#pragma unroll
            for (int k = 0; k < CORNERS; k++)
                body(c, k, *advance(corners[k], c, image.plane_bytes));
        });
    }

    __device__ void load_grads(const Planes<T> &grad_output, int y, int x, float *grads) const {
        for_each_channel([&](int c) { grads[c] = *grad_output.at(n, first_channel + c, y, x); });
    }
};

template <typename Desc>
bool accepts_inputs(const avk_call *call, const Desc &op) {
    for (const avk_tensor *tensor : {&op.input, &op.weight, &op.offset_y, &op.offset_x})
        if (!fits_planes(*tensor)) return false;
    return call->dtype != AVK_FLOAT64 && Problem<float>(op).blocks(op.input.shape[0]) <= MAX_GRID_X;
}

} // namespace avk::adacof::tiled
