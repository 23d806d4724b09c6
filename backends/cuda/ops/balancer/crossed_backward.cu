// out = g + |g| line(x), where x runs along one dimension and the gradients along another, as when
// a model permutes the tensor right after the Balancer.
//
// Block:  a 64 x 64 tile of those two dimensions. It reads x along the first, transposes it, and
//         meets g along the second.
// Warp:   32 adjacent elements in every fourth line of the tile.
// Thread: 16 elements, at one place on the dimension that it reads along. So in one of the two
//         steps it has a single channel, and there it evaluates the line.
// Shared: float [64][65], the tile of x or of line(x).
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/ops/balancer/problem.cuh"

namespace avk::balancer {
namespace crossed {

constexpr int SIDE = 64, THREADS = 256;
constexpr int DOWN = THREADS / SIDE, EACH = SIDE / DOWN;
constexpr int CHANNELS = 2;

// The kernel sees every tensor with its dimensions in this order.
enum Role { ALONG_X, ALONG_G, OTHER, LAST_OTHER, ROLES };

struct Tiling {
    unsigned size[ROLES], blocks[ROLES];
    int channel_role;
};

template <typename X, typename G>
__global__ void __launch_bounds__(THREADS)
    balancer_crossed_apply(View<const X> x, View<const G> g, View<G> out, Tiling tiling,
                           const Nudge<float> *nudges) {
    using Input = Words<X, 1, Reuse::NONE>;
    using Grad = Words<G, 1, Reuse::NONE>;
    __shared__ float turned[SIDE][SIDE + 1];
    unsigned rest = gridDim.x - 1 - blockIdx.x;
    const unsigned a = divmod(rest, tiling.blocks[ALONG_X]) * SIDE;
    const unsigned b = divmod(rest, tiling.blocks[ALONG_G]) * SIDE;
    const unsigned p = divmod(rest, tiling.blocks[OTHER]), q = rest;
    const int across = threadIdx.x % SIDE, down = threadIdx.x / SIDE;
    const int count_a = min(tiling.size[ALONG_X] - a, SIDE),
              count_b = min(tiling.size[ALONG_G] - b, SIDE);

    // Past the tile's edges a thread loads the last elements again, and stores nothing.
    const auto step = [&](auto *from, int i, int count, int64_t stride) {
        return advance(from, min(down + i * DOWN, count - 1), unsigned(stride * sizeof *from));
    };
    const unsigned own_a = a + min(across, count_a - 1), own_b = b + min(across, count_b - 1);
    Input inputs[EACH];
    Grad grads[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        inputs[i] = Input::load(step(x.at(own_a, b, p, q), i, count_b, x.stride[ALONG_G]));
        grads[i] = Grad::load(step(g.at(a, own_b, p, q), i, count_a, g.stride[ALONG_X]));
    }

    const int role = tiling.channel_role;
    const unsigned c = role == ALONG_X ? own_a : role == ALONG_G ? own_b : role == OTHER ? p : q;
    await_previous();
    const Nudge<float> nudge = nudges[c];
#pragma unroll
    for (int i = 0; i < EACH; i++)
        turned[down + i * DOWN][across] = role == ALONG_G ? inputs[i][0] : nudge.line(inputs[i][0]);
    __syncthreads();
    if (across >= count_b) return;
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        if (down + i * DOWN >= count_a) return;
        const float value = turned[across][down + i * DOWN];
        const float result = nudged(grads[i][0], role == ALONG_G ? nudge.line(value) : value);
        Grad::store(step(out.at(a, own_b, p, q), i, count_a, out.stride[ALONG_X]), &result);
    }
}

// The dimension, other than the last, along which x has unit stride; -1 if there is none.
int along_x(const avk_tensor &x) {
    for (int d = 0; d < x.rank - 1; d++)
        if (x.strides[d] == 1) return d;
    return -1;
}

// The dimension in each role. That of a tensor of rank 3 may be its absent fourth.
struct Roles {
    int dim[ROLES];

    explicit Roles(const avk_tensor &x)
        : dim{along_x(x) < 0 ? 0 : along_x(x), x.rank == 4 ? 3 : 2} {
        int role = OTHER;
        for (int d = ROLES - 1; d >= 0 && role < ROLES; d--)
            if (d != dim[ALONG_X] && d != dim[ALONG_G]) dim[role++] = d;
    }

    template <typename T>
    View<T> view(const avk_tensor &tensor) const {
        const View<T> given(tensor);
        View<T> ordered = given;
        for (int role = 0; role < ROLES; role++) ordered.stride[role] = given.stride[dim[role]];
        return ordered;
    }

    int64_t size(const avk_tensor &x, int role) const {
        return dim[role] < x.rank ? x.shape[dim[role]] : 1;
    }
    int64_t blocks(const avk_tensor &x, int role) const {
        return avk_ceil_div(size(x, role), role < OTHER ? SIDE : 1);
    }
    int64_t blocks(const avk_tensor &x) const {
        return blocks(x, ALONG_X) * blocks(x, ALONG_G) * blocks(x, OTHER) * blocks(x, LAST_OTHER);
    }
};

bool suits_apply(const Desc &op) {
    constexpr int SHORTEST = 8; // of either side; below it a tile is mostly empty
    const avk_tensor &x = op.input;
    if (x.strides[x.rank - 1] <= 1 || along_x(x) < 0) return false;
    const Roles roles(x);
    for (const Role role : {ALONG_X, ALONG_G})
        if (roles.size(x, role) < SHORTEST || roles.size(x, role) > INT32_MAX) return false;
    return roles.blocks(x) <= MAX_GRID_X && has_short_stride(x, roles.dim[ALONG_G]) &&
           has_short_stride(op.grad_output, roles.dim[ALONG_X]) &&
           has_short_stride(op.grad_input, roles.dim[ALONG_X]);
}

avk_status run_apply(const avk_call *call, const Desc &op, const Nudge<float> *nudges) {
    const Roles roles(op.input);
    Tiling tiling{};
    for (int role = 0; role < ROLES; role++) {
        tiling.size[role] = unsigned(roles.size(op.input, role));
        tiling.blocks[role] = unsigned(roles.blocks(op.input, role));
        if (roles.dim[role] == CHANNELS) tiling.channel_role = role;
    }
    return with_both_types(op, [&](auto x, auto g) {
        using X = decltype(x);
        using G = decltype(g);
        return launch(
            call, balancer_crossed_apply<X, G>,
            {.grid = unsigned(roles.blocks(op.input)), .block = THREADS, .awaits_previous = true},
            roles.view<const X>(op.input), roles.view<const G>(op.grad_output),
            roles.view<G>(op.grad_input), tiling, nudges);
    });
}

bool accepts(const avk_call *call) {
    return has_float_moments(call) && suits_apply(desc_of<Desc>(call));
}

avk_status run(const avk_call *call) {
    return run_passes<float>(call, run_apply);
}

} // namespace crossed

const avk_kernel crossed_kernel{
    .name = "crossed",
    .layout = AVK_ANY_STRIDES,
    .accepts = crossed::accepts,
    .workspace = workspace<float>,
    .run = crossed::run,
};

} // namespace avk::balancer
