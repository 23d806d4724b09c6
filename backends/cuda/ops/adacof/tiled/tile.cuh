// The tile that AdaCoF's tiled kernels share.
//
// Nearly all the bytes are weights and offsets, which stream through once, a few taps at a time.
// What stands in their way is the gather of four corners for each tap and channel. So a block keeps
// the patch of the input around its tile in shared memory, with the edge repeated where the patch
// leaves the image. There a tap needs no clamp, and its corners are at fixed distances from one
// address. A tap that lands outside the patch goes to global memory.
#pragma once

#include "backends/cuda/ops/adacof/problem.cuh"
#include "backends/cuda/ops/adacof/tiled/batch.cuh"

namespace avk::adacof::tiled {

constexpr int TILE = WARP, PATCH = 2 * TILE, PATCH_AREA = PATCH * PATCH;
constexpr int THREADS = 512, WARPS = THREADS / WARP, RESIDENT_BLOCKS = 2;
constexpr int GROUP = 4; // channels in shared memory: 64 KB

template <typename T>
struct Problem {
    StridedPlanes<T> input, weight, offset_y, offset_x;
    Sizes sizes;
    unsigned groups, tile_columns, tile_rows;
    int margin; // from the patch's corner to the tile's, which centres the taps' places in it
    FastDivmod per_pixel{sizes.side * sizes.side}, per_row{sizes.side}; // taps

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
template <typename T, bool TURNED>
struct Tile {
    using Batch = tiled::Batch<T, TURNED>;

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
    __device__ void for_each_place(const StridedPlanes<Element> &image, const Body &body) const {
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
        const int x = min(left + int(threadIdx.x % WARP), p.sizes.width - 1);
#pragma unroll 1
        for (int y = top + threadIdx.x / WARP; y < min(top + TILE, p.sizes.height); y += WARPS)
            body(Pixel{n, y, x, p.sizes.width - left});
    }

    __device__ int taps() const { return p.sizes.side * p.sizes.side; }

    template <typename Body>
    __device__ void for_each_tap(const Pixel &pixel, const Body &body) const {
        const int end = pixel.x + p.sizes.side * p.sizes.dilation;
        int row = pixel.y, column = pixel.x;
#pragma unroll 1
        for (int first = 0; first < taps(); first += Batch::SIZE) {
            Batch weight, down, right;
            weight.load(p.weight, pixel, first, taps());
            down.load(p.offset_y, pixel, first, taps());
            right.load(p.offset_x, pixel, first, taps());
            weight.turn(), down.turn(), right.turn();
#pragma unroll
            for (int k = 0; k < Batch::SIZE; k++) {
                if (first + k >= taps()) break;
                const float dy = down.at[k], dx = right.at[k];
                body(Tap{
                    first + k, weight.at[k], {dy, dx}, row, column, whole_of(dy), whole_of(dx)});
                column += p.sizes.dilation;
                if (column == end) column = pixel.x, row += p.sizes.dilation;
            }
        }
    }

    // Calls body(pixel, tap, the pixel's grads) for the backward. With ALONG_MEMORY, a warp takes a
    // row's channels-last taps as they lie, so that it can write whole lines of their gradients.
    template <bool ALONG_MEMORY, typename Body>
    __device__ void for_each_graded_tap(const StridedPlanes<T> &grad_output,
                                        const Body &body) const {
        const auto grads_of = [&](const Pixel &pixel) {
            Pack<float, GROUP> grads{};
            for_each_channel([&](int c) {
                grads.at[c] = *grad_output.at(n, first_channel + c, pixel.y, pixel.x);
            });
            return grads;
        };
        for_each_pixel([&](const Pixel &own) {
            const auto grads = grads_of(own);
            if constexpr (ALONG_MEMORY) {
                for_each_tap_in_row(own, [&](const Pixel &pixel, const Tap &tap, bool exists) {
                    Pack<float, GROUP> theirs;
#pragma unroll
                    for (int c = 0; c < GROUP; c++)
                        theirs.at[c] = __shfl_sync(ALL_LANES, grads.at[c], pixel.x - left);
                    if (exists) body(pixel, tap, theirs.at);
                });
            } else if (TURNED || own.exists()) {
                for_each_tap(own, [&](const Tap &tap) {
                    if (own.exists()) body(own, tap, grads.at);
                });
            }
        });
    }

    template <typename Body>
    __device__ void for_each_tap_in_row(const Pixel &row, const Body &body) const {
        constexpr int AT_ONCE = 4;
        const int count = min(row.room, TILE) * taps(), lane = threadIdx.x % WARP;
        const auto locate = [&](int item, unsigned &tap) {
            unsigned column = min(item, count - 1);
            tap = p.per_pixel.divmod(column);
            return Pixel{n, row.y, left + int(column), row.room};
        };
#pragma unroll 1
        for (int first = 0; first < count; first += AT_ONCE * WARP) {
            T weight[AT_ONCE], down[AT_ONCE], right[AT_ONCE];
            unsigned tap;
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++) {
                const int x = locate(first + k * WARP + lane, tap).x;
                weight[k] = *p.weight.at(n, tap, row.y, x);
                down[k] = *p.offset_y.at(n, tap, row.y, x),
                right[k] = *p.offset_x.at(n, tap, row.y, x);
            }
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++) {
                if (first + k * WARP >= count) break;
                const Pixel pixel = locate(first + k * WARP + lane, tap);
                const int i = p.per_row.quotient(tap), j = tap - i * p.sizes.side;
                const float dy = down[k], dx = right[k];
                body(pixel,
                     Tap{int(tap),
                         weight[k],
                         {dy, dx},
                         pixel.y + i * p.sizes.dilation,
                         pixel.x + j * p.sizes.dilation,
                         whole_of(dy),
                         whole_of(dx)},
                     first + k * WARP + lane < count);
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
    __device__ void for_each_corner(const Tap &tap, const StridedPlanes<Element> &image,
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
};

template <typename Desc>
bool accepts_inputs(const avk_call *call, const Desc &op) {
    for (const avk_tensor *tensor : {&op.input, &op.weight, &op.offset_y, &op.offset_x})
        if (!fits_strided_planes(*tensor)) return false;
    return call->dtype != AVK_FLOAT64 && Problem<float>(op).blocks(op.input.shape[0]) <= MAX_GRID_X;
}

// Calls `body` with a value of the storage type, and whether the taps are to be turned.
template <typename Body>
avk_status with_type_and_order(const avk_call *call, const avk_tensor &offsets, const Body &body) {
    return with_storage_type(call->dtype, [&](auto type) {
        const bool is_last = offsets.strides[1] == 1 && offsets.strides[3] > 1;
        return is_last ? body(type, std::true_type{}) : body(type, std::false_type{});
    });
}

} // namespace avk::adacof::tiled
