// softsplat's gradients (lists/backward.cuh) for channels-last images. The modes that divide first
// repeat the forward's gather (pixels/gather.cuh). In the last launch:
//
// Block:  a tile of sources, whose corners overlap.
// Warp:   a few sources, with neighbouring lanes on neighbouring packs of channels.
// Thread: every few packs of one source, and of its four corners. Lanes join their dots by
// shuffles. Shared: none.
#include "backends/cuda/ops/softsplat/lists/backward.cuh"
#include "backends/cuda/ops/softsplat/pixels/gather.cuh"

namespace avk::softsplat {
namespace pixels::backward {

using lists::backward::Landing, lists::backward::Problem, lists::backward::Targets;

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    pixel_targets(const __grid_constant__ Index<float> index, Tiling tiling, Images<T> input,
                  Images<T> grad, Targets<float> targets) {
    const PixelCoord pixel = tiling.pixel();
    await_previous();
    float back = 0, divisor = 1;
    if (pixel.exists)
        gather(index, tiling, pixel, input, [&](unsigned c, const float *output, const auto &by) {
            const auto grads =
                Words<T, PER_16_BYTES<T>>::load(grad.at(pixel.n, c, pixel.y, pixel.x));
#pragma unroll
            for (int i = 0; i < PER_16_BYTES<T>; i++)
                if (by.moves) back = fmaf(grads[i], output[i], back);
            divisor = by.value;
        });
    back = tiling.sum_over_lanes(back);
    if (!pixel.exists || tiling.lane() > 0) return;
    const unsigned at = index.pixel_at(pixel.n, pixel.y, pixel.x);
    targets.divisor[at] = divisor, targets.back[at] = back;
}

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    pixel_gradients(const __grid_constant__ Problem<Image<T>> p, Tiling tiling) {
    constexpr int PACK = PER_16_BYTES<T>;
    using Channels = Words<T, PACK>;
    const auto [n, y, x, exists] = tiling.pixel();
    await_previous();
    const Landing<Image<T>> landing(p, n, y, x, exists);
    Corners<float> dots{};
#pragma unroll 1
    for (unsigned c = tiling.lane() * PACK; exists && c < p.channels;
         c += PACK << tiling.lane_bits) {
        Channels values{}, grads[CORNERS] = {};
        if (p.pulls()) values = Channels::load(p.input.pixel(n, c, y, x).at);
#pragma unroll
        for (int k = 0; k < CORNERS; k++)
            if (landing.inside[k])
                grads[k] = Channels::load(p.grad.pixel(n, c, landing.row(k), landing.column(k)).at);
        float sums[PACK] = {};
#pragma unroll
        for (int i = 0; i < PACK; i++)
#pragma unroll
            for (int k = 0; k < CORNERS; k++) {
                sums[i] = fmaf(grads[k][i], landing.factors.at[k], sums[i]);
                dots.at[k] = fmaf(grads[k][i], values[i], dots.at[k]);
            }
        if (p.grad_input) Channels::store(p.grad_input.pixel(n, c, y, x).at, sums);
    }
    if (!p.pulls()) return;
#pragma unroll
    for (float &dot : dots.at) dot = tiling.sum_over_lanes(dot);
    if (exists && tiling.lane() == 0) landing.store_pulls(dots);
}

// The workspace of the modes that divide.
struct Plan {
    Index<float> index;
    Targets<float> targets;

    Plan(const avk_softsplat_backward_desc &op, Arena &arena)
        : index(op, op.input.shape[1], arena),
          targets{arena.take<float>(int64_t(index.batch) * index.pixels()),
                  arena.take<float>(int64_t(index.batch) * index.pixels()), 1} {}
};

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_backward_desc>(call);
    return fits_words(call, {&op.input, &op.grad_output, &op.grad_input}) &&
           has_packs(call, {&op.input, &op.grad_output, &op.grad_input});
}

size_t workspace(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_backward_desc>(call);
    Arena arena{nullptr};
    if (op.mode != AVK_SPLAT_SUM) Plan(op, arena);
    return arena.used;
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_backward_desc>(call);
    const Tiling tiling(call, op.input);
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        Targets<float> targets{};
        if (op.mode != AVK_SPLAT_SUM) {
            Arena arena{call->workspace};
            const Plan plan(op, arena);
            targets = plan.targets;
            AVK_TRY(build_lists(call, plan.index));
            AVK_TRY(sum_overflow(call, plan.index, op.input));
            AVK_TRY(launch(call, pixel_targets<T>, tiling.launch(), plan.index, tiling, op.input,
                           op.grad_output, targets));
        }
        return launch(call, pixel_gradients<T>, tiling.launch(), Problem<Image<T>>(op, targets),
                      tiling);
    });
}

} // namespace pixels::backward

const avk_kernel pixels_backward_kernel{
    .name = "pixels",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = pixels::backward::accepts,
    .workspace = pixels::backward::workspace,
    .run = pixels::backward::run,
    .except = pixels::MOTION,
};

} // namespace avk::softsplat
