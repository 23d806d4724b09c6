// The Balancer's moments, and out = g + |g| line(x), where each channel has long rows of adjacent
// columns.
//
// Rows are cut into groups of N elements on aligned addresses, so the first and the last may be
// partial, and odd lengths cost next to nothing. A channel's groups are numbered through its rows.
//
// Block:  four independent warps, on neighbouring channels, which follows memory where rows are
//         short.
// Warp:   a batch of 128 consecutive groups of one channel; in the moments, up to four batches.
// Thread: four groups of the batch.
// Shared: none.
#include "backends/cuda/device/reduce.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/ops/balancer/problem.cuh"

namespace avk::balancer {
namespace planes {

constexpr int THREADS = 128;
constexpr int BATCH = 4;        // groups for each lane
constexpr int MOST_BATCHES = 4; // that a warp adds up

// `anchor` is the tensor whose alignment the groups follow.
int64_t groups_per_row(const avk_tensor &anchor, int n) {
    const bool aligned = avk_rows_aligned(&anchor, n * element_bytes(anchor));
    return avk_ceil_div(anchor.shape[3] + (aligned ? 0 : n - 1), n);
}

struct Tiling {
    FastDivmod channels, per_row, inner_rows;
    int64_t columns;
    unsigned groups, batches; // in a channel

    Tiling(const avk_tensor &anchor, int n)
        : channels(anchor.shape[2]), per_row(groups_per_row(anchor, n)),
          inner_rows(anchor.shape[1]), columns(anchor.shape[3]),
          groups(unsigned(Shape(anchor).rows * per_row.value)),
          batches(unsigned(avk_ceil_div(groups, WARP * BATCH))) {}

    Launch grid(unsigned warps_each) const {
        return {.grid =
                    unsigned(avk_ceil_div(int64_t(warps_each) * channels.value, THREADS / WARP)),
                .block = THREADS,
                .awaits_previous = true};
    }
};

// A lane's i-th group of a batch.
template <int N>
struct Group {
    unsigned outer, row, c;
    int64_t column;
    Ends<N> ends;

    Group() = default;
    template <typename T>
    __device__ Group(const Tiling &tiling, const View<T> &anchor, unsigned c, unsigned batch, int i)
        : outer((batch * BATCH + i) * WARP + threadIdx.x % WARP), c(c) {
        const bool exists = outer < tiling.groups;
        const unsigned in_row = tiling.per_row.divmod(outer);
        row = tiling.inner_rows.divmod(outer);
        column = int64_t(in_row) * N - lead_of<N>(anchor.at(outer, row, c));
        ends = Ends<N>::of(column, tiling.columns);
        if (!exists) ends.last = -1;
    }

    template <typename T>
    __device__ T *in(const View<T> &view) const {
        return view.at(outer, row, c) + column;
    }
};

template <typename X>
__global__ void __launch_bounds__(THREADS)
    balancer_plane_moments(Source<X> x, Tiling tiling, Pivots<float> pivots, float2 *partials,
                           unsigned partials_each, unsigned warp_batches, SlabOrder order) {
    constexpr int N = PER_16_BYTES<X>;
    unsigned partial = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
    const unsigned c = tiling.channels.divmod(partial);
    if (partial >= partials_each) return;
    Words<X, N> loaded[BATCH];
    Ends<N> ends[BATCH];
    const auto load = [&](unsigned batch) {
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const Group<N> group(tiling, x, c, batch, i);
            ends[i] = group.ends;
            loaded[i] = Words<X, N>::load(x, group.in(x), group.ends);
        }
    };
    unsigned batch = partial * warp_batches;
    const unsigned end = min(batch + warp_batches, tiling.batches);
    order.begin();
    load(batch);
    const float pivot = pivots.median<X>(c);
    float2 sums{};
    for (;; load(batch)) {
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            float d[N];
#pragma unroll
            for (int e = 0; e < N; e++) d[e] = loaded[i][e] - pivot;
            if (ends[i].is_partial()) {
#pragma unroll
                for (int e = 0; e < N; e++)
                    if (!ends[i].holds(e)) d[e] = 0;
            }
#pragma unroll
            for (int e = 0; e < N; e++) sums.x += d[e], sums.y += d[e] * d[e];
        }
        if (++batch == end) break;
    }
    sums = warp_sum(sums);
    if (threadIdx.x % WARP == 0) partials[int64_t(c) * partials_each + partial] = sums;
    order.end();
}

template <typename X, typename G, int N>
__global__ void __launch_bounds__(THREADS)
    balancer_plane_apply(Source<X> x, Source<G> g, View<G> out, Tiling tiling,
                         const Nudge<float> *nudges) {
    using Inputs = Words<X, N, Reuse::NONE>;
    using Grads = Words<G, N, Reuse::NONE>;
    unsigned batch = (gridDim.x - 1 - blockIdx.x) * (THREADS / WARP) + threadIdx.x / WARP;
    const unsigned c = tiling.channels.divmod(batch);
    if (batch >= tiling.batches) return;
    Inputs inputs[BATCH];
    Grads grads[BATCH];
    Ends<N> ends[BATCH];
    G *targets[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        const Group<N> group(tiling, out, c, batch, i);
        ends[i] = group.ends, targets[i] = group.in(out);
        inputs[i] = Inputs::load(x, group.in(x), group.ends);
        grads[i] = Grads::load(g, group.in(g), group.ends);
    }
    await_previous();
    const Nudge<float> nudge = nudges[c];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        float results[N];
#pragma unroll
        for (int e = 0; e < N; e++) results[e] = nudged(grads[i][e], nudge.line(inputs[i][e]));
        Grads::store(targets[i], results, ends[i]);
    }
}

// The counts of groups and of warps must fit a FastDivmod, at the smallest N too.
bool has_planes(const avk_tensor &t) {
    if (t.rank != 4 || t.strides[3] != 1) return false;
    constexpr int SMALLEST_N = PER_16_BYTES<float>, MOST = 1 << 30;
    const int64_t groups = Shape(t).rows * (t.shape[3] / SMALLEST_N + 2);
    return groups <= MOST && avk_ceil_div(groups, WARP * BATCH) * t.shape[2] <= MOST;
}

Tiling moment_tiling(const avk_tensor &x) {
    return {x, 16 / element_bytes(x)};
}

// A warp takes several batches only where that leaves enough warps to fill the device.
unsigned count_warp_batches(const avk_call *call, const Tiling &tiling) {
    constexpr int WARPS_EACH = 40;
    const int64_t all = int64_t(tiling.batches) * tiling.channels.value;
    const int64_t even = all / (device_of(call).multiprocessors * WARPS_EACH);
    return unsigned(avk_max(avk_min(even, MOST_BATCHES), 1));
}

int64_t count_partials(const avk_call *call, const avk_tensor &x) {
    const Tiling tiling = moment_tiling(x);
    return avk_ceil_div(tiling.batches, count_warp_batches(call, tiling));
}

avk_status run_moments(const avk_call *call, const avk_tensor &x, const Pivots<float> &pivots,
                       float2 *partials, SlabOrder order) {
    const Tiling tiling = moment_tiling(x);
    const auto partials_each = unsigned(count_partials(call, x));
    return with_storage_type(x.dtype, [&](auto type) {
        using X = decltype(type);
        return launch(call, balancer_plane_moments<X>, tiling.grid(partials_each), Source<X>(x),
                      tiling, pivots, partials, partials_each, count_warp_batches(call, tiling),
                      order);
    });
}

bool suits_apply(const Desc &op) {
    return has_planes(op.input) && has_planes(op.grad_output) && has_planes(op.grad_input);
}

avk_status run_apply(const avk_call *call, const Desc &op, const Nudge<float> *nudges) {
    return with_both_types(op, [&](auto x, auto g) {
        using X = decltype(x);
        using G = decltype(g);
        constexpr int N = GROUP<X, G>;
        const Tiling tiling(op.grad_input, N);
        return launch(call, balancer_plane_apply<X, G, N>, tiling.grid(tiling.batches),
                      Source<X>(op.input), Source<G>(op.grad_output), View<G>(op.grad_input),
                      tiling, nudges);
    });
}

bool accepts(const avk_call *call) {
    return has_float_moments(call) && suits_apply(desc_of<Desc>(call));
}

avk_status run(const avk_call *call) {
    return run_passes<float>(call, run_apply);
}

} // namespace planes

const Moments<float> plane_moments{
    .suits = planes::has_planes,
    .partials = planes::count_partials,
    .run = planes::run_moments,
};
const avk_kernel planes_kernel{
    .name = "planes",
    .layout = AVK_ANY_STRIDES,
    .accepts = planes::accepts,
    .workspace = workspace<float>,
    .run = planes::run,
};

} // namespace avk::balancer
