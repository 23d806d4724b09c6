// softsplat's gradients. With t the corners that source s lands on,
//
//     grad_input[c, s] = sum over t of grad[c, t] share(s, t) weight(s) / divisor(t)
//     pull(s, t)       = (sum over c of grad[c, t] input[c, s] - back(t)) / divisor(t)
//     back(t)          = sum over c of grad[c, t] output[c, t], or 0 where the divisor is fixed
//
// and the flow's and the metric's gradients sum the pulls times the slopes of share times weight.
//
// The modes that divide first repeat the forward's gather, keeping only `divisor` and `back` of
// each pixel, so the output is never stored. In the last launch:
//
// Block:  32 columns of 8 rows; on a small image, fewer rows and several slices of the channels.
// Warp:   one row, in one slice.
// Thread: one source, which reads its four corners, four channels in each iteration.
// Shared: [slice][source][corner], the slices' sums over their channels.
#pragma once

#include "backends/cuda/ops/softsplat/lists/gather.cuh"

namespace avk::softsplat::lists::backward {

constexpr int WARPS = 8, THREADS = WARPS * WARP, CHANNELS_AT_ONCE = 4;

// A value for each output pixel; `back` has one plane of parts for each group of channels.
template <typename Real>
struct Targets {
    Real *divisor, *back;
    unsigned parts;
};

template <int GROUP, typename Tensor, typename Real = Tensor::Real>
__global__ void __launch_bounds__(GATHER_THREADS, gathering_blocks<Real>(GROUP))
    gather_targets(Index<Real> index, Tiling tiling, Tensor input, Tensor grad,
                   Targets<Real> targets) {
    const ThreadCoord<Real> coord(index, tiling);
    await_previous();
    Real output[GROUP], grads[GROUP], back = 0;
    const Divisor<Real> divisor = gather(index, coord, input, output);
    if (!coord.has_pixel) return;
    const auto grad_pixel = grad.pixel(coord.n, coord.first, coord.y, coord.x);
#pragma unroll
    for (int c = 0; c < GROUP; c++) grads[c] = c < coord.count ? grad_pixel[c] : 0;
#pragma unroll
    for (int c = 0; c < GROUP; c++)
        if (c < coord.count && divisor.moves) back = fma(grads[c], output[c], back);
    const Word<Real> pixel = index.pixel_at(coord.n, coord.y, coord.x);
    if (coord.group == 0) targets.divisor[pixel] = divisor.value;
    targets.back[int64_t(coord.group) * index.batch * index.pixels() + pixel] = back;
}

template <typename Tensor, typename Real = Tensor::Real>
struct Problem : Motion<Real> {
    Tensor grad, input, grad_input;
    AnyView<Real> grad_flow, grad_metric;
    Targets<Real> targets; // null in the mode SUM
    Word<Real> channels;

    Problem(const avk_softsplat_backward_desc &op, const Targets<Real> &targets)
        : Motion<Real>(op), grad(op.grad_output), input(op.input), grad_input(op.grad_input),
          grad_flow(op.grad_flow), grad_metric(op.grad_metric), targets(targets),
          channels(op.input.shape[1]) {}

    __device__ bool pulls() const { return grad_flow || grad_metric; }
};

// Where one source lands, and what each corner's grad is multiplied by on its way back.
template <typename Tensor, typename Real = Tensor::Real>
struct Landing {
    const Problem<Tensor> &p;
    unsigned n;
    int y, x;
    Source<Real> source;
    Place to;
    bool inside[CORNERS];
    Corners<Real> divisors, factors;

    __device__ Landing(const Problem<Tensor> &p, unsigned n, int y, int x, bool exists)
        : p(p), n(n), y(y), x(x), source(exists ? p.source(n, y, x) : Source<Real>{NAN}),
          to(p.place(source, y, x)), factors(source.weighted_shares()) {
#pragma unroll
        for (int k = 0; k < CORNERS; k++) {
            inside[k] = to.lands && unsigned(row(k)) < p.height && unsigned(column(k)) < p.width;
            divisors.at[k] = inside[k] && p.targets.divisor ? p.targets.divisor[pixel(k)] : 1;
        }
#pragma unroll
        for (int k = 0; k < CORNERS; k++) {
            if (p.targets.divisor) factors.at[k] /= divisors.at[k];
            if (!inside[k]) factors.at[k] = 0;
        }
    }

    __device__ int row(int k) const { return to.y - 1 + k / 2; }
    __device__ int column(int k) const { return to.x - 1 + k % 2; }
    __device__ Word<Real> pixel(int k) const { return p.pixel_at(n, row(k), column(k)); }

    // The flow's and the metric's gradients, from each corner's sum of grad times the input.
    __device__ void store_pulls(Corners<Real> dots) const {
        for (unsigned part = 0; part < p.targets.parts; part++)
#pragma unroll
            for (int k = 0; k < CORNERS; k++)
                if (inside[k])
                    dots.at[k] -= p.targets.back[int64_t(part) * p.batch * p.pixels() + pixel(k)];
        const Shares<Real> wide(source.flow_x), tall(source.flow_y);
        Real by_x = 0, by_y = 0, by_metric = 0;
#pragma unroll
        for (int k = 0; k < CORNERS; k++) {
            if (!inside[k]) continue;
            const Real height = tall.of[k / 2], width = wide.of[k % 2];
            const Real pull =
                p.targets.divisor ? dots.at[k] * (source.weight / divisors.at[k]) : dots.at[k];
            by_x += pull * (k % 2 ? height : -height);
            by_y += pull * (k / 2 ? width : -width);
            by_metric += dots.at[k] * (p.mode == AVK_SPLAT_LINEAR ? height * width / divisors.at[k]
                                                                  : factors.at[k]);
        }
        p.grad_flow.store(by_x, n, 0, y, x);
        p.grad_flow.store(by_y, n, 1, y, x);
        p.grad_metric.store(by_metric, n, 0, y, x);
    }
};

// A block is WARP columns by blockDim.y rows by blockDim.z slices of the channels.
template <typename Tensor, typename Real = Tensor::Real>
__global__ void __launch_bounds__(THREADS, gathering_blocks<Real>(MANY_CHANNELS))
    gather_gradients(const __grid_constant__ Problem<Tensor> p, unsigned across, unsigned down) {
    __shared__ Corners<Real> sliced[THREADS];
    unsigned n = blockIdx.x;
    const int x = divmod(n, across) * WARP + threadIdx.x,
              y = divmod(n, down) * blockDim.y + threadIdx.y;
    const bool works = y < p.height && x < p.width, pulls = p.pulls();

    await_previous();
    const Landing<Tensor> landing(p, n, y, x, works);
    Corners<Real> dots{};

    for (Word<Real> first = threadIdx.z * CHANNELS_AT_ONCE; works && first < p.channels;
         first += blockDim.z * CHANNELS_AT_ONCE) {
        const int count = int(min(p.channels - first, Word<Real>(CHANNELS_AT_ONCE)));
        Real values[CHANNELS_AT_ONCE], grads[CHANNELS_AT_ONCE][CORNERS];
#pragma unroll
        for (int c = 0; c < CHANNELS_AT_ONCE; c++) {
            values[c] = c < count && pulls ? p.input.pixel(n, first, y, x)[c] : 0;
#pragma unroll
            for (int k = 0; k < CORNERS; k++)
                grads[c][k] = c < count && landing.inside[k]
                                  ? p.grad.pixel(n, first, landing.row(k), landing.column(k))[c]
                                  : 0;
        }
#pragma unroll
        for (int c = 0; c < CHANNELS_AT_ONCE; c++) {
            Real sum = 0;
#pragma unroll
            for (int k = 0; k < CORNERS; k++) {
                sum = fma(grads[c][k], landing.factors.at[k], sum);
                dots.at[k] = fma(grads[c][k], values[c], dots.at[k]);
            }
            if (c < count && p.grad_input) p.grad_input.pixel(n, first, y, x).store(c, sum);
        }
    }
    if (!pulls) return;

    if (blockDim.z > 1) {
        const int slice_threads = blockDim.y * WARP, own = threadIdx.y * WARP + threadIdx.x;
        sliced[threadIdx.z * slice_threads + own] = dots;
        __syncthreads();
        if (threadIdx.z > 0) return;
        for (int from = own + slice_threads; from < THREADS; from += slice_threads)
#pragma unroll
            for (int k = 0; k < CORNERS; k++) dots.at[k] += sliced[from].at[k];
    }
    if (!works) return;

    landing.store_pulls(dots);
}

// The workspace of the modes that divide. Without pulls only the weights are gathered.
template <typename Real>
struct Plan {
    Index<Real> index;
    Tiling tiling;
    Targets<Real> targets;

    Plan(const avk_softsplat_backward_desc &op, Arena &arena)
        : index(op,
                avk_present(&op.grad_flow) || avk_present(&op.grad_metric) ? op.input.shape[1] : 0,
                arena),
          tiling(index) {
        const int64_t pixels = index.batch * index.pixels();
        targets = {arena.take<Real>(pixels), arena.take<Real>(pixels * tiling.groups.value),
                   tiling.groups.value};
    }
};

template <typename Real>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_backward_desc>(call);
    return fits_grids(op.input) && (sizeof(Real) == sizeof(double) ||
                                    fits_words(call, {&op.input, &op.grad_output, &op.grad_input}));
}

template <typename Real>
size_t workspace(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_backward_desc>(call);
    Arena arena{nullptr};
    if (op.mode != AVK_SPLAT_SUM) Plan<Real>(op, arena);
    return arena.used;
}

template <typename Tensor, typename Real = Tensor::Real>
avk_status find_targets(const avk_call *call, Targets<Real> *targets) {
    const auto &op = desc_of<avk_softsplat_backward_desc>(call);
    Arena arena{call->workspace};
    const Plan<Real> plan(op, arena);
    *targets = plan.targets;
    AVK_TRY(build_lists(call, plan.index));
    AVK_TRY(sum_overflow(call, plan.index, op.input));
    return launch(call,
                  plan.index.channels <= FEW_CHANNELS ? gather_targets<FEW_CHANNELS, Tensor>
                                                      : gather_targets<MANY_CHANNELS, Tensor>,
                  plan.tiling.launch(plan.index.batch), plan.index, plan.tiling, Tensor(op.input),
                  Tensor(op.grad_output), plan.targets);
}

// As many slices as have channels to read, while the device has threads to spare.
inline unsigned slice_count(const avk_call *call, int64_t pixels, int64_t channels) {
    const int64_t threads = 2048 * int64_t(device_of(call).multiprocessors);
    unsigned slices = 1;
    while (slices < WARPS && slices * CHANNELS_AT_ONCE < channels && slices * pixels < threads)
        slices *= 2;
    return slices;
}

template <typename Real>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_backward_desc>(call);
    return with_image<Real>(op.input, [&](auto input) {
        using Tensor = decltype(input);
        Targets<Real> targets{};
        if (op.mode != AVK_SPLAT_SUM) AVK_TRY(find_targets<Tensor>(call, &targets));
        const Problem<Tensor> p(op, targets);
        const unsigned slices = slice_count(call, p.batch * p.pixels(), p.channels);
        const unsigned rows = WARPS / slices, down = unsigned(avk_ceil_div(p.height, rows));
        const unsigned across = unsigned(avk_ceil_div(p.width, WARP));
        const Launch how{.grid = unsigned(p.batch) * across * down,
                         .block = {WARP, rows, slices},
                         .awaits_previous = true};
        return launch(call, gather_gradients<Tensor>, how, p, across, down);
    });
}

} // namespace avk::softsplat::lists::backward
