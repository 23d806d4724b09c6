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
// dropped once, outside the inner loop. With `compensated`, every few taps are summed apart.
#include "backends/cuda/ops/sepconv/tiled/repair.cuh"

namespace avk::sepconv::tiled {
namespace input_gradient {

constexpr int ROWS = INPUT_ROWS, WARPS = 4, THREADS = WARPS * WARP, RESIDENT_BLOCKS = 4;
constexpr int SPAN = 3 * WARP;         // pixels of a row that are in shared memory together,
constexpr int REACH = SPAN - WARP + 1; // which serve this many horizontal taps
constexpr int CHAIN = 3; // of a compensated sum: fewer than KAHAN_GROUP, as warps' totals are added
static_assert(WARP == MARKED_INPUT_COLUMNS);

// Three float4s: an odd count avoids bank conflicts.
struct alignas(16) Pixel {
    float downs[ROWS], grads[4];
};

template <int GROUP>
union WarpMemory {
    Pixel pixels[SPAN];
    float totals[ROWS][GROUP][WARP];
};

template <typename T>
struct Problem {
    StridedPlanes<T> vertical, horizontal, grad_output, grad_input;
    int rows, columns;
    Sizes sizes;
    Grid grid;

    Problem(const avk_sepconv_backward_desc &op, int group)
        : vertical(op.vertical), horizontal(op.horizontal), grad_output(op.grad_output),
          grad_input(op.grad_input), rows(int(op.input.shape[2])), columns(int(op.input.shape[3])),
          sizes(op.input, op.vertical, op.horizontal),
          grid(op.input, avk_ceil_div(sizes.channels, group), ROWS) {}
};

// A thread's column of the result. `part` holds the terms since the last `settle`.
template <int GROUP, bool COMPENSATED>
struct Sums {
    float totals[ROWS][GROUP] = {}, part[ROWS][GROUP] = {}, excess[ROWS][GROUP] = {};

    __device__ void add(const Pixel &pixel, float right) {
#pragma unroll
        for (int c = 0; c < GROUP; c++) {
            const float factor = pixel.grads[c] * right;
#pragma unroll
            for (int r = 0; r < ROWS; r++) part[r][c] = fmaf(pixel.downs[r], factor, part[r][c]);
        }
    }

    // The terms came from pixels whose vertical tap for row 0 is `first_tap`, of `tall`.
    __device__ void settle(int first_tap, int tall) {
#pragma unroll
        for (int r = 0; r < ROWS; r++)
#pragma unroll
            for (int c = 0; c < GROUP; c++) {
                if (unsigned(first_tap + r) < unsigned(tall)) {
                    if (COMPENSATED)
                        add_compensated(totals[r][c], excess[r][c], part[r][c]);
                    else
                        totals[r][c] += part[r][c];
                }
                part[r][c] = COMPENSATED ? -excess[r][c] : 0;
            }
    }
};

// Adds up the warps' totals.
template <int GROUP, bool COMPENSATED, typename T>
__device__ __forceinline__ void epilogue(const Problem<T> &p, const BlockCoord &block,
                                         const Sums<GROUP, COMPENSATED> &sums,
                                         WarpMemory<GROUP> (&memory)[WARPS]) {
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, column = block.left + lane;
    __syncwarp();
#pragma unroll
    for (int r = 0; r < ROWS; r++)
#pragma unroll
        for (int c = 0; c < GROUP; c++) memory[warp].totals[r][c][lane] = sums.totals[r][c];
    __syncthreads();
    for (int r = warp; r < min(ROWS, p.rows - block.top); r += WARPS)
#pragma unroll
        for (int c = 0, channel = block.part * GROUP; c < GROUP; c++, channel++) {
            float total = 0, excess = 0;
#pragma unroll
            for (const auto &each : memory)
                if (COMPENSATED)
                    add_compensated(total, excess, each.totals[r][c][lane] - excess);
                else
                    total += each.totals[r][c][lane];
            if (column < p.columns && channel < p.sizes.channels)
                *p.grad_input.at(block.n, channel, block.top + r, column) = T(total);
        }
}

template <int GROUP, bool COMPENSATED, typename T>
__device__ __forceinline__ void mainloop(const Problem<T> &p, const BlockCoord &block) {
    constexpr int BATCH = COMPENSATED ? 2 * CHAIN : 13; // horizontal taps that are loaded together
    __shared__ WarpMemory<GROUP> memory[WARPS];
    const Sizes &sizes = p.sizes;
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0), lane = threadIdx.x % WARP;
    const int top = block.top, column = block.left + lane, first_channel = block.part * GROUP;
    const int tall = sizes.along, wide = min(sizes.across, block.left + WARP);
    const auto inside = [&](int x) { return unsigned(x) < unsigned(sizes.width); };
    const int64_t diagonal_step =
        int64_t(p.horizontal.plane_bytes / sizeof(T)) - p.horizontal.column_bytes / sizeof(T);
    Pixel *pixels = memory[warp].pixels;
    Sums<GROUP, COMPENSATED> sums;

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
                const T *down = p.vertical.at(block.n, 0, y, x),
                        *grad = p.grad_output.at(block.n, 0, y, x);
#pragma unroll
                for (int r = 0; r < ROWS; r++)
                    downs[k][r] =
                        *advance(down, min(max(top + r - y, 0), tall - 1), p.vertical.plane_bytes);
#pragma unroll
                for (int c = 0; c < GROUP; c++)
                    grads[k][c] = *advance(grad, min(first_channel + c, sizes.channels - 1),
                                           p.grad_output.plane_bytes);
            }
            // The horizontal taps lie on a diagonal: one plane on, and one column back.
            const T *diagonal = p.horizontal.at(block.n, 0, y, column) + first_j * diagonal_step;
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

#pragma unroll 1
            for (int first = 0; first < count; first += BATCH) {
                float right[BATCH];
#pragma unroll
                for (int b = 0; b < BATCH; b++) right[b] = coming[b];
                if (first + BATCH < count) fetch(first + BATCH);
#pragma unroll
                for (int b = 0; b < BATCH; b++) {
                    if (first + b >= count) break;
                    sums.add(pixels[lane + count - 1 - first - b], right[b]);
                    if (COMPENSATED && b % CHAIN == CHAIN - 1) sums.settle(top - y, tall);
                }
            }
            if (!COMPENSATED || count % CHAIN) sums.settle(top - y, tall);
        }
    epilogue(p, block, sums, memory);
}

template <typename T, int GROUP, bool COMPENSATED>
__global__ void __launch_bounds__(THREADS, COMPENSATED ? 3 : RESIDENT_BLOCKS)
    sepconv_input_gradient(const __grid_constant__ Problem<T> p) {
    const BlockCoord block(p.grid);
    await_previous();
    mainloop<GROUP, COMPENSATED>(p, block);
}

constexpr int WIDEST_GROUP = 4;

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sepconv_repair_input(const __grid_constant__ Problem<T> p) {
    for_each_marked<THREADS>(
        p.grid,
        [&](const BlockCoord &tile) {
            const int c = min(tile.part * WIDEST_GROUP + int(threadIdx.x % WIDEST_GROUP),
                              p.sizes.channels - 1);
            return isnan(float(*p.grad_input.at(tile.n, c, tile.top, tile.left)));
        },
        [&](const BlockCoord &tile) { mainloop<WIDEST_GROUP, /*COMPENSATED=*/false>(p, tile); });
}

} // namespace input_gradient

avk_status run_input_gradient(const avk_call *call) {
    using namespace input_gradient;
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    return with_type_and_group(call, int(op.input.shape[1]), [&](auto type, auto group) {
        using T = decltype(type);
        const Problem<T> p(op, op.compensated ? WIDEST_GROUP : group());
        return launch(call,
                      op.compensated ? sepconv_input_gradient<T, WIDEST_GROUP, true>
                                     : sepconv_input_gradient<T, group(), false>,
                      p.grid.launch(THREADS), p);
    });
}

bool can_repair_input_gradient(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    for (const avk_tensor *tensor : {&op.vertical, &op.horizontal, &op.grad_output, &op.grad_input})
        if (!fits_strided_planes(*tensor)) return false;
    return Grid(op.input, op.input.shape[1], INPUT_ROWS).blocks <= MAX_GRID_X;
}

avk_status repair_input_gradient(const avk_call *call) {
    using namespace input_gradient;
    return with_storage_type(call->dtype, [&](auto type) {
        const Problem<decltype(type)> p(desc_of<avk_sepconv_backward_desc>(call), WIDEST_GROUP);
        return launch(call, sepconv_repair_input<decltype(type)>,
                      repair_launch(call, p.grid.launch(THREADS), RESIDENT_BLOCKS), p);
    });
}

} // namespace avk::sepconv::tiled
