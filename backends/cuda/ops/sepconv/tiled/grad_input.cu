// grad_input[c,Y,X] = sum over y, j of vertical[Y-y,y,X-j] (grad[c,y,X-j] horizontal[j,y,X-j])
//
// Block:  8 rows and 32 columns of the result, in a group of channels. It gathers, so it needs no
//         atomics.
// Warp:   every fourth row y of the pixels whose windows meet the block's.
// Thread: one column. For each j it adds the outer product of a pixel's 8 vertical taps and its
//         weighted gradients.
// Shared: for each warp, 96 Pixels of row y; at the end, its totals as [row][channel][column].
//
// Each row y is summed apart. That keeps the error small, and lets the rows outside its windows be
// dropped once, outside the inner loop.
#include "backends/cuda/ops/sepconv/tiled/mainloop.cuh"

namespace avk::sepconv::tiled {
namespace input_gradient {

constexpr int ROWS = INPUT_ROWS, WARPS = 4, THREADS = WARPS * WARP, RESIDENT_BLOCKS = 4;
constexpr int SPAN = 3 * WARP;         // pixels of a row that are in shared memory together,
constexpr int REACH = SPAN - WARP + 1; // which serve this many horizontal taps
constexpr int BATCH = 13;              // horizontal taps that are loaded together

// Three float4s: an odd count avoids bank conflicts.
struct alignas(16) Pixel {
    float downs[ROWS], grads[4];
};

template <int GROUP>
union WarpMemory {
    Pixel pixels[SPAN];
    float totals[ROWS][GROUP][WARP];
};

template <typename T, int GROUP>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sepconv_input_gradient(Planes<T> vertical, Planes<T> horizontal, Planes<T> grad_output,
                           Planes<T> grad_input, int rows, int columns, Sizes sizes, Grid grid) {
    __shared__ WarpMemory<GROUP> memory[WARPS];
    const BlockCoord block(grid);
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0), lane = threadIdx.x % WARP;
    const int top = block.top, column = block.left + lane, first_channel = block.part * GROUP;
    const int tall = sizes.along, wide = min(sizes.across, block.left + WARP);
    const auto inside = [&](int x) { return unsigned(x) < unsigned(sizes.width); };
    const int64_t diagonal_step = int64_t(horizontal.plane_bytes / sizeof(T)) - 1;
    Pixel *pixels = memory[warp].pixels;
    float totals[ROWS][GROUP] = {};

    await_previous();
    for (int first_j = max(block.left - sizes.width + 1, 0); first_j < wide; first_j += REACH)
        for (int y = max(top - tall + 1, 0) + warp; y < min(top + ROWS, sizes.height); y += WARPS) {
            const int count = min(wide - first_j, REACH);
            // Of these taps, `served` from `least` on belong to a pixel for this lane's column.
            const int least = max(column - first_j - sizes.width + 1, 0);
            const unsigned served = max(min(count, column - first_j + 1) - least, 0);

            // The staged pixels end at the one that gives the last lane its first tap. Those
            // outside the image are zeros.
            T downs[SPAN / WARP][ROWS] = {}, grads[SPAN / WARP][GROUP] = {};
#pragma unroll
            for (int k = 0; k < SPAN / WARP; k++) {
                const int x = column + k * WARP - (count - 1) - first_j;
                if (!inside(x) || k * WARP + lane >= WARP + count - 1) continue;
                const T *down = vertical.at(block.n, 0, y, x),
                        *grad = grad_output.at(block.n, 0, y, x);
#pragma unroll
                for (int r = 0; r < ROWS; r++)
                    downs[k][r] =
                        *advance(down, min(max(top + r - y, 0), tall - 1), vertical.plane_bytes);
#pragma unroll
                for (int c = 0; c < GROUP; c++)
                    grads[k][c] = *advance(grad, min(first_channel + c, sizes.channels - 1),
                                           grad_output.plane_bytes);
            }
            // The horizontal taps lie on a diagonal: one plane on, and one column back.
            const T *diagonal = horizontal.at(block.n, first_j, y, column) - first_j;
            T coming[BATCH];
            const auto fetch = [&](int first) {
#pragma unroll
                for (int b = 0; b < BATCH; b++, diagonal += diagonal_step)
                    coming[b] = unsigned(first + b - least) < served ? *diagonal : T{};
            };
            fetch(0);
            __syncwarp();
#pragma unroll
            for (int k = 0; k < SPAN / WARP; k++) {
                if (k * WARP + lane >= WARP + count - 1) break;
                Pixel pixel{};
#pragma unroll
                for (int r = 0; r < ROWS; r++) pixel.downs[r] = downs[k][r];
#pragma unroll
                for (int c = 0; c < GROUP; c++) pixel.grads[c] = grads[k][c];
                pixels[k * WARP + lane] = pixel;
            }
            __syncwarp();

            float sums[ROWS][GROUP] = {};
#pragma unroll 1
            for (int first = 0; first < count; first += BATCH) {
                float right[BATCH];
#pragma unroll
                for (int b = 0; b < BATCH; b++) right[b] = coming[b];
                if (first + BATCH < count) fetch(first + BATCH);
#pragma unroll
                for (int b = 0; b < BATCH; b++) {
                    if (first + b >= count) break;
                    const Pixel pixel = pixels[lane + count - 1 - first - b];
#pragma unroll
                    for (int c = 0; c < GROUP; c++) {
                        const float factor = pixel.grads[c] * right[b];
#pragma unroll
                        for (int r = 0; r < ROWS; r++)
                            sums[r][c] = fmaf(pixel.downs[r], factor, sums[r][c]);
                    }
                }
            }
#pragma unroll
            for (int r = 0; r < ROWS; r++)
#pragma unroll
                for (int c = 0; c < GROUP; c++)
                    if (unsigned(top + r - y) < unsigned(tall)) totals[r][c] += sums[r][c];
        }

    __syncwarp();
#pragma unroll
    for (int r = 0; r < ROWS; r++)
#pragma unroll
        for (int c = 0; c < GROUP; c++) memory[warp].totals[r][c][lane] = totals[r][c];
    __syncthreads();
    for (int r = warp; r < min(ROWS, rows - top); r += WARPS)
#pragma unroll
        for (int c = 0; c < GROUP; c++) {
            float total = 0;
#pragma unroll
            for (const auto &each : memory) total += each.totals[r][c][lane];
            if (column < columns && first_channel + c < sizes.channels)
                *grad_input.at(block.n, first_channel + c, top + r, column) = T(total);
        }
}

} // namespace input_gradient

avk_status run_input_gradient(const avk_call *call) {
    using namespace input_gradient;
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes sizes(op.input, op.vertical, op.horizontal);
    return with_type_and_group(call, sizes.channels, [&](auto type, auto group) {
        const Grid grid(op.input, avk_ceil_div(sizes.channels, group()), ROWS);
        return launch(call, sepconv_input_gradient<decltype(type), group()>, grid.launch(THREADS),
                      op.vertical, op.horizontal, op.grad_output, op.grad_input,
                      int(op.input.shape[2]), int(op.input.shape[3]), sizes, grid);
    });
}

} // namespace avk::sepconv::tiled
