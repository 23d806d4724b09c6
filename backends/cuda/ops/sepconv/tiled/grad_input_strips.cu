// grad_input[c,Y,X] = sum over y, j of vertical[Y-y,y,X-j] (grad[c,y,X-j] horizontal[j,y,X-j]), for
// windows of at most TAPS on each side.
//
// Block:  a strip of 128 columns in a group of channels, one row y of pixels in each iteration. Its
//         first TAPS - 1 columns only give.
// Thread: one column, with sums for rows y to y + TAPS - 1. Once it has added what its neighbours
//         to the left give, row y is complete and the others move up.
// Shared: row y's Pixels, and its horizontal taps as [tap][column].
//
// So each operand is read about once, which is what counts in a small window.
#include "backends/cuda/ops/sepconv/tiled/mainloop.cuh"

namespace avk::sepconv::tiled {
namespace input_strips {

constexpr int THREADS = 128, RESIDENT_BLOCKS = 4;
constexpr int TALLEST_STRIP = 64;

// An odd count of float4s for either TAPS, which avoids bank conflicts.
template <int TAPS>
struct alignas(16) Pixel {
    float grads[4], downs[TAPS];
};

template <typename T, int TAPS, int GROUP>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sepconv_input_strips(StridedPlanes<T> vertical, StridedPlanes<T> horizontal,
                         StridedPlanes<T> grad_output, StridedPlanes<T> grad_input, int rows,
                         int columns, Sizes sizes, Grid grid) {
    __shared__ Pixel<TAPS> pixels[THREADS];
    __shared__ float rights[TAPS][THREADS];
    const BlockCoord block(grid);
    const int tall = sizes.along, wide = sizes.across, first_channel = block.part * GROUP;
    const int me = threadIdx.x, x = block.left + me - (TAPS - 1);
    const int end = min(block.top + grid.tile_height, rows);
    const bool has_pixels = x >= 0 && x < sizes.width, has_sums = me >= TAPS - 1 && x < columns;

    // These stay zero where there is no pixel or no such tap.
    T next_downs[TAPS] = {}, next_rights[TAPS] = {}, next_grads[GROUP] = {};
    const auto fetch = [&](int y) {
        if (!has_pixels || y >= min(end, sizes.height)) return;
        const T *down = vertical.at(block.n, 0, y, x), *right = horizontal.at(block.n, 0, y, x);
        const T *grad = grad_output.at(block.n, first_channel, y, x);
#pragma unroll
        for (int k = 0; k < TAPS; k++) {
            if (k < tall) next_downs[k] = *advance(down, k, vertical.plane_bytes);
            if (k < wide) next_rights[k] = *advance(right, k, horizontal.plane_bytes);
        }
#pragma unroll
        for (int c = 0; c < GROUP; c++)
            if (first_channel + c < sizes.channels)
                next_grads[c] = *advance(grad, c, grad_output.plane_bytes);
    };

    await_previous();
    float sums[TAPS][GROUP] = {};
    const int first = max(block.top - tall + 1, 0);
    fetch(first);
    for (int y = first; y < end; y++) {
        __syncthreads();
        Pixel<TAPS> mine{};
#pragma unroll
        for (int k = 0; k < TAPS; k++) {
            mine.downs[k] = next_downs[k];
            rights[k][me] = next_rights[k];
        }
#pragma unroll
        for (int c = 0; c < GROUP; c++) mine.grads[c] = next_grads[c];
        pixels[me] = mine;
        fetch(y + 1);
        __syncthreads();

#pragma unroll
        for (int j = 0; j < TAPS; j++) {
            if (!has_sums || y >= sizes.height || j >= wide) break;
            const Pixel<TAPS> pixel = pixels[me - j];
#pragma unroll
            for (int c = 0; c < GROUP; c++) {
                const float factor = pixel.grads[c] * rights[j][me - j];
#pragma unroll
                for (int k = 0; k < TAPS; k++)
                    sums[k][c] = fmaf(pixel.downs[k], factor, sums[k][c]);
            }
        }
#pragma unroll
        for (int c = 0; c < GROUP; c++) {
            if (has_sums && y >= block.top && first_channel + c < sizes.channels)
                *grad_input.at(block.n, first_channel + c, y, x) = T(sums[0][c]);
            // A sum past the window is dropped, since a NaN there has survived its zero tap.
#pragma unroll
            for (int k = 1; k < TAPS; k++) sums[k - 1][c] = k < tall ? sums[k][c] : 0;
            sums[TAPS - 1][c] = 0;
        }
    }
}

// Each strip starts with the rows of a window above it, so strips are as tall as they can be while
// they fill the device.
Grid strips_of(const avk_call *call, const avk_tensor &image, int64_t groups, int width) {
    const int64_t side_by_side = Grid(image, groups, int(image.shape[2]), width).blocks;
    const int64_t stacked =
        avk_max(device_of(call).multiprocessors * RESIDENT_BLOCKS / side_by_side, 1);
    const int64_t height = avk_ceil_div(image.shape[2], stacked);
    return {image, groups, int(avk_min(avk_max(height, INPUT_ROWS), TALLEST_STRIP)), width};
}

} // namespace input_strips

avk_status run_input_strips(const avk_call *call) {
    using namespace input_strips;
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes sizes(op.input, op.vertical, op.horizontal);
    return with_type_and_group(call, sizes.channels, [&](auto type, auto group) {
        constexpr int GROUP = group();
        const auto up_to = [&](auto taps) {
            const Grid grid = strips_of(call, op.input, avk_ceil_div(sizes.channels, GROUP),
                                        THREADS - (taps() - 1));
            return launch(call, sepconv_input_strips<decltype(type), taps(), GROUP>,
                          grid.launch(THREADS), op.vertical, op.horizontal, op.grad_output,
                          op.grad_input, int(op.input.shape[2]), int(op.input.shape[3]), sizes,
                          grid);
        };
        return avk_max(sizes.along, sizes.across) <= SHORT_CHUNK ? up_to(Constant<SHORT_CHUNK>{})
                                                                 : up_to(Constant<MEDIUM_CHUNK>{});
    });
}

} // namespace avk::sepconv::tiled
