// The gradients for a radius of up to 4 and channels-last images, gathered as slope.cuh describes:
//
//     gradient[c, p] = 1/C sum over offsets d of weight[d, p] slope(own[c, p], other[c, p + d])
//
// Block:  one gradient on a tile of 8 x 16 pixels, 32 channels in each iteration. Small images
// split
//         their channels among blocks.
// Warp:   a row of the tile, with neighbouring lanes on neighbouring packs of channels.
// Thread: a run of 4 pixels in a pack of 4 channels. It reads the other image through L1.
// Shared: the weights as float [dy][dx][pixel], and each pixel's start for its sums.
#include "backends/cuda/device/images.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/ops/volume/slope.cuh"

namespace avk::volume {
namespace pixels_backward {

constexpr int RADIUS = 4, SIDE = 2 * RADIUS + 1, HEIGHT = 8, WIDTH = 16, PIXELS = HEIGHT * WIDTH;
constexpr int RUN = 4, PACK = 4, PACKS = 8, CHUNK = PACKS * PACK, THREADS = HEIGHT * WARP;
static_assert(WIDTH / RUN * PACKS == WARP);

struct Shared {
    float weights[SIDE][SIDE][PIXELS + RUN], starts[PIXELS];
};

// The numbering of the blocks, fastest index first. The batch comes last.
struct Blocks {
    FastDivmod gradients, groups{1}, across, down;
    int64_t count;

    template <typename Desc>
    Blocks(const avk_call *call, const Desc &op)
        : gradients(avk_present(&op.grad_one) && avk_present(&op.grad_two) ? 2 : 1),
          across(avk_ceil_div(op.one.shape[3], WIDTH)), down(avk_ceil_div(op.one.shape[2], HEIGHT)),
          count(op.one.shape[0] * down.value * across.value * gradients.value) {
        const int64_t wanted = avk_ceil_div(4 * device_of(call).multiprocessors, count);
        groups = FastDivmod(avk_min(wanted, avk_ceil_div(op.one.shape[1], CHUNK)));
        count *= groups.value;
    }
};

struct Tile {
    unsigned n, gradient, group;
    int top, left;

    __device__ explicit Tile(const Blocks &blocks) : n(blockIdx.x) {
        gradient = blocks.gradients.divmod(n), group = blocks.groups.divmod(n);
        left = blocks.across.divmod(n) * WIDTH, top = blocks.down.divmod(n) * HEIGHT;
    }
};

// A thread takes one column of `grad` and one dx, in the order of grad's memory. Offsets beyond a
// smaller radius are left out.
template <bool OF_TWO, typename T>
__device__ __forceinline__ void load_weights(const Backward<Images<T>> &p, const Tile &tile,
                                             Shared &shared) {
    constexpr int COLUMNS = OF_TWO ? WIDTH + 2 * RADIUS : WIDTH;
    const bool by_pixel = p.grad.channel_stride == 1;
    const int column = by_pixel ? threadIdx.x / SIDE : threadIdx.x % COLUMNS;
    const int dx = by_pixel ? threadIdx.x % SIDE : threadIdx.x / COLUMNS;
    const int own = OF_TWO ? column - dx : column, x = tile.left + column - (OF_TWO ? RADIUS : 0);
    const int radius = p.side / 2, sign = OF_TWO ? -1 : 1;
    if (dx >= SIDE || unsigned(own) >= WIDTH || abs(dx - RADIUS) > radius) return;
    const unsigned height = unsigned(x) < unsigned(p.width) ? p.height : 0;
#pragma unroll 2
    for (int dy = RADIUS - radius; dy <= RADIUS + radius; dy++) {
        const int plane = p.side * p.side / 2 + sign * ((dy - RADIUS) * p.side + dx - RADIUS);
        const int top = tile.top + (OF_TWO ? dy - RADIUS : 0);
        const T *from = p.grad.plane(tile.n, plane) + int(p.grad.offset(top, x));
        T weights[HEIGHT];
#pragma unroll
        for (int y = 0; y < HEIGHT; y++)
            weights[y] =
                unsigned(top + y) < height ? *advance(from, y, p.grad.row_stride * sizeof(T)) : T{};
#pragma unroll
        for (int y = 0; y < HEIGHT; y++) shared.weights[dy][dx][y * WIDTH + own] = weights[y];
    }
}

__device__ __forceinline__ void find_starts(Shared &shared, int radius, float start) {
    float total = 0;
    for (int dy = RADIUS - radius; dy <= RADIUS + radius; dy++)
#pragma unroll
        for (int dx = 0; dx < SIDE; dx++)
            if (abs(dx - RADIUS) <= radius) total += shared.weights[dy][dx][threadIdx.x];
    shared.starts[threadIdx.x] = start * total;
}

// A pack of each of N neighbouring pixels from (y, x) on, with zeros outside the image.
template <int N, typename T>
struct Run {
    Words<T, PACK> at[N] = {};

    __device__ Run(const Extent &e, const Images<T> &image, const T *channels, int y, int x,
                   bool is_inside) {
        const unsigned width = unsigned(y) < unsigned(e.height) ? e.width : 0;
        const T *from = channels + int(image.offset(y, x));
#pragma unroll
        for (int i = 0; i < N; i++, from = advance(from, image.column_stride))
            if (is_inside || unsigned(x + i) < width) at[i] = at[i].load(from);
    }
};

template <typename Slope, typename T>
__device__ __forceinline__ void gradient(const Backward<Images<T>> &p, const Blocks &blocks,
                                         const Tile &tile, Shared &shared) {
    const Images<T> &own_image = Slope::OF_TWO ? p.two : p.one,
                    &other_image = Slope::OF_TWO ? p.one : p.two,
                    &result = Slope::OF_TWO ? p.grad_two : p.grad_one;
    const int radius = p.side / 2, pixel = threadIdx.x / PACKS * RUN;
    const int y = tile.top + pixel / WIDTH, x = tile.left + pixel % WIDTH;
    load_weights<Slope::OF_TWO>(p, tile, shared);
    __syncthreads();
    if constexpr (Slope::COMPARES) {
        if (threadIdx.x < PIXELS) find_starts(shared, radius, Slope::START);
        __syncthreads();
    }
    if (!p.holds(y, x)) return;

    const bool is_usual = radius == RADIUS && p.holds(tile.top - RADIUS, tile.left - RADIUS) &&
                          p.holds(tile.top + HEIGHT + RADIUS - 1, tile.left + WIDTH + RADIUS - 1);
    const float scale = Slope::FACTOR / float(p.channels);
    for (unsigned first = tile.group * CHUNK + threadIdx.x % PACKS * PACK; first < p.channels;
         first += blocks.groups.value * CHUNK) {
        float own[RUN][PACK] = {}, sums[RUN][PACK] = {};
        if constexpr (Slope::COMPARES) {
            Run<RUN, T> centre(p, own_image, own_image.plane(tile.n, first), y, x, false);
#pragma unroll
            for (int k = 0; k < RUN * PACK; k++) {
                own[k / PACK][k % PACK] = Slope::stand_in(centre.at[k / PACK][k % PACK]);
                sums[k / PACK][k % PACK] = shared.starts[pixel + k / PACK];
            }
        }
        const T *channels = other_image.plane(tile.n, first);
        const auto add_rows = [&](int reach, bool is_inside) {
#pragma unroll 1
            for (int dy = RADIUS - reach; dy <= RADIUS + reach; dy++) {
                const Run<RUN + SIDE - 1, T> others(p, other_image, channels, y + dy - RADIUS,
                                                    x - RADIUS, is_inside);
#pragma unroll
                for (int dx = 0; dx < SIDE; dx++) {
                    if (abs(dx - RADIUS) > reach) continue;
                    const auto weights = load_pack<RUN>(&shared.weights[dy][dx][pixel]);
#pragma unroll
                    for (int k = 0; k < RUN * PACK; k++) {
                        const int i = k / PACK, c = k % PACK;
                        Slope::add(sums[i][c], weights.at[i], own[i][c], others.at[i + dx][c]);
                    }
                }
            }
        };
        is_usual ? add_rows(RADIUS, true) : add_rows(radius, false);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
#pragma unroll
            for (float &sum : sums[i]) sum *= scale;
            if (x + i < p.width) store_global<PACK>(result.at(tile.n, first, y, x + i), sums[i]);
        }
    }
}

template <typename Op, typename T>
__global__ void __launch_bounds__(THREADS, 2)
    backward_pixels(const __grid_constant__ Backward<Images<T>> p, Blocks blocks) {
    __shared__ __align__(16) Shared shared;
    const Tile tile(blocks);
    await_previous();
    if (tile.gradient || !p.grad_one)
        gradient<Slope<Op, /*OF_TWO=*/true>>(p, blocks, tile, shared);
    else
        gradient<Slope<Op, /*OF_TWO=*/false>>(p, blocks, tile, shared);
}

template <typename Op>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<typename Op::Backward>(call);
    for (const avk_tensor *image : {&op.one, &op.two, &op.grad_one, &op.grad_two})
        if (avk_present(image) && !(fits_images({image}) && has_channel_packs(*image, PACK)))
            return false;
    return dilation_of(op) == 1 && op.grad_output.shape[1] <= SIDE * SIDE &&
           fits_images({&op.grad_output}) && op.grad_output.strides[2] <= INT32_MAX / 64 &&
           Blocks(call, op).count <= MAX_GRID_X;
}

template <typename Op>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<typename Op::Backward>(call);
    const Blocks blocks(call, op);
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        return launch(call, backward_pixels<Op, T>,
                      {.grid = unsigned(blocks.count), .block = THREADS, .awaits_previous = true},
                      Backward<Images<T>>(op), blocks);
    });
}

constexpr avk_operand_layout GRAD[] = {{"grad_output", AVK_ANY_STRIDES}, {}};

} // namespace pixels_backward

const avk_kernel costvol_backward_pixels{
    .name = "pixels",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = pixels_backward::accepts<Distance>,
    .run = pixels_backward::run<Distance>,
    .except = pixels_backward::GRAD,
};
const avk_kernel correlation_backward_pixels{
    .name = "pixels",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = pixels_backward::accepts<Product>,
    .run = pixels_backward::run<Product>,
    .except = pixels_backward::GRAD,
};

} // namespace avk::volume
