// A step's taps as the rows of a banded matrix, in registers.
#pragma once

#include "backends/cuda/ops/sepconv/mma/split.cuh"
#include "backends/cuda/ops/sepconv/mma/stage.cuh"

namespace avk::sepconv::mma {

// Which tap each of a thread's lines is, along one axis. Rows come in the ring's order, so any of
// them may be outside the band: a staged row has room for a whole window of vertical taps, and a
// negative one falls on the zeros of the row before. Of the columns, only the first block and the
// last three need a test.
template <typename Traits, bool VERTICAL>
struct Lines {
    static constexpr int TESTED_BLOCKS = 3;

    static int room(int count) {
        return VERTICAL ? Traits::WINDOW
                        : int(avk_max(count, Traits::WINDOW - TESTED_BLOCKS * PATCH));
    }

    const ThreadCoord &coord;
    int oldest; // the ring's block of rows that is at the top of the window

    // Line (b, e) of pixel h is tap first(h, e) + block(b).
    __device__ int first(int h, int e) const {
        return 2 * coord.quad + e - (VERTICAL ? coord.row(h) : coord.column);
    }

    __device__ int block(int b) const {
        if (!VERTICAL) return b * PATCH;
        if ((Traits::BLOCKS & (Traits::BLOCKS - 1)) == 0)
            return ((b - oldest) & (Traits::BLOCKS - 1)) * PATCH;
        return (b - oldest + (b < oldest ? Traits::BLOCKS : 0)) * PATCH;
    }

    __device__ bool has_room(int b, int h, int e, int room) const {
        return VERTICAL || (b > 0 && b < Traits::BLOCKS - TESTED_BLOCKS) ||
               unsigned(first(h, e) + block(b)) < unsigned(room);
    }

    // The thread's part of the band, with zeros around the taps.
    __device__ void read(Traits::T (&band)[4 * Traits::BLOCKS], const Stage<Traits> &stage) const {
        int shifts[4] = {};
        if (!stage.bulk()) {
            // Steps are 8 rows apart, so their runs all start alike.
#pragma unroll
            for (int i = 0; i < 4; i++)
                shifts[i] = stage.shift(coord.row(i / 2), first(i / 2, i % 2));
        }
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int h = i / 2, e = i % 2;
            auto *run = moved(stage.place(coord.row(h), first(h, e)) + coord.x, shifts[i]);
#pragma unroll
            for (int b = 0; b < Traits::BLOCKS; b++)
                band[slot(b, h, e)] = has_room(b, h, e, stage.taps.room)
                                          ? *moved(run, block(b) * stage.PITCH)
                                          : typename Traits::T{};
        }
    }
};

template <typename Traits, bool VERTICAL>
Taps<typename Traits::T> describe_taps(const avk_tensor &tensor, bool written = false) {
    const int room = Lines<Traits, VERTICAL>::room(int(tensor.shape[1]));
    const bool whole_chunks = tensor.shape[3] * sizeof(typename Traits::T) % CHUNK == 0;
    return Stage<Traits>::describe(tensor, room, Traits::MAY_BE_BULK && (whole_chunks || !written));
}

// A band as the tensor cores' left operand. `low`, `unit` and `lossy` are float32's alone.
template <typename Traits>
struct BandFragment {
    unsigned high[2 * Traits::BLOCKS], low[2 * Traits::BLOCKS];
    float unit[2];
    bool lossy[2];

    __device__ BandFragment(const Traits::T (&taps)[4 * Traits::BLOCKS]) {
#pragma unroll
        for (int h = 0; h < 2; h++) {
            if constexpr (Traits::SPLIT) {
                float largest = 0;
                unsigned least = ~0u;
#pragma unroll
                for (int i = 0; i < 2 * Traits::BLOCKS; i++) {
                    largest = fmaxf(largest, fabsf(taps[slot(i / 2, h, i % 2)]));
                    least = min(least, Scale::rank(taps[slot(i / 2, h, i % 2)]));
                }
                const Scale scale(quad_max(largest));
                const unsigned lossy_lanes = __ballot_sync(ALL_LANES, least < scale.lossy_rank);
                unit[h] = scale.unit;
                lossy[h] = lossy_lanes >> (threadIdx.x % WARP & ~3) & 0xf;
#pragma unroll
                for (int b = 0; b < Traits::BLOCKS; b++)
                    scale.split(taps[slot(b, h, 0)], taps[slot(b, h, 1)], high[2 * b + h],
                                low[2 * b + h]);
            } else {
#pragma unroll
                for (int b = 0; b < Traits::BLOCKS; b++)
                    high[2 * b + h] = pair_of(taps[slot(b, h, 0)], taps[slot(b, h, 1)]);
            }
        }
    }
};

} // namespace avk::sepconv::mma
