// output[c,y,x] = sum over taps t of weight[t,y,x] bilinear(input[c], tap t's place + its offsets),
// and its gradients.
//
// Nearly all the bytes are weights and offsets, which stream through once, a few taps at a time.
// What stands in their way is the gather of four corners for each tap and channel. So a block has a
// tile of 32 x 32 pixels, and keeps the 64 x 64 patch of the input around it in shared memory, with
// the edge repeated where the patch leaves the image. There a tap needs no clamp, and its corners
// are at fixed distances from one address. A tap that lands outside the patch goes to global
// memory.
//
// The input's gradient is the same walk in reverse: it adds to a patch, and then that to the sums.
#include "backends/cuda/device/planes.cuh"
#include "backends/cuda/ops/adacof/problem.cuh"

namespace avk {
namespace adacof {
namespace {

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
        return {unsigned(blocks(batch)), THREADS,
                size_t(avk_min(sizes.channels, GROUP)) * PATCH_AREA * sizeof(float), true};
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

    // Calls body(c, corner, element) with the patch's elements, or else with those of `image`.
    template <typename Element, typename Body>
    __device__ void for_each_corner(const Tap &tap, const Planes<Element> &image,
                                    const Body &body) const {
        const unsigned row = unsigned(tap.row - top + p.margin) + tap.down;
        const unsigned column = unsigned(tap.column - left + p.margin) + tap.right;
        if (max(row, column) < PATCH - 1) {
            float *first = patch + row * PATCH + column;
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

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    adacof_tiles(const __grid_constant__ Problem<T> p, Planes<T> output) {
    const Tile<T> tile(p);
    await_previous();
    tile.load_patch();
    tile.for_each_pixel([&](int y, int x) {
        float sums[GROUP] = {};
        tile.for_each_tap(y, x, [&](const Tap &tap) {
            float shares[CORNERS];
#pragma unroll
            for (int k = 0; k < CORNERS; k++) shares[k] = tap.mix.share(k, tap.weight);
            tile.for_each_corner(tap, p.input, [&](int c, int k, float value) {
                sums[c] = fmaf(shares[k], value, sums[c]);
            });
        });
        tile.for_each_channel(
            [&](int c) { *output.at(tile.n, tile.first_channel + c, y, x) = T(sums[c]); });
    });
}

// For one group of channels only.
template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    adacof_tap_gradients(const __grid_constant__ Problem<T> p, Planes<T> grad_output,
                         Planes<T> grad_weight, Planes<T> grad_offset_y, Planes<T> grad_offset_x) {
    const Tile<T> tile(p);
    await_previous();
    tile.load_patch();
    tile.for_each_pixel([&](int y, int x) {
        float grads[GROUP] = {};
        tile.load_grads(grad_output, y, x, grads);
        tile.for_each_tap(y, x, [&](const Tap &tap) {
            float sums[CORNERS] = {};
            tile.for_each_corner(tap, p.input, [&](int c, int k, float value) {
                sums[k] = fmaf(grads[c], value, sums[k]);
            });
            const auto store = [&](const Planes<T> &to, float value) {
                if (to) *advance(to.at(tile.n, 0, y, x), tap.index, to.plane_bytes) = T(value);
            };
            store(grad_weight, tap.mix.value(sums));
            store(grad_offset_y, tap.weight * tap.mix.slope_down(sums));
            store(grad_offset_x, tap.weight * tap.mix.slope_right(sums));
        });
    });
}

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    adacof_input_gradient(const __grid_constant__ Problem<T> p, Planes<T> grad_output,
                          Planes<float> sums) {
    const Tile<T> tile(p);
    await_previous();
    tile.for_each_place(sums, [](float &place, float &) { place = 0; });
    tile.for_each_pixel([&](int y, int x) {
        float grads[GROUP] = {};
        tile.load_grads(grad_output, y, x, grads);
        tile.for_each_tap(y, x, [&](const Tap &tap) {
            tile.for_each_corner(tap, sums, [&](int c, int k, float &sum) {
                atomicAdd(&sum, grads[c] * tap.mix.share(k, tap.weight));
            });
        });
    });
    __syncthreads();
    tile.for_each_place(sums, [](float &place, float &sum) {
        if (place != 0) atomicAdd(&sum, place);
    });
}

template <typename Desc>
bool accepts_inputs(const avk_call *call, const Desc &op) {
    for (const avk_tensor *tensor : {&op.input, &op.weight, &op.offset_y, &op.offset_x})
        if (!fits_planes(*tensor)) return false;
    return call->dtype != AVK_FLOAT64 && Problem<float>(op).blocks(op.input.shape[0]) <= MAX_GRID_X;
}

bool accepts_forward(const avk_call *call) {
    const auto &op = desc_of<avk_adacof_desc>(call);
    return accepts_inputs(call, op) && fits_planes(op.output);
}

avk_status run_forward(const avk_call *call) {
    const auto &op = desc_of<avk_adacof_desc>(call);
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Problem<T> p(op);
        return launch(call, adacof_tiles<T>, p.launch(op.input.shape[0]), p, op.output);
    });
}

bool wants_taps(const avk_adacof_backward_desc &op) {
    return avk_present(&op.grad_weight) || avk_present(&op.grad_offset_y) ||
           avk_present(&op.grad_offset_x);
}

bool accepts_backward(const avk_call *call) {
    const auto &op = desc_of<avk_adacof_backward_desc>(call);
    const avk_tensor sums = sums_of(call);
    for (const avk_tensor *tensor :
         {&op.grad_output, &sums, &op.grad_weight, &op.grad_offset_y, &op.grad_offset_x})
        if (!fits_planes(*tensor)) return false;
    return accepts_inputs(call, op) && (op.input.shape[1] <= GROUP || !wants_taps(op));
}

avk_status run_backward(const avk_call *call) {
    const auto &op = desc_of<avk_adacof_backward_desc>(call);
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Problem<T> p(op);
        const Launch how = p.launch(op.input.shape[0]);
        if (wants_taps(op))
            AVK_TRY(launch(call, adacof_tap_gradients<T>, how, p, op.grad_output, op.grad_weight,
                           op.grad_offset_y, op.grad_offset_x));
        if (!avk_present(&op.grad_input)) return AVK_OK;
        AVK_TRY(clear_sums(call));
        AVK_TRY(launch(call, adacof_input_gradient<T>, how, p, op.grad_output, sums_of(call)));
        return round_sums(call);
    });
}

} // namespace
} // namespace adacof

extern const avk_kernel adacof_tiled{"tiled", AVK_UNIT_ROWS, adacof::accepts_forward, nullptr,
                                     adacof::run_forward};
extern const avk_kernel adacof_backward_tiled{"tiled", AVK_UNIT_ROWS, adacof::accepts_backward,
                                              adacof::sums_workspace, adacof::run_backward};

} // namespace avk
