// output[y,x]^2 = the least cost[v,u] + (y - v)^2 + (x - u)^2, with cost = (1 - mask)(H^2 + W^2).
//
// Block:  one warp.
// Thread: one column in the first launch, and one row in the second.
// Shared: none. The stacks are in the workspace.
//
// On one line the minimum is the lower envelope of a parabola for each pixel (Felzenszwalb and
// Huttenlocher), which a thread builds on a stack and then reads off, both in linear time. Only the
// centres are stacked: the heights stay where they are. Comparisons are made in double, since
// squared distances outgrow float's integers.
#include "backends/cuda/ops/distance_transform/problem.cuh"

namespace avk::distance_transform {

namespace general {

constexpr int THREADS = WARP; // lines are few, so spread them over the multiprocessors
constexpr int BATCH = 8;      // heights that are loaded together

struct Parabola {
    int centre;
    double height;

    __device__ double at(int i) const {
        return fma(double(i - centre), double(i - centre), height);
    }
};

// Whether `b`, whose centre is between the others', is nowhere the lowest of the three.
__device__ __forceinline__ bool hidden(const Parabola &a, const Parabola &b, const Parabola &c) {
    const double left = b.centre - a.centre, right = c.centre - b.centre;
    return (c.height - b.height) * left + (left + right) * left * right <=
           (b.height - a.height) * right;
}

// Calls put(i, least) with the least of `cap` and all height(j) + (i - j)^2, or with NaN if any
// height is NaN. The stack's entries are `step` apart.
template <typename Height, typename Put>
__device__ void lower_envelope(int count, double cap, int *stack, int64_t step,
                               const Height &height, const Put &put) {
    int depth = 0;
    Parabola top{}, under{};
    const auto pop = [&] {
        top = under;
        if (--depth < 2) return;
        under.centre = stack[(depth - 2) * step];
        under.height = height(under.centre);
    };

    bool any_nan = false;
    for (int first = 0; first < count; first += BATCH) {
        double heights[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; k++) heights[k] = height(min(first + k, count - 1));
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            const Parabola next{first + k, heights[k]};
            any_nan |= isnan(next.height);
            if (next.centre >= count || !(next.height < cap)) continue;
            while (depth >= 2 && hidden(under, top, next)) pop();
            under = top;
            top = next;
            stack[depth++ * step] = next.centre;
        }
    }
    for (int i = count - 1; i >= 0; i--) {
        while (depth >= 2 && under.at(i) <= top.at(i)) pop();
        put(i, any_nan ? double(NAN) : depth ? fmin(top.at(i), cap) : cap);
    }
}

template <typename Real>
__global__ void __launch_bounds__(THREADS) distance_down_columns(Problem<Real> p) {
    const int64_t lines = p.batch * p.width;
    AVK_FOR_EACH_ITEM(line, lines) {
        const int64_t n = line / p.width, x = line % p.width;
        Real *column = p.squares + n * p.height * p.width + x;
        lower_envelope(
            int(p.height), p.cap, p.stacks + line, lines,
            [&](int y) {
                const Real mask = p.mask(n, y, x);
                return mask >= 1 ? 0 : mask <= 0 ? p.cap : (1 - double(mask)) * p.cap;
            },
            [&](int y, double least) { column[y * p.width] = Real(least); });
    }
}

template <typename Real>
__global__ void __launch_bounds__(THREADS) distance_along_rows(Problem<Real> p) {
    const int64_t lines = p.batch * p.height;
    AVK_FOR_EACH_ITEM(line, lines) {
        const int64_t n = line / p.height, y = line % p.height;
        const Real *row = p.squares + line * p.width;
        lower_envelope(
            int(p.width), Real(p.cap), p.stacks + line, lines, [&](int x) { return row[x]; },
            [&](int x, double least) { p.output.store(sqrt(Real(least)), n, y, x); });
    }
}

size_t workspace(const avk_call *call) {
    const size_t square = call->dtype == AVK_FLOAT64 ? sizeof(double) : sizeof(float);
    const avk_tensor &mask = desc_of<avk_distance_transform_desc>(call).mask;
    return size_t(avk_element_count(&mask)) * (square + sizeof(int));
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_distance_transform_desc>(call);
    const int64_t batch = op.mask.shape[0], height = op.mask.shape[1], width = op.mask.shape[2];
    return with_real_type(call->dtype, [&](auto real) {
        using Real = decltype(real);
        Real *squares = static_cast<Real *>(call->workspace);
        int *stacks = reinterpret_cast<int *>(squares + batch * height * width);
        const auto cap = double(height * height + width * width);
        const Problem<Real> p{.mask = op.mask,
                              .output = op.output,
                              .squares = squares,
                              .stacks = stacks,
                              .batch = batch,
                              .height = height,
                              .width = width,
                              .cap = cap};
        AVK_TRY(launch(call, distance_down_columns<Real>, for_items(batch * width, THREADS), p));
        return launch(call, distance_along_rows<Real>, for_items(batch * height, THREADS), p);
    });
}

} // namespace general

const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .workspace = general::workspace,
    .run = general::run,
};

} // namespace avk::distance_transform
