// output[(i, j), y, x] = mean over c of one[c, y, x] two[c, y + d i, x + d j], for a wide or
// dilated window. Pixels that are d apart form a lattice, on which the window is not dilated.
//
// A narrow image is taken transposed.
//
// Block:  4 x 32 pixels of one lattice, for 7 values of i and a band of up to 21 of j.
// Warp:   the whole tile, for one i.
// Thread: a run of 4 pixels, with a sum for each j. Neighbouring lanes are one above the other and
//         one i apart, so that they read the same 16 bytes of the halo.
// Shared: float [2 stages][a few channels][the tile of `one`, then the halo of `two`]. Odd rows of
//         the tile have their halves exchanged, which puts them in other banks.
#include <utility>

#include "backends/cuda/device/async_copy.cuh"
#include "backends/cuda/device/images.cuh"
#include "backends/cuda/ops/volume/problem.cuh"

namespace avk::volume {
namespace bands {

constexpr int WARPS = 7, THREADS = WARPS * WARP;
constexpr int RUN = 4, HEIGHT = 4, WIDTH = 32, PIXELS = HEIGHT * WIDTH;

template <int BAND>
struct KernelTraits {
    static constexpr int REACH = RUN + BAND - 1, HALO_WIDTH = WIDTH + BAND - 1;
    static constexpr int CELLS = PIXELS + (HEIGHT + WARPS - 1) * HALO_WIDTH;
    static constexpr int LOADS = (CELLS + THREADS - 1) / THREADS; // of a thread, for each channel
    static_assert(REACH % RUN == 0);
};

__device__ int swizzled(int y, int x) {
    return x ^ (y % 2 * WIDTH / 2);
}

// The i that this warp has for a row of the tile.
__device__ int displacement(int y) {
    return int(threadIdx.x / WARP + y % 2 * (WARPS - 1)) % WARPS;
}

template <typename T>
struct Problem : Forward<Images<T>> {
    unsigned per_i, per_j; // planes of the output

    explicit Problem(const avk_correlation_desc &op)
        : Forward<Images<T>>(op), per_i(this->side), per_j(1) {
        const int step = dilation_of(op);
        const auto tiles = [&](int rows, int columns) {
            return avk_ceil_div(rows, step * HEIGHT) * avk_ceil_div(columns, step * WIDTH);
        };
        if (tiles(this->height, this->width) <= 2 * tiles(this->width, this->height)) return;
        std::swap(this->height, this->width), std::swap(per_i, per_j);
        for (Images<T> *image : {&this->one, &this->two, &this->output})
            std::swap(image->row_stride, image->column_stride);
    }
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

// A thread's cells of each channel. Unless they can be copied straight into a stage, they wait in
// registers, of which the sums leave few.
template <typename T, typename Traits>
struct Loader {
    static constexpr bool COPIES =
        sizeof(T) == sizeof(float) && ptx::COMPILED_FOR >= ptx::Arch::AMPERE;
    static constexpr int CHUNK = COPIES ? 8 : 2;
    using Stage = float[CHUNK][Traits::LOADS * THREADS];

    const T *from[Traits::LOADS];
    unsigned strides[Traits::LOADS], real = 0; // a bit for each cell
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
                                              : swizzled(cell / WIDTH, cell % WIDTH));
            const Images<T> &image = of_two ? p.two : p.one;
            const bool is_real = cell < Traits::CELLS && p.holds(y, x);
            from[k] =
                image.data + (tile.n * image.item_stride + (is_real ? image.offset(y, x) : 0));
            real |= is_real << k;
            strides[k] = image.channel_stride;
        }
    }

    // Channels past the last are zeros, which add nothing.
    template <bool IS_LAST>
    __device__ void request_chunk(Stage &stage, unsigned first, unsigned channels) {
#pragma unroll
        for (int c = 0; c < CHUNK; c++) {
            if (IS_LAST && first + c == channels) real = 0;
#pragma unroll
            for (int k = 0; k < Traits::LOADS; k++) {
                if constexpr (COPIES)
                    ptx::cp_async_zfill<sizeof(float)>(
                        ptx::shared_address(&stage[c][k * THREADS + threadIdx.x]), from[k],
                        real >> k & 1 ? sizeof(float) : 0);
                else
                    held[c][k] = real >> k & 1 ? *from[k] : T{};
                from[k] = advance(from[k], strides[k]);
            }
        }
    }

    __device__ void request(Stage &stage, unsigned first, unsigned channels) {
        if (first + CHUNK <= channels)
            request_chunk</*IS_LAST=*/false>(stage, first, channels);
        else if (first < channels)
            request_chunk</*IS_LAST=*/true>(stage, first, channels);
    }

    __device__ void receive(Stage &stage) const {
        if constexpr (COPIES) {
            ptx::cp_async_wait_all();
        } else {
#pragma unroll
            for (int c = 0; c < CHUNK; c++)
#pragma unroll
                for (int k = 0; k < Traits::LOADS; k++)
                    stage[c][k * THREADS + threadIdx.x] = held[c][k];
        }
        __syncthreads();
    }
};

// Each warp turns its sums in shared memory, so that a store covers one row of the tile.
template <typename T, int BAND>
__device__ void store(const Problem<T> &p, const Tile &tile, const float (&sums)[BAND][RUN],
                      float *turned, int mine, float scale) {
    const int lane = threadIdx.x % WARP, column = tile.left + lane * tile.step;
    T *rows[HEIGHT];
#pragma unroll
    for (int y = 0; y < HEIGHT; y++) {
        const int row = tile.top + y * tile.step, i = tile.first_i + displacement(y);
        rows[y] = p.holds(row, column) && i < p.side
                      ? p.output.at(tile.n, i * p.per_i + tile.first_j * p.per_j, row, column)
                      : nullptr;
    }
#pragma unroll
    for (int j = 0; j < BAND; j++) {
        __syncwarp();
        *reinterpret_cast<float4 *>(turned + mine) = {sums[j][0], sums[j][1], sums[j][2],
                                                      sums[j][3]};
        __syncwarp();
#pragma unroll
        for (int y = 0; y < HEIGHT; y++)
            if (rows[y] && tile.first_j + j < p.side)
                *advance(rows[y], j * (p.per_j * p.output.channel_stride)) =
                    T(turned[y * WIDTH + swizzled(y, lane)] * scale);
    }
}

template <typename T, int BAND>
__global__ void __launch_bounds__(THREADS, 2)
    forward_bands(const __grid_constant__ Problem<T> p, Blocks blocks, float scale) {
    using Traits = KernelTraits<BAND>;
    constexpr int CHUNK = Loader<T, Traits>::CHUNK;
    __shared__ __align__(16) typename Loader<T, Traits>::Stage stages[2];
    static_assert(sizeof stages >= sizeof(float) * WARPS * PIXELS);
    const Tile tile(blocks, BAND);
    const int lane = threadIdx.x % WARP, y = lane / 16 * 2 + lane % 2, x = lane / 2 % 8 * RUN;
    const int i = displacement(y), mine = y * WIDTH + swizzled(y, x);
    Loader<T, Traits> loader(p, tile);
    await_previous();
    loader.request(stages[0], 0, unsigned(p.channels));

    // A warp whose rows of `two` are all outside the image has one sum for every j: 0, or NaN.
    const int row = tile.top + (y + tile.first_i + i - p.side / 2) * tile.step;
    const bool is_outside = __all_sync(ALL_LANES, !p.holds(row, 0) || tile.first_i + i >= p.side);
    float sums[BAND][RUN] = {};
    for (unsigned first = 0, turn = 0; first < unsigned(p.channels); first += CHUNK, turn ^= 1) {
        loader.receive(stages[turn]);
        loader.request(stages[turn ^ 1], first + CHUNK, unsigned(p.channels));
        if (is_outside) {
#pragma unroll
            for (const auto &cells : stages[turn]) {
                const auto one = load_pack<RUN>(cells + mine);
#pragma unroll
                for (int k = 0; k < RUN; k++) sums[0][k] = fmaf(one.at[k], 0, sums[0][k]);
            }
            continue;
        }
#pragma unroll 2
        for (const auto &cells : stages[turn]) {
            const auto one = load_pack<RUN>(cells + mine);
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
    for (int k = RUN; k < BAND * RUN; k++)
        if (is_outside) sums[k / RUN][k % RUN] = sums[0][k % RUN];
    __syncthreads();
    store(p, tile, sums, &stages[0][0][0] + threadIdx.x / WARP * PIXELS, mine, scale);
}

constexpr int NARROW = 9, MIDDLING = 13, WIDE = 21;

int band_for(const Extent &e) {
    return e.side <= NARROW ? NARROW : e.side <= MIDDLING ? MIDDLING : WIDE;
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_correlation_desc>(call);
    const Problem<float> e(op);
    return (e.side > NARROW || dilation_of(op) > 1) &&
           fits_images({&op.one, &op.two, &op.output}) && e.width > dilation_of(op) * RUN &&
           Blocks(e, dilation_of(op), band_for(e)).count <= MAX_GRID_X;
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_correlation_desc>(call);
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Problem<T> p(op);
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
