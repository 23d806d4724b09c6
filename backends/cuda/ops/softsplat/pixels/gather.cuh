// Gathers what lands on each output pixel from the index (lists/index.cuh), in channels-last
// images.
//
// Block:  a tile of output pixels, whose sources overlap.
// Warp:   a few pixels, with neighbouring lanes on neighbouring packs of channels.
// Thread: two packs of 16 bytes of one pixel. It walks the lists of the four cells around it.
// Shared: none.
#pragma once

#include "backends/cuda/device/images.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/ops/softsplat/lists/index.cuh"

namespace avk::softsplat::pixels {

using lists::Arena, lists::Cell, lists::Index, lists::LONGEST_LIST, lists::Node;

constexpr int THREADS = 256, PACKS = 2, TILE_WIDTH = 8;

template <typename T>
constexpr int RESIDENT_BLOCKS = sizeof(T) == sizeof(float) ? 4 : 3;

inline int pack_of(const avk_call *call) {
    return 16 / int(avk_dtype_size(call->dtype));
}

// Of those that are present.
inline bool has_packs(const avk_call *call, std::initializer_list<const avk_tensor *> images) {
    for (const avk_tensor *image : images)
        if (avk_present(image) && !has_channel_packs(*image, pack_of(call))) return false;
    return fits_images(images);
}

inline constexpr avk_operand_layout MOTION[] = {{"flow", AVK_ANY_STRIDES},
                                                {"metric", AVK_ANY_STRIDES},
                                                {"grad_flow", AVK_ANY_STRIDES},
                                                {"grad_metric", AVK_ANY_STRIDES},
                                                {}};

struct Tiling {
    int lane_bits; // of the lanes on one pixel
    PixelTiles tiles;

    Tiling(const avk_call *call, const avk_tensor &input)
        : lane_bits(bits_for(avk_min(avk_ceil_div(input.shape[1], PACKS * pack_of(call)), WARP))),
          tiles(input, THREADS >> lane_bits, TILE_WIDTH) {}

    Launch launch() const {
        return {.grid = unsigned(tiles.count), .block = THREADS, .awaits_previous = true};
    }
    __device__ PixelCoord pixel() const { return tiles.locate(threadIdx.x >> lane_bits); }
    __device__ unsigned lane() const { return threadIdx.x & ((1u << lane_bits) - 1); }
    __device__ float sum_over_lanes(float value) const {
        for (int distance = 1; distance < 1 << lane_bits; distance *= 2)
            value += __shfl_xor_sync(ALL_LANES, value, distance);
        return value;
    }
};

// The channels from `first` on, and the same `apart` later, if there are such.
template <typename T>
struct Sums {
    static constexpr int PACK = PER_16_BYTES<T>;
    unsigned first, apart, channels;
    float of[PACKS][PACK] = {}, weight = 0;

    __device__ bool has(int pack) const { return first + pack * apart < channels; }

    __device__ void add_list(const Index<float> &index, const Images<T> &input, unsigned n,
                             Cell<float> cell, int corner) {
        unsigned name = cell.first;
#pragma unroll 1
        for (int left = int(cell.count); left > 0; left--) {
            const Node<float> node = index.node(n, name);
            const T *from = input.at(n, first, index.row_of(name), index.column_of(name));
            Words<T, PACK> values[PACKS];
#pragma unroll
            for (int i = 0; i < PACKS; i++)
                values[i] = Words<T, PACK>::load(from + (has(i) ? i * apart : 0));
            const float share = node.source.weighted_shares().at[corner];
#pragma unroll
            for (int k = 0; k < PACKS * PACK; k++)
                of[k / PACK][k % PACK] =
                    fmaf(share, values[k / PACK][k % PACK], of[k / PACK][k % PACK]);
            weight += share;
            name = node.next;
        }
    }

    __device__ void add_record(const Corners<float> *record, int corner) {
#pragma unroll
        for (int k = 0; k < PACKS * PACK; k++)
            if (has(k / PACK))
                of[k / PACK][k % PACK] += record[first + k / PACK * apart + k % PACK].at[corner];
        weight += record[channels].at[corner];
    }
};

// Calls take(first channel, the output's values, the divisor) for each of the thread's packs.
template <typename T, typename Take>
__device__ __forceinline__ void gather(const Index<float> &index, const Tiling &tiling,
                                       const PixelCoord &pixel, const Images<T> &input,
                                       const Take &take) {
    constexpr int PACK = PER_16_BYTES<T>;
    const auto cell_for = [&](int corner) {
        return index.cell_at(pixel.n, pixel.y + 1 - corner / 2, pixel.x + 1 - corner % 2);
    };
    Cell<float> cells[CORNERS];
#pragma unroll
    for (int k = 0; k < CORNERS; k++) cells[k] = index.cells[cell_for(k)];

    const unsigned apart = PACK << tiling.lane_bits;
    for (unsigned first = tiling.lane() * PACK; first < index.channels; first += PACKS * apart) {
        Sums<T> sums{.first = first, .apart = apart, .channels = index.channels};
#pragma unroll
        for (int k = 0; k < CORNERS; k++)
            if (cells[k].count > LONGEST_LIST)
                sums.add_record(index.sums + index.record(index.record_of[cell_for(k)]), k);
            else
                sums.add_list(index, input, pixel.n, cells[k], k);
        const Divisor<float> divisor(index, sums.weight);
#pragma unroll
        for (int i = 0; i < PACKS; i++) {
#pragma unroll
            for (float &sum : sums.of[i]) sum = divisor.divide(sum);
            if (sums.has(i)) take(first + i * apart, sums.of[i], divisor);
        }
    }
}

} // namespace avk::softsplat::pixels
