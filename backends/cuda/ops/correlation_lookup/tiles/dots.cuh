// The dots of a tile's windows (tiles/boxes.cuh), as a product of its queries and a box's pixels.
//
// Block:  a tile, level by level.
// Warp:   32 pixels of a box at a time, which it reads from memory, against all 32 queries.
// Thread: 32 of the dots, which the Product chooses. It then hands each dot to its window.
// Shared: the queries' features as [piece of 64 bytes][query][channel], and float [query][cell].
//
// A box whose windows hardly overlap is not worth the product: there 8 lanes take each cell.
#pragma once

#include "backends/cuda/device/words.cuh"
#include "backends/cuda/ops/correlation_lookup/tiles/boxes.cuh"

namespace avk::correlation_lookup {

constexpr int WARPS = 4, THREADS = WARPS * WARP, QUAD = 4, PIECE = 64;

struct Staging {
    int pitch;      // the bytes of a query's features, with zeros up to two whole pieces
    int cells;      // of a query's dots, which is odd to spare bank conflicts
    bool has_quads; // whether each pixel of the features is whole, aligned quads

    template <typename Desc>
    Staging(const Desc &op, const avk_tensor &windows) : has_quads(has_packs(op, QUAD)) {
        const int side = avk_lookup_side(op.levels, &windows);
        const int64_t bytes =
            avk_min(op.one.shape[1], 1 << 16) * int64_t(avk_dtype_size(avk_dtype(op.one.dtype)));
        pitch = int(avk_round_up(bytes, 2 * PIECE)), cells = (side + 1) * (side + 1) + 1;
    }
    template <typename Desc>
    static bool has_packs(const Desc &op, int count) {
        bool has = has_channel_packs(op.one, count);
        for (const avk_tensor &level : op.levels)
            has = has && (!avk_present(&level) || has_channel_packs(level, count));
        return has;
    }
    size_t bytes() const { return QUERIES * (pitch + size_t(cells) * sizeof(float)); }
    Launch grid(const PixelTiles &tiles) const {
        return {.grid = unsigned(tiles.count),
                .block = THREADS,
                .shared_bytes = bytes(),
                .awaits_previous = true};
    }
};

// A pixel's channels from c on, with zeros past the last.
template <typename T>
__device__ __forceinline__ Words<T, QUAD> load_quad(const T *pixel, int c, int channels,
                                                    bool has_quads) {
    Words<T, QUAD> quad{};
    if (has_quads) return c < channels ? quad.load(pixel + c) : quad;
    Pack<T, QUAD> values;
#pragma unroll
    for (int i = 0; i < QUAD; i++) values.at[i] = c + i < channels ? pixel[c + i] : T{};
    memcpy(&quad, &values, sizeof quad);
    return quad;
}

template <typename T>
struct Dots {
    const Tiled<T> &p;
    const Staging &staging;
    const Query query;
    char *features;
    float *dots;

    __device__ Dots(const Tiled<T> &p, const Staging &staging) : p(p), staging(staging), query(p) {
        extern __shared__ __align__(16) char shared[];
        features = shared, dots = reinterpret_cast<float *>(shared + QUERIES * staging.pitch);
        constexpr int LANES = THREADS / QUERIES * 2; // to a query, whose loads then fill a line
        for (int q = threadIdx.x / LANES; q < QUERIES; q += THREADS / LANES) {
            const PixelCoord at = p.tiles.locate(q);
#pragma unroll 8
            for (int c = threadIdx.x % LANES * QUAD; c < staging.pitch / int(sizeof(T));
                 c += LANES * QUAD) {
                const auto quad = load_quad(p.one.at(at.n, 0, at.y, at.x), c,
                                            at.exists ? int(p.channels) : 0, staging.has_quads);
                *reinterpret_cast<Unit<sizeof quad> *>(own_bytes(q, c * sizeof(T))) =
                    reinterpret_cast<const Unit<sizeof quad> &>(quad);
            }
        }
    }

    __device__ char *own_bytes(int q, unsigned at) const {
        return features + (at / PIECE * QUERIES * PIECE + at % PIECE) + q * PIECE;
    }

    __device__ Pack<T, QUAD> own_quad(int q, int c) const {
        return load_pack<QUAD>(reinterpret_cast<const T *>(own_bytes(q, c * sizeof(T))));
    }

    // The corners of this lane's sample (i, j).
    __device__ Corners<float> corners(int i, int j) const {
        const float *at = dots + threadIdx.x % WARP * staging.cells + j * (p.side + 1) + i;
        return {{at[0], at[1]}, {at[p.side + 1], at[p.side + 2]}};
    }

    // Fills the dots, between barriers.
    template <typename Product>
    __device__ void multiply(int level, const Window<float> &w) const {
        const Size size = p.sizes[level];
        const int cells = (p.side + 1) * (p.side + 1);
        __syncthreads();
        if (__any_sync(ALL_LANES, !size.holds(w.top, w.left) ||
                                      !size.holds(w.top + p.side, w.left + p.side))) {
            for (int i = threadIdx.x; i < QUERIES * staging.cells; i += THREADS) dots[i] = 0;
            __syncthreads();
        }
        for_each_box(w, size, p.side, [&](const Box &box) {
            if (__popc(box.members) * cells >
                Product::template LEAST_OVERLAP<T> * max(box.pixels, cells)) {
                for (int first = threadIdx.x / WARP * WARP; first < box.pixels; first += THREADS)
                    multiply_pixels<Product>(level, w, box, first);
            } else {
                for (unsigned left = box.members; left; left &= left - 1)
                    multiply_window(level, w, __ffs(int(left)) - 1);
            }
        });
        __syncthreads();
    }

  private:
    template <typename Product>
    __device__ __forceinline__ void multiply_pixels(int level, const Window<float> &w,
                                                    const Box &box, int first) const {
        const int lane = threadIdx.x % WARP;
        const int2 place = box.place(min(first + lane, box.pixels - 1));
        typename Product::Sums sums = {};
        Product::add(sums, *this, p.levels[level].plane(query.n, 0),
                     p.levels[level].offset(place.y, place.x));

        // Rows and columns from the box's corner, in 16 bits each, and far off where they are none.
        constexpr unsigned FAR = 0x2000, MIDDLE = 0x4000;
        const unsigned own_place = first + lane < box.pixels ? (place.y - box.top + MIDDLE) << 16 |
                                                                   (place.x - box.left + MIDDLE)
                                                             : (MIDDLE - FAR) * 0x10001;
        const unsigned own_start = box.has_lane()
                                       ? (w.top - box.top + 256) << 16 | (w.left - box.left + 256)
                                       : 0x10001 * FAR / 2;
        unsigned starts[Product::OWN_QUERIES];
#pragma unroll
        for (int q = 0; q < Product::OWN_QUERIES; q++)
            starts[q] = __shfl_sync(ALL_LANES, own_start, Product::query(q));
#pragma unroll
        for (int i = 0; i < WARP / Product::OWN_QUERIES; i++) {
            const unsigned at = __shfl_sync(ALL_LANES, own_place, Product::pixel(i));
#pragma unroll
            for (int q = 0; q < Product::OWN_QUERIES; q++) {
                const unsigned apart = at - starts[q], row = (apart >> 16) - (MIDDLE - 256),
                               column = (apart & 0xffff) - (MIDDLE - 256);
                if (row <= p.side && column <= p.side)
                    dots[Product::query(q) * staging.cells + row * (p.side + 1) + column] =
                        Product::dot(sums, q, i);
            }
        }
    }

    __device__ __forceinline__ void multiply_window(int level, const Window<float> &w,
                                                    int q) const {
        constexpr int LANES = 8;
        const int top = __shfl_sync(ALL_LANES, w.top, q), left = __shfl_sync(ALL_LANES, w.left, q);
        const Box window{0, top, left, p.side + 1, (p.side + 1) * (p.side + 1)};
        for (int first = 0; first < window.pixels; first += THREADS / LANES) {
            const int cell = first + threadIdx.x / LANES;
            const int2 place = window.place(cell);
            const bool counts = cell < window.pixels && p.sizes[level].holds(place.y, place.x);
            const T *pixel = p.levels[level].at(query.n, 0, place.y, place.x);
            float sum = 0;
#pragma unroll 8
            for (int c = threadIdx.x % LANES * QUAD; c < (counts ? int(p.channels) : 0);
                 c += LANES * QUAD) {
                const auto other = load_quad(pixel, c, int(p.channels), staging.has_quads);
                const auto own = own_quad(q, c);
#pragma unroll
                for (int i = 0; i < QUAD; i++) sum = fmaf(own.at[i], other[i], sum);
            }
            for (int distance = 1; distance < LANES; distance *= 2)
                sum += __shfl_xor_sync(ALL_LANES, sum, distance);
            if (counts && threadIdx.x % LANES == 0) dots[q * staging.cells + cell] = sum;
        }
    }
};

template <typename T, typename Product>
__global__ void __launch_bounds__(THREADS, Product::BLOCKS)
    lookup_tiles(const __grid_constant__ Tiled<T> p, const __grid_constant__ Staging staging,
                 Images<T> output) {
    if constexpr (Product::COMPILES) {
        await_previous();
        const Dots<T> dots(p, staging);
        const auto [n, y, x, exists] = PixelCoord(dots.query);
        for (int level = 0; level < p.count; level++) {
            const Window<float> window = dots.query.window(level, p.side);
            dots.template multiply<Product>(level, window);
            const float scale = window.is_nan ? NAN : p.scale;
            for (int i = threadIdx.x / WARP; exists && i < p.side; i += WARPS) {
                T *to = output.at(n, (level * p.side + i) * p.side, y, x);
#pragma unroll 3
                for (int j = 0; j < p.side; j++)
                    *advance(to, j * output.channel_stride) =
                        T(scale * dots.corners(i, j).value(window));
            }
        }
    }
}

inline bool fits_forward(const avk_call *call) {
    const auto &op = desc_of<avk_correlation_lookup_desc>(call);
    return fits_tiles(op, op.output) &&
           Staging(op, op.output).bytes() <= size_t(device_of(call).shared_per_block);
}

template <typename Product>
avk_status run_forward(const avk_call *call) {
    const auto &op = desc_of<avk_correlation_lookup_desc>(call);
    const Staging staging(op, op.output);
    return with_storage_type(call->dtype, [&](auto type) {
        const Tiled<decltype(type)> p(op, op.output);
        return launch(call, lookup_tiles<decltype(type), Product>, staging.grid(p.tiles), p,
                      staging, op.output);
    });
}

} // namespace avk::correlation_lookup
