// AdaCoF's gradients, in one launch for the taps' and one for the input's. For each tap,
//
//     sums[k]              = sum over c of grad[c] input[c, corner k]
//     grad_weight          = bilinear(sums)
//     grad_offset_y, _x    = weight times the slopes of bilinear(sums)
//     grad_input[c, corner k] += grad[c] weight share(k)
//
// Block:  a tile of 32 x 32 pixels in up to 4 channels (tiled/tile.cuh).
// Warp:   two rows of the tile, one after the other.
// Thread: a pixel of the row, with its grad in each channel. For the gradients of
//         channels-last taps, every 32nd tap of the row.
// Shared: float [channel][64][64]. For the taps it is the patch of the input. For the input it is
//         the patch's sums, which are added to the image's at the end.
#include "backends/cuda/ops/adacof/tiled/border.cuh"
#include "backends/cuda/ops/adacof/tiled/tile.cuh"

namespace avk::adacof {

namespace tiled::backward {

// For one group of channels only.
template <typename T, bool TURNED>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    adacof_tap_gradients(const __grid_constant__ Problem<T> p, StridedPlanes<T> grad_output,
                         StridedPlanes<T> grad_weight, StridedPlanes<T> grad_offset_y,
                         StridedPlanes<T> grad_offset_x) {
    const Tile<T, TURNED> tile(p);
    await_previous();
    tile.load_patch();
    tile.template for_each_graded_tap</*ALONG_MEMORY=*/TURNED>(
        grad_output, [&](const Pixel &pixel, const Tap &tap, const auto &grads) {
            float sums[CORNERS] = {};
            tile.for_each_corner(tap, p.input, [&](int c, int k, float value) {
                sums[k] = fmaf(grads[c], value, sums[k]);
            });
            const auto store = [&](const StridedPlanes<T> &to, float value) {
                if (to)
                    *advance(to.at(tile.n, 0, pixel.y, pixel.x), tap.index, to.plane_bytes) =
                        T(value);
            };
            store(grad_weight, tap.mix.value(sums));
            store(grad_offset_y, tap.weight * tap.mix.slope_down(sums));
            store(grad_offset_x, tap.weight * tap.mix.slope_right(sums));
        });
}

// Adds a tap that lands outside the patch. Corners that are clamped to one pixel add together.
template <typename Tile>
__device__ void add_stray(const Tile &tile, const Tap &tap, const float (&grads)[GROUP],
                          const StridedPlanes<float> &sums, const Border &border) {
    const Sizes &sizes = tile.p.sizes;
    const int top = corner_at(tap.row, tap.down, 0, sizes.rows);
    const int left = corner_at(tap.column, tap.right, 0, sizes.columns);
    const int tall = corner_at(tap.row, tap.down, 1, sizes.rows) - top;
    const int wide = corner_at(tap.column, tap.right, 1, sizes.columns) - left;
    const auto share = [](float fraction, int apart, int second) {
        return apart ? (second ? fraction : 1 - fraction) : fraction + (1 - fraction);
    };
    for (int down = 0; down <= tall; down++)
        for (int right = 0; right <= wide; right++) {
            const float weight =
                tap.weight * share(tap.mix.down, tall, down) * share(tap.mix.right, wide, right);
            const int place = border.place_of(top + down, left + right);
            tile.for_each_channel([&](int c) {
                const int channel = tile.first_channel + c;
                atomicAdd(place < 0 ? sums.at(tile.n, channel, top + down, left + right)
                                    : border.at(tile.n * sizes.channels + channel, place) +
                                          (threadIdx.x & (border.copies - 1)),
                          grads[c] * weight);
            });
        }
}

__global__ void adacof_add_border(Border border, StridedPlanes<float> sums, long long channels) {
    AVK_FOR_EACH_ITEM(item, border.planes * border.places) {
        int64_t n = item;
        const int place = int(divmod<int64_t>(n, border.places));
        const float2 *copies = reinterpret_cast<const float2 *>(border.at(n, place));
        float sum = 0;
        for (unsigned i = 0; i < border.copies / 2; i++) sum += copies[i].x + copies[i].y;
        const int64_t c = divmod<int64_t>(n, channels);
        const int2 pixel = border.pixel_of(place);
        if (sum != 0) atomicAdd(sums.at(n, c, pixel.x, pixel.y), sum);
    }
}

template <typename T, bool TURNED>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    adacof_input_gradient(const __grid_constant__ Problem<T> p, StridedPlanes<T> grad_output,
                          StridedPlanes<float> sums, const __grid_constant__ Border border) {
    const Tile<T, TURNED> tile(p);
    await_previous();
    tile.for_each_place(sums, [](float &place, float &) { place = 0; });
    tile.template for_each_graded_tap</*ALONG_MEMORY=*/false>(
        grad_output, [&](const Pixel &, const Tap &tap, const auto &grads) {
            if (tile.in_patch(tap) < 0) return add_stray(tile, tap, grads, sums, border);
            tile.for_each_corner(tap, sums, [&](int c, int k, float &sum) {
                atomicAdd(&sum, grads[c] * tap.mix.share(k, tap.weight));
            });
        });
    __syncthreads();
    tile.for_each_place(sums, [](float &place, float &sum) {
        if (place != 0) atomicAdd(&sum, place);
    });
}

bool wants_taps(const avk_adacof_backward_desc &op) {
    return avk_present(&op.grad_weight) || avk_present(&op.grad_offset_y) ||
           avk_present(&op.grad_offset_x);
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_adacof_backward_desc>(call);
    const avk_tensor sums = sums_of(call);
    for (const avk_tensor *tensor :
         {&op.grad_output, &sums, &op.grad_weight, &op.grad_offset_y, &op.grad_offset_x})
        if (!fits_strided_planes(*tensor)) return false;
    return accepts_inputs(call, op) && (op.input.shape[1] <= GROUP || !wants_taps(op));
}

// The border's sums follow the image's.
size_t border_offset(const avk_call *call) {
    return size_t(avk_round_up(int64_t(sums_workspace(call)), AVK_ALIGNMENT));
}

size_t workspace(const avk_call *call) {
    return border_offset(call) + Border(sums_of(call), nullptr).bytes();
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_adacof_backward_desc>(call);
    return with_type_and_order(call, op.offset_x, [&](auto type, auto turned) {
        using T = decltype(type);
        const Problem<T> p(op);
        const Launch how = p.launch(op.input.shape[0]);
        if (wants_taps(op))
            AVK_TRY(launch(call, adacof_tap_gradients<T, turned()>, how, p, op.grad_output,
                           op.grad_weight, op.grad_offset_y, op.grad_offset_x));
        if (!avk_present(&op.grad_input)) return AVK_OK;
        AVK_TRY(clear_sums(call));
        const avk_tensor sums = sums_of(call);
        const Border border(sums, static_cast<char *>(call->workspace) + border_offset(call));
        if (border.copies) AVK_TRY(avk_cuda_copy_bytes(call, border.data, nullptr, border.bytes()));
        AVK_TRY(
            launch(call, adacof_input_gradient<T, turned()>, how, p, op.grad_output, sums, border));
        if (border.copies)
            AVK_TRY(launch(call, adacof_add_border, for_items(border.planes * border.places),
                           border, sums, sums.shape[1]));
        return round_sums(call);
    });
}

} // namespace tiled::backward

const avk_kernel tiled_backward_kernel{
    .name = "tiled",
    .layout = AVK_ANY_STRIDES,
    .accepts = tiled::backward::accepts,
    .workspace = tiled::backward::workspace,
    .run = tiled::backward::run,
};

} // namespace avk::adacof
