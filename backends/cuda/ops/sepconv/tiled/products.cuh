// The forward's main loop for large windows on 3 or 4 channels of float32, where arithmetic is the
// whole cost. In half types it is slower than the other.
//
// Block, warp and thread are as in tiled.cu, with runs of 8 pixels and chunks of 17 taps.
// Shared: a float4 for each thread; then float4 [column][row], the input's channels side by side.
//
// The register file has two banks, for even and odd registers, and gives a multiply-add one operand
// from each. The third must be one that the last instruction had. So a column of the window is a
// series of outer products, a row's channels times the 8 taps that lie over it, in which each tap
// and each sum keeps to one bank.
#pragma once

#include "backends/cuda/device/ptx.cuh"
#include "backends/cuda/ops/sepconv/tiled/mainloop.cuh"

namespace avk::sepconv::tiled::products {

constexpr int TAPS = LONG_CHUNK, RUN = 8, THREADS = TILE * TILE / RUN;
constexpr int ROWS = TILE + TAPS - 1, PITCH = ROWS | 1; // odd, which avoids bank conflicts
constexpr int LINES_AHEAD = 4;                          // of the prefetches

using Pixels = Run<DOWN, RUN>;
using Channels = Pack<float, 4>;

inline Launch launch(const Grid &grid, const Sizes &sizes) {
    const int64_t columns = TILE + avk_min(sizes.across, BAND) - 1;
    return grid.launch(THREADS, (THREADS + columns * PITCH) * sizeof(Channels));
}

__device__ __forceinline__ Channels *memory() {
    extern __shared__ float4 shared[];
    return reinterpret_cast<Channels *>(shared);
}

__device__ __forceinline__ Channels *patch_at(int column, int row) {
    return memory() + THREADS + column * PITCH + row;
}

// Stages `columns` of the input from (top, left) on. A thread takes half of one. Places past the
// last window or the last channel repeat it.
template <int GROUP>
__device__ __forceinline__ void fill(const StridedPlanes<float> &input, const BlockCoord &block,
                                     const Sizes &sizes, int top, int left, int columns) {
    constexpr int MOST_COLUMNS = THREADS / 2, AT_ONCE = ROWS / 4;
    static_assert(TILE + BAND - 1 <= MOST_COLUMNS);
    const int column = threadIdx.x % MOST_COLUMNS, half = threadIdx.x / MOST_COLUMNS;
    if (column >= columns) return;
    const int last_row = sizes.height + sizes.along - 2;
    const float *heads[GROUP];
#pragma unroll
    for (int c = 0; c < GROUP; c++)
        heads[c] = input.at(block.n, min(block.part * GROUP + c, sizes.channels - 1), 0,
                            min(left + column, sizes.width + sizes.across - 2));
#pragma unroll 1
    for (int first = half * AT_ONCE; first < ROWS; first += 2 * AT_ONCE) {
        Channels values[AT_ONCE] = {};
#pragma unroll
        for (int r = 0; r < AT_ONCE; r++)
#pragma unroll
            for (int c = 0; c < GROUP; c++)
                values[r].at[c] =
                    *advance(heads[c], min(top + first + r, last_row), input.row_bytes);
#pragma unroll
        for (int r = 0; r < AT_ONCE; r++) *patch_at(column, first + r) = values[r];
    }
}

__device__ __forceinline__ void load_taps(float (&taps)[TAPS][RUN], const RunView<float, RUN> &held,
                                          int repeated) {
#pragma unroll
    for (int k = 0; k < TAPS; k++)
        if (k >= repeated) held.load(k, taps[k]);
#pragma unroll
    for (auto &row : taps)
#pragma unroll
        for (int p = 0; p < RUN; p += 4) ptx::align_registers(row + p, memory() + threadIdx.x);
}

// Asks for a warp's pixels in one plane of taps. Each lane has a sector of 32 bytes.
__device__ __forceinline__ void prefetch(const StridedPlanes<float> &taps, const BlockCoord &block,
                                         const Pixels &run, int plane) {
    const float *first = taps.at(block.n, 0, min(run.row(threadIdx.x % RUN), run.height - 1),
                                 min(run.x, run.width - 1));
    ptx::prefetch(advance(first, plane, taps.plane_bytes));
}

template <int GROUP>
__device__ __forceinline__ void add_column(float (&sums)[GROUP][RUN],
                                           const float (&taps)[TAPS][RUN], const Channels *column,
                                           const float (&weights)[RUN]) {
    float parts[GROUP][RUN];
#pragma unroll
    for (int row = 0; row < RUN + TAPS - 1; row++) {
        const Channels values = column[row];
#pragma unroll
        for (int i = 0; i < GROUP * RUN; i++) {
            const int c = i / RUN, p = i % RUN, k = row - p;
            if (k == 0) parts[c][p] = taps[k][p] * values.at[c];
            if (k > 0 && k < TAPS) ptx::fma_in_place(parts[c][p], taps[k][p], values.at[c]);
            if (k == TAPS - 1) sums[c][p] = fmaf(parts[c][p], weights[p], sums[c][p]);
        }
    }
}

template <int GROUP, typename Problem>
__device__ __forceinline__ void mainloop(const Problem &problem, const BlockCoord &block,
                                         const Pixels &run, float (&sums)[GROUP][RUN]) {
    const Sizes &sizes = problem.sizes;
    for (int index = 0; index * TAPS < sizes.along; index++) {
        const Chunk<TAPS> chunk(index, sizes.along);
        float taps[TAPS][RUN] = {};
        load_taps(taps, RunView<float, RUN>(problem.vertical, block, chunk.first, run),
                  chunk.repeated);

        for (int first_line = 0; first_line < sizes.across; first_line += BAND) {
            const int lines = min(BAND, sizes.across - first_line);
            __syncthreads();
            fill<GROUP>(problem.input, block, sizes, block.top + chunk.first,
                        block.left + first_line, TILE + lines - 1);
            if (first_line + lines == sizes.across) {
#pragma unroll 1
                for (int k = chunk.first + TAPS; k < min(chunk.first + 2 * TAPS, sizes.along); k++)
                    prefetch(problem.vertical, block, run, k);
            }
            RunView<float, RUN> streamed(problem.horizontal, block, first_line, run);
            const Channels *column = patch_at(run.line, run.start);
            int ahead = (first_line + LINES_AHEAD) % sizes.across;
            __syncthreads();
#pragma unroll 1
            for (int left = lines; left > 0; left--, column += PITCH) {
                float weights[RUN];
                streamed.load_next(weights);
                prefetch(problem.horizontal, block, run, ahead);
                ahead = ahead + 1 < sizes.across ? ahead + 1 : 0;
                add_column(sums, taps, column, weights);
            }
        }
    }
}

} // namespace avk::sepconv::tiled::products
