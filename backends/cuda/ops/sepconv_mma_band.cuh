// A step's taps: from global memory, through shared memory, to the rows of a banded matrix.
#pragma once

#include "backends/cuda/ops/sepconv_mma.cuh"
#include "backends/cuda/ops/sepconv_mma_split.cuh"

namespace avk::banded {

// Where block b of the ring's rows lies in the window, whose top is in block `oldest`.
template <typename Tile>
__device__ __forceinline__ int window_row(int b, int oldest) {
    if constexpr ((Tile::BLOCKS & (Tile::BLOCKS - 1)) == 0)
        return ((b - oldest) & (Tile::BLOCKS - 1)) * PATCH;
    return (b - oldest + (b < oldest ? Tile::BLOCKS : 0)) * PATCH;
}

// One axis's taps for ROWS rows of a strip, in shared memory as [row][tap][x].
//
// Each run of WIDTH pixels is copied as the aligned 16-byte chunks that cover it, so it may start
// anywhere in its first chunk. Taps that are 8 apart start at the same place, whatever the strides,
// and those are the ones that one thread copies or reads. The spare chunk also makes the reads free
// of bank conflicts. Pixels outside the image keep stale taps.
template <typename Tile, int ROWS = PATCH>
struct StagedTaps {
    using T = typename Tile::T;
    static constexpr int CHUNK = 16, PITCH = Tile::WIDTH * sizeof(T) + CHUNK;

    __host__ __device__ static constexpr int bytes(int room) { return ROWS * room * PITCH; }

    const View<T> &taps;
    const Strip &strip;
    char *shared;
    int count, room = count; // taps, and the space for them in each row

    // Starts copying the rows from y on.
    __device__ void request(int y) const {
        constexpr int LANES = Tile::THREADS / (ROWS * PATCH);
        const int row = threadIdx.x / (PATCH * LANES), tap = threadIdx.x / LANES % PATCH;
        if (y + row >= strip.bottom) return;
        const auto *run = reinterpret_cast<const char *>(taps.at(strip.n, tap, y + row) + strip.x);
        const int shift = reinterpret_cast<uintptr_t>(run) % CHUNK;
        const int end = shift + strip.width * int(sizeof(T));
        const unsigned to = ptx::shared_address(shared) + (row * room + tap) * PITCH;
#pragma unroll 1
        for (int at = threadIdx.x % LANES * CHUNK; at < end; at += LANES * CHUNK) {
            const char *from = run - shift + at;
#pragma unroll
            for (int b = 0; b < Tile::BLOCKS; b++, from += PATCH * sizeof(T) * taps.stride[1])
                if (tap + b * PATCH < count)
                    ptx::copy_async(to + at + b * PATCH * PITCH, from, min(end - at, CHUNK));
        }
    }

    // The run of a tap in row y + row. That of tap + 8 k starts 8 k STRIDE elements on.
    static constexpr int STRIDE = PITCH / sizeof(T);
    __device__ const T *run(int y, int row, int tap) const {
        const int shift =
            reinterpret_cast<uintptr_t>(taps.at(strip.n, tap, y + row) + strip.x) % CHUNK;
        return reinterpret_cast<const T *>(shared + (row * room + tap) * PITCH + shift);
    }

    // The thread's part of the band, with zeros around the taps. Rows come in the ring's order.
    template <bool VERTICAL>
    __device__ void read(T (&band)[4 * Tile::BLOCKS], const Seat &seat, int y, int oldest) const {
#pragma unroll
        for (int h = 0; h < 2; h++)
#pragma unroll
            for (int e = 0; e < 2; e++) {
                const int tap = 2 * seat.quad + e - (VERTICAL ? seat.row(h) : seat.column);
                const T *from = run(y, seat.row(h), tap) + seat.x;
#pragma unroll
                for (int b = 0; b < Tile::BLOCKS; b++) {
                    const int line = VERTICAL ? window_row<Tile>(b, oldest) : b * PATCH;
                    band[slot(b, h, e)] =
                        unsigned(tap + line) < unsigned(count) ? from[line * STRIDE] : T{};
                }
            }
    }
};

// A band as the tensor cores' left operand. `low`, `unit` and `lossy` are float32's alone.
template <typename Tile>
struct Band {
    unsigned high[2 * Tile::BLOCKS], low[2 * Tile::BLOCKS];
    float unit[2];
    bool lossy[2];

    __device__ Band(const typename Tile::T (&taps)[4 * Tile::BLOCKS]) {
#pragma unroll
        for (int h = 0; h < 2; h++) {
            if constexpr (Tile::SPLIT) {
                float largest = 0;
                unsigned least = ~0u;
#pragma unroll
                for (int i = 0; i < 2 * Tile::BLOCKS; i++) {
                    largest = fmaxf(largest, fabsf(taps[slot(i / 2, h, i % 2)]));
                    least = min(least, Scale::rank(taps[slot(i / 2, h, i % 2)]));
                }
                const Scale scale(quad_max(largest));
                const unsigned lossy_lanes = __ballot_sync(ALL_LANES, least < scale.lossy_rank);
                unit[h] = scale.unit;
                lossy[h] = lossy_lanes >> (threadIdx.x % WARP & ~3) & 0xf;
#pragma unroll
                for (int b = 0; b < Tile::BLOCKS; b++)
                    scale.split(taps[slot(b, h, 0)], taps[slot(b, h, 1)], high[2 * b + h],
                                low[2 * b + h]);
            } else {
#pragma unroll
                for (int b = 0; b < Tile::BLOCKS; b++)
                    high[2 * b + h] = pair_of(taps[slot(b, h, 0)], taps[slot(b, h, 1)]);
            }
        }
    }
};

} // namespace avk::banded
