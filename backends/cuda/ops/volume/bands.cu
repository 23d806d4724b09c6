// output[(i, j), y, x] = mean over c of one[c, y, x] two[c, y + d i, x + d j], for a wide or
// dilated window. Pixels that are d apart form a lattice, on which the window is not dilated.
//
// Block:  4 x 32 pixels of one lattice, for 7 values of i and a band of up to 21 of j.
// Warp:   the whole tile, for one i.
// Thread: a run of 4 pixels, with a sum for each j. Neighbouring lanes are one above the other and
//         one i apart, so that they read the same 16 bytes of the halo.
// Shared: float [2 stages][4 channels][the tile of `one`, then the halo of `two`].
#include "backends/cuda/device/images.cuh"
#include "backends/cuda/ops/volume/problem.cuh"

namespace avk::volume {
namespace bands {

constexpr int WARPS = 7, THREADS = WARPS * WARP, CHUNK = 4;
constexpr int RUN = 4, HEIGHT = 4, WIDTH = 32, PIXELS = HEIGHT * WIDTH;

template <int BAND>
struct KernelTraits {
    static constexpr int REACH = RUN + BAND - 1, HALO_WIDTH = WIDTH + BAND - 1;
    static constexpr int CELLS = PIXELS + (HEIGHT + WARPS - 1) * HALO_WIDTH;
    static constexpr int LOADS = (CELLS + THREADS - 1) / THREADS; // of a thread, for each channel
    static_assert(REACH % RUN == 0);
};

// The numbering of the blocks, fastest index first. The batch comes last.
struct Blocks {
    FastDivmod dilation, bands, rows, across, down;
    int64_t count;

    Blocks(const Extent &e, int step, int band)
        : dilation(step), bands(avk_ceil_div(e.side, band)), rows(avk_ceil_div(e.side, WARPS)),
          across(avk_ceil_div(e.width, step * WIDTH)), down(avk_ceil_div(e.height, step * HEIGHT)),
          count(e.batch * down.value * across.value * rows.value * bands.value * step * step) {}
};

struct Tile {
    unsigned n;
    int step, top, left, first_i, first_j;

    __device__ Tile(const Blocks &blocks, int band) : n(blockIdx.x), step(blocks.dilation.value) {
        left = blocks.dilation.divmod(n), top = blocks.dilation.divmod(n);
        first_j = blocks.bands.divmod(n) * band, first_i = blocks.rows.divmod(n) * WARPS;
        left += blocks.across.divmod(n) * WIDTH * step,
            top += blocks.down.divmod(n) * HEIGHT * step;
    }
};

// A thread's cells of each channel, which wait in registers for a stage to come free.
template <typename T, typename Traits>
struct Loader {
    const T *from[Traits::LOADS];
    unsigned strides[Traits::LOADS];
    T held[CHUNK][Traits::LOADS];

    __device__ Loader(const Forward<Images<T>> &p, const Tile &tile) {
#pragma unroll
        for (int k = 0; k < Traits::LOADS; k++) {
            const int cell = k * THREADS + threadIdx.x, in_halo = cell - PIXELS,
                      radius = p.side / 2;
            const bool of_two = in_halo >= 0;
            const int y = tile.top +
                          tile.step * (of_two ? in_halo / Traits::HALO_WIDTH + tile.first_i - radius
                                              : cell / WIDTH);
            const int x = tile.left +
                          tile.step * (of_two ? in_halo % Traits::HALO_WIDTH + tile.first_j - radius
                                              : cell % WIDTH);
            const Images<T> &image = of_two ? p.two : p.one;
            from[k] = cell < Traits::CELLS && p.holds(y, x)
                          ? image.data + (tile.n * image.item_stride + image.offset(y, x))
                          : nullptr;
            strides[k] = image.channel_stride;
        }
    }

    // Channels past the last are zeros, which add nothing.
    __device__ void request(unsigned first, unsigned channels) {
#pragma unroll
        for (int c = 0; c < CHUNK; c++)
#pragma unroll
            for (int k = 0; k < Traits::LOADS; k++)
                held[c][k] = from[k] && first + c < channels
                                 ? *advance(from[k], (first + c) * strides[k])
                                 : T{};
    }

    __device__ void receive(float (&stage)[CHUNK][Traits::LOADS * THREADS]) const {
#pragma unroll
        for (int c = 0; c < CHUNK; c++)
#pragma unroll
            for (int k = 0; k < Traits::LOADS; k++)
                stage[c][k * THREADS + threadIdx.x] = held[c][k];
    }
};

template <typename T, int BAND>
__global__ void __launch_bounds__(THREADS, 2)
    forward_bands(const __grid_constant__ Forward<Images<T>> p, Blocks blocks, float scale) {
    using Traits = KernelTraits<BAND>;
    __shared__ __align__(16) float stages[2][CHUNK][Traits::LOADS * THREADS];
    const Tile tile(blocks, BAND);
    const int lane = threadIdx.x % WARP, y = lane / 16 * 2 + lane % 2, x = lane / 2 % 8 * RUN;
    const int i = (threadIdx.x / WARP + lane % 2 * (WARPS - 1)) % WARPS;
    Loader<T, Traits> loader(p, tile);
    await_previous();
    loader.request(0, unsigned(p.channels));

    float sums[BAND][RUN] = {};
    for (unsigned first = 0; first < unsigned(p.channels); first += CHUNK) {
        auto &stage = stages[first / CHUNK % 2];
        loader.receive(stage);
        __syncthreads();
        loader.request(first + CHUNK, unsigned(p.channels));
#pragma unroll
        for (const auto &cells : stage) {
            const auto one = load_pack<RUN>(cells + y * WIDTH + x);
#pragma unroll
            for (int start = 0; start < Traits::REACH; start += RUN) {
                const auto two =
                    load_pack<RUN>(cells + PIXELS + (y + i) * Traits::HALO_WIDTH + x + start);
#pragma unroll
                for (int k = 0; k < RUN * RUN; k++)
                    if (const int j = start + k / RUN - k % RUN; j >= 0 && j < BAND)
                        sums[j][k % RUN] = fmaf(one.at[k % RUN], two.at[k / RUN], sums[j][k % RUN]);
            }
        }
    }

#pragma unroll
    for (int k = 0; k < RUN; k++) {
        const int row = tile.top + y * tile.step, column = tile.left + (x + k) * tile.step;
        if (!p.holds(row, column) || tile.first_i + i >= p.side) break;
        T *to = p.output.at(tile.n, (tile.first_i + i) * p.side + tile.first_j, row, column);
#pragma unroll
        for (int j = 0; j < BAND; j++)
            if (tile.first_j + j < p.side)
                *advance(to, j * p.output.channel_stride) = T(sums[j][k] * scale);
    }
}

constexpr int NARROW = 9, MIDDLING = 13, WIDE = 21;

int band_for(const Extent &e) {
    return e.side <= NARROW ? NARROW : e.side <= MIDDLING ? MIDDLING : WIDE;
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_correlation_desc>(call);
    const Extent e(op.one, op.output);
    return (e.side > NARROW || dilation_of(op) > 1) &&
           fits_images({&op.one, &op.two, &op.output}) && e.width > dilation_of(op) * RUN &&
           Blocks(e, dilation_of(op), band_for(e)).count <= MAX_GRID_X;
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_correlation_desc>(call);
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Forward<Images<T>> p(op);
        const int band = band_for(p);
        const Blocks blocks(p, dilation_of(op), band);
        const auto kernel = band == NARROW     ? forward_bands<T, NARROW>
                            : band == MIDDLING ? forward_bands<T, MIDDLING>
                                               : forward_bands<T, WIDE>;
        return launch(call, kernel,
                      {.grid = unsigned(blocks.count), .block = THREADS, .awaits_previous = true},
                      p, blocks, 1.f / float(p.channels));
    });
}

} // namespace bands

const avk_kernel correlation_bands{
    .name = "bands",
    .layout = AVK_ANY_STRIDES,
    .accepts = bands::accepts,
    .run = bands::run,
};

} // namespace avk::volume
