// The products of sepconv's input gradient. A row y of pixels adds, with x running along it,
//     sums[(c, Y), X] += sum over x of left[(c, Y), x] right[x, X]
//     left = grad_output[c, x] vertical[Y - y, x]      right = horizontal[X - x, x]
// The right side is banded: a run of 8 pixels reaches WINDOW columns. The 16 rows of a left operand
// are 8 rows Y of a pair of channels.
//
// These sums run across pixels, whose scales are unrelated, so they use TF32, which has float32's
// range: each factor is high + low, and three products give 21 bits. Tensor cores truncate as they
// add, so every few products start from zero, the small ones first, and join the running sums by a
// rounded addition.
#pragma once

#include "backends/cuda/ops/sepconv/mma/stage.cuh"

namespace avk::sepconv::mma {

constexpr int RUNS = 4, STRIP_WIDTH = RUNS * PATCH;

template <typename Storage, int WINDOW_, Arch ARCH>
struct ScatterTraits {
    using T = Storage;
    static constexpr bool COMPILED = ptx::COMPILED_FOR >= ARCH, WGMMA = ARCH == Arch::HOPPER;
    static constexpr bool MAY_BE_BULK = WGMMA, BY_PIXEL = true;
    static constexpr bool SPLIT_RIGHT = std::is_same_v<T, float>; // TF32 holds a half exactly
    static constexpr int WINDOW = WINDOW_, BLOCKS = WINDOW / PATCH, WIDTH = STRIP_WIDTH;
    static constexpr int COLUMN_BLOCKS = RUNS + BLOCKS - 1;
    static constexpr int ROWS = WGMMA ? 4 : 2;        // of pixels, staged together
    static constexpr int PAIRS = WGMMA ? 1 : 2;       // of channels, in a warp
    static constexpr int SHARING = GROUP / 2 / PAIRS; // warps that have the same 8 rows of sums
    static constexpr int WARPS = BLOCKS * SHARING, THREADS = WARPS * WARP;
    static constexpr int RESIDENT = (WGMMA ? 512 : 384) / THREADS;

    using Sums = float[COLUMN_BLOCKS][PAIRS][4];
    using Staged = Stage<ScatterTraits, ROWS>;

    // Every staged row ends in zeros, and a negative tap falls on those before it, so the bands are
    // read with no tests.
    struct Buffer {
        char vertical[Staged::bytes(WINDOW)], horizontal[Staged::bytes(WINDOW)];
        Pack<float, GROUP> grads[ROWS][WIDTH];
    };

    // wgmma's right operand for a run: [block of 8 columns][4 pixels of the 8][column][pixel].
    using Right = unsigned[WINDOW * PATCH];
    using Rights = Right[ROWS][RUNS][SPLIT_RIGHT ? 2 : 1];

    static constexpr int SHARED_BYTES = 2 * sizeof(Buffer) + (WGMMA ? sizeof(Rights) : 0);
};

// A float as the sum of two TF32 values. The tensor cores ignore the 13 low bits of each.
struct Tf32 {
    unsigned high, low;

    static constexpr unsigned IGNORED = 0x1fff;

    __device__ static Tf32 truncated(float value) {
        const unsigned bits = __float_as_uint(value);
        return {bits, __float_as_uint(value - __uint_as_float(bits & ~IGNORED))};
    }

    // With one factor split this way, the product of the low parts, which is dropped, has no bias.
    __device__ static Tf32 rounded(float value) {
        const unsigned bits = (__float_as_uint(value) + IGNORED / 2) & ~IGNORED;
        return {bits, __float_as_uint(value - __uint_as_float(bits))};
    }
};

// The staged pixels from row y on, as one warp sees them.
template <typename Traits>
struct Pixels {
    using T = Traits::T;

    Traits::Staged vertical, horizontal;
    const Traits::Buffer &buffer;
    const ThreadCoord &coord;
    int y, top; // the warp's sums start at row `top`

    struct LeftFragment {
        unsigned high[4], low[4];
    };

    __device__ const T *vertical_run(int row) const {
        const int tap = top + coord.column - (y + row);
        return vertical.run(y, row, tap < 0 ? tap + Traits::WINDOW : tap) + coord.quad;
    }

    // The left operands of run r of a row.
    __device__ void left_of(LeftFragment (&left)[Traits::PAIRS], const T *taps, int row,
                            int r) const {
        constexpr int CHANNELS = 2 * Traits::PAIRS;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int x = r * PATCH + 4 * half;
            const auto grads = load_pack<CHANNELS>(buffer.grads[row][x + coord.quad].at +
                                                   coord.warp % Traits::SHARING * CHANNELS);
#pragma unroll
            for (int c = 0; c < CHANNELS; c++) {
                const Tf32 value = Tf32::rounded(float(taps[x]) * grads.at[c]);
                left[c / 2].high[2 * half + c % 2] = value.high;
                left[c / 2].low[2 * half + c % 2] = value.low;
            }
        }
    }

    // Points at the thread's element of the right operand, for the first or second 4 pixels of run
    // 0. That of run r is 8 r further.
    __device__ const T *horizontal_run(int row, int column_block, int half) const {
        const int x = 4 * half + coord.quad;
        return horizontal.run(y, row, column_block * PATCH + coord.column - x) + x;
    }

    // With mma, each warp splits the right operands for itself, and uses each for two pairs.
    __device__ void add_row(Traits::Sums &sums, int row) const {
        LeftFragment left[RUNS][Traits::PAIRS];
#pragma unroll
        for (int r = 0; r < RUNS; r++) left_of(left[r], vertical_run(row), row, r);
        const T *across[] = {horizontal_run(row, 0, 0), horizontal_run(row, 0, 1)};
#pragma unroll
        for (int b = 0; b < Traits::COLUMN_BLOCKS; b++) {
            const int first = max(b - Traits::BLOCKS + 1, 0), last = min(b, RUNS - 1);
            float product[Traits::PAIRS][4] = {};
            unsigned high[RUNS][2];
#pragma unroll
            for (int r = first; r <= last; r++) {
                unsigned low[2];
#pragma unroll
                for (int half = 0; half < 2; half++) {
                    const Tf32 tap =
                        Tf32::truncated(across[half][((b - r) * horizontal.STRIDE + r) * PATCH]);
                    high[r][half] = tap.high, low[half] = tap.low;
                }
#pragma unroll
                for (int pair = 0; pair < Traits::PAIRS; pair++) {
                    ptx::mma<float>(product[pair], left[r][pair].low, high[r]);
                    if (Traits::SPLIT_RIGHT)
                        ptx::mma<float>(product[pair], left[r][pair].high, low);
                }
            }
#pragma unroll
            for (int pair = 0; pair < Traits::PAIRS; pair++) {
#pragma unroll
                for (int r = first; r <= last; r++)
                    ptx::mma<float>(product[pair], left[r][pair].high, high[r]);
#pragma unroll
                for (int i = 0; i < 4; i++) sums[b][pair][i] += product[pair][i];
            }
        }
    }

    // With wgmma, the block lays the right operands out once, a matrix of each to a warp.
    __device__ void lay_out(Traits::Rights &rights) const {
        Tf32 taps[Traits::ROWS][RUNS];
#pragma unroll
        for (int row = 0; row < Traits::ROWS; row++) {
            const T *across = horizontal_run(row, coord.warp / 2, coord.warp % 2);
#pragma unroll
            for (int r = 0; r < RUNS; r++) taps[row][r] = Tf32::truncated(across[r * PATCH]);
        }
#pragma unroll
        for (int i = 0; i < Traits::ROWS * RUNS; i++) {
            const int row = i / RUNS, r = i % RUNS;
            rights[row][r][0][threadIdx.x] = taps[row][r].high;
            if constexpr (Traits::SPLIT_RIGHT) rights[row][r][1][threadIdx.x] = taps[row][r].low;
        }
        ptx::fence_proxy_async();
        __syncthreads();
    }

    // Registers hold the left operands of two rows at a time.
    __device__ void add_rows(Traits::Sums &sums, const Traits::Rights &rights) const {
        constexpr int MATRIX = WARP * sizeof(unsigned);
        const unsigned origin = ptx::shared_address(rights) / 16;
        const T *down[Traits::ROWS];
#pragma unroll
        for (int row = 0; row < Traits::ROWS; row++) down[row] = vertical_run(row);
#pragma unroll
        for (int r = 0; r < RUNS; r++) {
            const auto right = [&](int row, int part) {
                const int offset = row * sizeof rights[0] + r * sizeof rights[0][0] +
                                   part * sizeof rights[0][0][0];
                return ptx::wgmma_descriptor(origin + offset / 16, MATRIX, 2 * MATRIX);
            };
            float product[4 * Traits::BLOCKS];
#pragma unroll
            for (int row = 0; row < Traits::ROWS; row += 2) {
                LeftFragment left[2][1];
                left_of(left[0], down[row], row, r);
                left_of(left[1], down[row + 1], row + 1, r);
                const auto add = [&](const unsigned *a, uint64_t b) {
                    ptx::wgmma<float, /*TRANSPOSED=*/false, /*ADD=*/true>(product, a, b);
                };
                ptx::wgmma_fence();
                if (row == 0)
                    ptx::wgmma<float, /*TRANSPOSED=*/false, /*ADD=*/false>(product, left[0][0].low,
                                                                           right(row, 0));
                else
                    add(left[0][0].low, right(row, 0));
                add(left[1][0].low, right(row + 1, 0));
#pragma unroll
                for (int part = Traits::SPLIT_RIGHT; part >= 0; part--) {
                    add(left[0][0].high, right(row, part));
                    add(left[1][0].high, right(row + 1, part));
                }
                ptx::wgmma_commit_and_wait(product);
            }
#pragma unroll
            for (int i = 0; i < 4 * Traits::BLOCKS; i++) sums[r + i / 4][0][i % 4] += product[i];
        }
    }
};

} // namespace avk::sepconv::mma
