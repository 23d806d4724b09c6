// The input rows that a strip's windows cover, in shared memory, and their products with a band.
//
// The ring holds WINDOW rows as 8 x 8 matrices of halves: [channel][high, low][block of rows]
// [block of columns]. Each step overwrites the oldest block of rows and nothing moves, so products
// see the rows rotated. In float32 each row has a scale of its own, shared by its channels.
#pragma once

#include "backends/cuda/ops/sepconv/mma/band.cuh"

namespace avk::sepconv::mma {

template <typename Traits>
class Ring {
    using T = Traits::T;
    static constexpr int BLOCKS = Traits::BLOCKS, COLUMN_BLOCKS = Traits::PATCHES + BLOCKS - 1;
    static constexpr int MATRIX = 128, BLOCK_ROW = COLUMN_BLOCKS * MATRIX,
                         PLANE = BLOCKS * BLOCK_ROW;
    static constexpr int CHANNEL = (Traits::SPLIT ? 2 : 1) * PLANE;

    struct Scales {
        float largest[Traits::WINDOW][Traits::WARPS]; // of each warp's part of a row
        float unit[Traits::WINDOW];
    };
    static constexpr int HEAD = Traits::SPLIT ? (sizeof(Scales) + MATRIX - 1) / MATRIX * MATRIX : 0;

    // A warp brings in EACH matrices of one channel, and a thread two neighbours from each.
    static constexpr int EACH = (COLUMN_BLOCKS + Traits::PATCHES - 1) / Traits::PATCHES;
    static_assert(GROUP == PATCH_WARPS);
    struct Rows {
        T at[EACH][2];
    };

    const View<T> &input;
    const Sizes &sizes;
    const Strip &strip;
    const ThreadCoord &coord;
    char *shared;
    unsigned origin; // of the patch's first window, in units of 16 bytes
    Rows arriving;
    int lossy_steps = 0;
    bool stored_lossy = false;

    __device__ Scales &scales() const { return *reinterpret_cast<Scales *>(shared); }
    __device__ int channel() const { return coord.warp % GROUP; }

    // What lies outside every window is read as zero.
    __device__ Rows fetch(int top) const {
        const int y = top + coord.column, x = strip.x + coord.patch * EACH * PATCH + 2 * coord.quad;
        const bool inside = channel() < strip.channels && y < strip.bottom + sizes.tall - 1;
        const int columns = inside ? strip.x + strip.width + sizes.wide - 1 - x : 0;
        const T *from =
            input.at(strip.n, strip.first_channel + channel(), y) + x * Traits::step(input);
        Rows rows;
#pragma unroll
        for (int i = 0; i < 2 * EACH; i++) {
            const int at = i / 2 * PATCH + i % 2;
            rows.at[i / 2][i % 2] = at < columns ? from[at * Traits::step(input)] : T{};
        }
        return rows;
    }

    __device__ void measure(const Rows &rows, int block) const {
        if constexpr (Traits::SPLIT) {
            float largest = 0;
#pragma unroll
            for (const auto &pair : rows.at)
                largest = fmaxf(largest, fmaxf(fabsf(pair[0]), fabsf(pair[1])));
            largest = quad_max(largest);
            if (coord.quad == 0)
                scales().largest[block * PATCH + coord.column][coord.warp] = largest;
        }
    }

    // A barrier comes between `measure` and this.
    __device__ void store(const Rows &rows, int block) {
        unsigned high[EACH], low[EACH];
        if constexpr (Traits::SPLIT) {
            const int row = block * PATCH + coord.column;
            const auto parts =
                load_pack<Traits::PATCHES>(&scales().largest[row][coord.quad * Traits::PATCHES]);
            float largest = 0;
#pragma unroll
            for (float part : parts.at) largest = fmaxf(largest, part);
            const Scale scale(quad_max(largest));
            if (coord.warp == 0 && coord.quad == 0) scales().unit[row] = scale.unit;
#pragma unroll
            for (int i = 0; i < EACH; i++) {
                const float a = rows.at[i][0], b = rows.at[i][1];
                scale.split(a, b, high[i], low[i]);
                stored_lossy |= min(Scale::rank(a), Scale::rank(b)) < scale.lossy_rank;
            }
        } else {
#pragma unroll
            for (int i = 0; i < EACH; i++) high[i] = pair_of(rows.at[i][0], rows.at[i][1]);
        }
        auto *to = reinterpret_cast<unsigned *>(shared + HEAD + channel() * CHANNEL +
                                                block * BLOCK_ROW + coord.patch * EACH * MATRIX);
#pragma unroll
        for (int i = 0; i < EACH; i++)
            if (channel() < strip.channels && coord.patch * EACH + i < COLUMN_BLOCKS) {
                to[i * WARP + coord.lane] = high[i];
                if constexpr (Traits::SPLIT) to[PLANE / 4 + i * WARP + coord.lane] = low[i];
            }
    }

    // lines (+)= band times the window that starts `window` times 16 bytes into shared memory.
    template <bool DOWN, bool ADD>
    __device__ void product(float (&lines)[4 * BLOCKS], const unsigned *band,
                            unsigned window) const {
        using Element = Traits::Element;
        constexpr int ALONG_K = DOWN ? BLOCK_ROW : MATRIX, ALONG_N = DOWN ? MATRIX : BLOCK_ROW;
        if constexpr (Traits::WGMMA) {
            const auto b = [&](int k) {
                return ptx::wgmma_descriptor(window + k * ALONG_K / 16, ALONG_K, ALONG_N);
            };
            ptx::wgmma<Element, DOWN, ADD>(lines, band, b(0));
#pragma unroll
            for (int k = 2; k < BLOCKS; k += 2)
                ptx::wgmma<Element, DOWN, /*ADD=*/true>(lines, band + 2 * k, b(k));
        } else {
            window = window * 16 + coord.lane % 8 * 16 + coord.lane / 8 % 2 * ALONG_K +
                     coord.lane / 16 * ALONG_N;
#pragma unroll
            for (float &line : lines) line = ADD ? line : 0;
#pragma unroll
            for (int k = 0; k < BLOCKS; k += 2)
#pragma unroll
                for (int n = 0; n < BLOCKS; n += 2) {
                    unsigned b[4];
                    ptx::ldmatrix<DOWN>(b, window + k * ALONG_K + n * ALONG_N);
                    ptx::mma<Element>(lines + 4 * n, band + 2 * k, b);
                    ptx::mma<Element>(lines + 4 * n + 4, band + 2 * k, b + 2);
                }
        }
    }

  public:
    __host__ __device__ static int bytes(int channels) { return HEAD + channels * CHANNEL; }

    // The block of rows that is at the top of a step's windows.
    __device__ static int oldest(int step) { return unsigned(step) % BLOCKS; }

    // Brings in all but the last 8 rows of the first step's windows, and requests those. It holds a
    // barrier.
    __device__ Ring(const View<T> &input, const Sizes &sizes, const Strip &strip,
                    const ThreadCoord &coord, char *shared)
        : input(input), sizes(sizes), strip(strip), coord(coord), shared(shared),
          origin((ptx::shared_address(shared) + HEAD + coord.patch * MATRIX) / 16) {
        Rows rows[BLOCKS - 1];
#pragma unroll
        for (int b = 0; b < BLOCKS - 1; b++) rows[b] = fetch(strip.top + b * PATCH);
        request(strip.top);
#pragma unroll
        for (int b = 0; b < BLOCKS - 1; b++) measure(rows[b], b);
        __syncthreads();
#pragma unroll 1
        for (int b = 0; b < BLOCKS - 1; b++) {
            store(rows[0], b);
#pragma unroll
            for (int i = 0; i < BLOCKS - 2; i++) rows[i] = rows[i + 1];
        }
    }

    // Starts loading the rows that the step at row y adds.
    __device__ void request(int y) { arriving = fetch(y + Traits::WINDOW - PATCH); }

    // Writes the step's new rows between two barriers, and calls `meanwhile` between them too.
    template <typename Work>
    __device__ void advance(int step, const Work &meanwhile) {
        const int newest = oldest(step + BLOCKS - 1);
        measure(arriving, newest);
        __syncthreads();
        store(arriving, newest);
        if constexpr (Traits::WGMMA) ptx::fence_proxy_async();
        meanwhile();
        if constexpr (Traits::SPLIT) {
            lossy_steps = __syncthreads_or(stored_lossy) ? BLOCKS : lossy_steps - 1;
            stored_lossy = false;
        } else {
            __syncthreads();
        }
    }

    __device__ bool lossy() const { return lossy_steps > 0; }

    // The unit of the row in a thread's slot.
    __device__ float unit(int slot) const {
        return Traits::SPLIT
                   ? load_pack<2>(&scales().unit[slot / 4 * PATCH + 2 * coord.quad]).at[slot % 2]
                   : 1;
    }

    // Multiplies a band by a channel's window: across its rows, giving a sum for each row, or DOWN
    // its columns. The result is the sum of weight times lines over the calls of `take(lines,
    // weight)`.
    template <bool DOWN, typename Take>
    __device__ void multiply(const BandFragment<Traits> &band, int channel,
                             const Take &take) const {
        const unsigned high = origin + channel * (CHANNEL / 16);
        float lines[4 * BLOCKS];
        if constexpr (Traits::SPLIT) {
            if constexpr (Traits::WGMMA) ptx::wgmma_fence();
            product<DOWN, /*ADD=*/false>(lines, band.low, high);
            product<DOWN, /*ADD=*/true>(lines, band.high, high + PLANE / 16);
            if constexpr (Traits::WGMMA) ptx::wgmma_commit_and_wait(lines);
            take(lines, LOW_WEIGHT);
        }
        if constexpr (Traits::WGMMA) ptx::wgmma_fence();
        product<DOWN, /*ADD=*/false>(lines, band.high, high);
        if constexpr (Traits::WGMMA) ptx::wgmma_commit_and_wait(lines);
        take(lines, 1.f);
    }
};

// The ring, then a stage of vertical taps and one of horizontal taps.
template <typename Traits>
int shared_bytes(const Sizes &s) {
    return Ring<Traits>::bytes(s.group_size()) +
           Stage<Traits>::bytes(Lines<Traits, /*VERTICAL=*/true>::room(s.tall) +
                                Lines<Traits, /*VERTICAL=*/false>::room(s.wide));
}

inline bool fits_shared(const avk_call *call, int bytes) {
    constexpr int STATIC_BYTES = 128; // the stages' barriers, and padding after them
    return bytes + STATIC_BYTES <= device_of(call).shared_per_block;
}

} // namespace avk::sepconv::mma
