// The warp's gradients, in one pass over grad and the input.
//
// Block:  a tile of pixels.
// Thread: a pixel's channels; in channels-last, every few of them. It adds to its corners' sums
//         with atomics, and a pixel's threads join their dots by shuffles.
// Shared: none.
//
// Where a lane's right corners are the next lane's left ones, that lane adds for both.
#include "backends/cuda/ops/warp/problem.cuh"

namespace avk::warp {
namespace tiles_backward {

template <typename T>
struct Problem {
    Tiling tiling;
    Images<const T> grad, input;
    Images<float> sums;
    AnyView<float> flow, grad_flow;
    bool clamps;
};

template <typename T>
__global__ void __launch_bounds__(Tiling::THREADS) warp_backward_tiles(Problem<T> p) {
    constexpr int AT_ONCE = Tiling::AT_ONCE;
    const PixelTiles &tiles = p.tiling.tiles;
    const PixelCoord pixel = p.tiling.pixel();
    const unsigned n = pixel.n, step = 1 << p.tiling.group_bits, lane = threadIdx.x % WARP;
    const int y = min(pixel.y, tiles.height - 1), x = min(pixel.x, tiles.width - 1);
    await_previous();
    const auto sample = warped_sample(y, x, p.flow(n, 0, y, x), p.flow(n, 1, y, x), tiles.height,
                                      tiles.width, p.clamps);
    const bool works = pixel.exists && sample.is_visible;
    const Footprint reads(p.input, sample), adds(p.sums, sample);

    // For each of the two rows: whether this lane takes the last one's right corner, and gives its
    // own.
    bool takes[2], gives[2];
#pragma unroll
    for (int row = 0; row < 2; row++) {
        const unsigned theirs =
            __shfl_up_sync(ALL_LANES, works ? adds.offsets[2 * row + 1] : ~0u, step);
        takes[row] = works && lane >= step && theirs == adds.offsets[2 * row];
        gives[row] = __shfl_down_sync(ALL_LANES, takes[row], step) && lane + step < WARP;
    }

    float dots[SAMPLE_CORNERS] = {};
    for (unsigned first = 0; first < p.tiling.channels; first += AT_ONCE * step) {
        const auto channel = [&](int i) { return first + i * step + p.tiling.member(); };
        Pack<T, 1> grads[AT_ONCE] = {}, corners[AT_ONCE][SAMPLE_CORNERS] = {};
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            if (!works || channel(i) >= p.tiling.channels) continue;
            grads[i].at[0] = *p.grad.at(n, channel(i), y, x);
            if (p.grad_flow) reads.load(corners[i], p.input.plane(n, channel(i)));
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const float grad = grads[i].at[0];
#pragma unroll
            for (int k = 0; k < SAMPLE_CORNERS; k++)
                dots[k] = fmaf(grad, corners[i][k].at[0], dots[k]);
#pragma unroll
            for (int row = 0; row < 2 && p.sums; row++) {
                const float right = grad * sample.share(2 * row + 1),
                            given = __shfl_up_sync(ALL_LANES, right, step);
                if (!works || channel(i) >= p.tiling.channels) continue;
                float *plane = p.sums.plane(n, channel(i));
                atomicAdd(advance(plane, adds.offsets[2 * row]),
                          fmaf(grad, sample.share(2 * row), takes[row] ? given : 0));
                if (!gives[row]) atomicAdd(advance(plane, adds.offsets[2 * row + 1]), right);
            }
        }
    }

    for (unsigned distance = 1; distance < step; distance *= 2)
#pragma unroll
        for (float &dot : dots) dot += __shfl_xor_sync(ALL_LANES, dot, distance);
    if (!pixel.exists || p.tiling.member() > 0) return;
    const FlowGradient<float> slope(sample, dots);
    p.grad_flow.store(slope.right, n, 0, y, x);
    p.grad_flow.store(slope.down, n, 1, y, x);
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_warp_backward_desc>(call);
    return !(op.deterministic && avk_present(&op.grad_input)) &&
           fits_images({&op.input, &op.grad_output, &op.grad_input}) && Tiling(op.input, 1).suits();
}

constexpr auto workspace = backward_workspace;

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_warp_backward_desc>(call);
    const Scatter scatter = scatter_of(call);
    const Tiling tiling(op.input, 1);
    AVK_TRY(scatter.clear(call));
    AVK_TRY(with_storage_type(call->dtype, [&](auto type) {
        const Problem<decltype(type)> p{.tiling = tiling,
                                        .grad = op.grad_output,
                                        .input = op.input,
                                        .sums = scatter.sums,
                                        .flow = op.flow,
                                        .grad_flow = op.grad_flow,
                                        .clamps = op.padding == AVK_PADDING_BORDER};
        return launch(call, warp_backward_tiles<decltype(type)>,
                      {.grid = unsigned(tiling.tiles.count), .block = Tiling::THREADS}, p);
    }));
    return scatter.finish(call);
}

} // namespace tiles_backward

const avk_kernel tiles_backward_kernel{
    .name = "tiles",
    .layout = AVK_ANY_STRIDES,
    .accepts = tiles_backward::accepts,
    .workspace = tiles_backward::workspace,
    .run = tiles_backward::run,
};

} // namespace avk::warp
