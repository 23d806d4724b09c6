// grad_input[c,Y,X] = sum over y, j of vertical[Y-y,y,X-j] (grad[c,y,X-j] horizontal[j,y,X-j])
//
// A gather, so it needs no atomics. A thread owns a few rows of one column in a group of channels.
// For each pixel whose window meets them, it adds the outer product of that pixel's vertical taps
// and its weighted gradients. A warp spans 32 columns and takes one j at a time, so its loads are
// runs along a row, and nearly all of them hit the L1 cache.
//
// Each row y of pixels is summed apart. That keeps the error small, and lets the rows outside its
// windows be dropped once, outside the inner loop.
#include "backends/cuda/ops/sepconv_tiled.cuh"

namespace avk::tiled {
namespace {

#ifndef GR
#define GR 8
#endif
#ifndef GU
#define GU 7
#endif
constexpr int ROWS = GR, WARPS = 4, UNROLL = GU;

template <typename T>
__global__ void __launch_bounds__(WARPS *WARP, 4)
    sepconv_input_gradient(Planes<T> vertical, Planes<T> horizontal, Planes<T> grad_output,
                           Planes<T> grad_input, int rows, int columns, Sizes sizes, Grid grid) {
    const Block block(grid, WARPS * ROWS);
    const int top = block.top + threadIdx.x / WARP * ROWS, column = block.left + threadIdx.x % WARP;
    const int first_channel = block.part * GROUP, tall = sizes.along, wide = sizes.across;
    const int first_j = max(block.left - sizes.width + 1, 0), end_j = min(block.left + TILE, wide);
    const auto inside = [&](int j) {
        return j < end_j && unsigned(column - j) < unsigned(sizes.width);
    };
    float totals[ROWS][GROUP] = {};

    await_previous();
    for (int y = max(top - tall + 1, 0); y < min(top + ROWS, sizes.height); y++) {
        // These point at the pixel of the lap's first j.
        const T *downs[ROWS], *grads[GROUP],
            *rights = horizontal.at(block.n, 0, y, column) - first_j;
#pragma unroll
        for (int r = 0; r < ROWS; r++)
            downs[r] = advance(vertical.at(block.n, 0, y, column) - first_j,
                               min(max(top + r - y, 0), tall - 1), vertical.plane_bytes);
#pragma unroll
        for (int c = 0; c < GROUP; c++)
            grads[c] = advance(grad_output.at(block.n, 0, y, column) - first_j,
                               min(first_channel + c, sizes.channels - 1), grad_output.plane_bytes);

        float sums[ROWS][GROUP] = {};
#pragma unroll 1
        for (int lap = first_j; lap < end_j; lap += UNROLL) {
            T right[UNROLL];
#pragma unroll
            for (int u = 0; u < UNROLL; u++)
                right[u] =
                    inside(lap + u) ? advance(rights, lap + u, horizontal.plane_bytes)[-u] : T{};
#pragma unroll
            for (int u = 0; u < UNROLL; u++) {
                if (!inside(lap + u)) continue;
                float factors[GROUP];
#pragma unroll
                for (int c = 0; c < GROUP; c++) factors[c] = float(grads[c][-u]) * float(right[u]);
#pragma unroll
                for (int r = 0; r < ROWS; r++) {
                    const float down = downs[r][-u];
#pragma unroll
                    for (int c = 0; c < GROUP; c++) sums[r][c] = fmaf(down, factors[c], sums[r][c]);
                }
            }
            rights -= UNROLL;
#pragma unroll
            for (const T *&at : downs) at -= UNROLL;
#pragma unroll
            for (const T *&at : grads) at -= UNROLL;
        }
#pragma unroll
        for (int r = 0; r < ROWS; r++)
#pragma unroll
            for (int c = 0; c < GROUP; c++)
                if (unsigned(top + r - y) < unsigned(tall)) totals[r][c] += sums[r][c];
    }

#pragma unroll
    for (int r = 0; r < ROWS; r++)
#pragma unroll
        for (int c = 0; c < GROUP; c++)
            if (top + r < rows && column < columns && first_channel + c < sizes.channels)
                *grad_input.at(block.n, first_channel + c, top + r, column) = T(totals[r][c]);
}

} // namespace

Grid input_gradient_grid(const avk_sepconv_backward_desc &op) {
    return {op.input, avk_ceil_div(op.input.shape[1], GROUP), WARPS * ROWS};
}

avk_status run_input_gradient(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Grid grid = input_gradient_grid(op);
    return with_storage_type(call->dtype, [&](auto type) {
        return launch(call, sepconv_input_gradient<decltype(type)>, grid.launch(WARPS * WARP),
                      op.vertical, op.horizontal, op.grad_output, op.grad_input,
                      int(op.input.shape[2]), int(op.input.shape[3]),
                      Sizes(op.input, op.vertical, op.horizontal), grid);
    });
}

} // namespace avk::tiled
