// The gradients for any radius, gathered as slope.cuh describes:
//
//     gradient[c, p] = 1/C sum over offsets d of weight[d, p] slope(own[c, p], other[c, p + d])
//
// Block:  32 columns of one gradient (columns/column.cuh), in 4 channels, which share the weights.
// Warp:   the same columns. The three warps take the values of dx in turn.
// Thread: one column of 4 pixels, with a sum for each pixel and channel.
// Shared: float [warp][channel][pixel][lane], the warps' partial sums.
#include "backends/cuda/ops/volume/columns/column.cuh"
#include "backends/cuda/ops/volume/slope.cuh"

namespace avk::volume {
namespace columns_backward {

constexpr int WARPS = 3, BLOCKS_PER_MULTIPROCESSOR = 4;
constexpr int PIXELS = 4, CHANNELS = 4, REACH = PIXELS + OFFSETS - 1;

// The columns are numbered across, then down, then through the batch. The grid's x is the group of
// channels, then a warp's worth of columns; its y is the gradient.
struct Items {
    FastDivmod width, down, groups;
    int64_t count;

    explicit Items(const Extent &e)
        : width(e.width), down(avk_ceil_div(e.height, PIXELS)),
          groups(avk_ceil_div(e.channels, CHANNELS)), count(e.batch * down.value * e.width) {}

    int64_t blocks() const { return avk_ceil_div(count, WARP) * groups.value; }
};

struct Column {
    unsigned n, rows; // a bit for each row in the image
    int top, x, first, channels;

    __device__ Column(const Extent &e, const Items &items) : n(blockIdx.x) {
        first = items.groups.divmod(n) * CHANNELS;
        channels = min(CHANNELS, int(e.channels) - first);
        n = n * WARP + threadIdx.x;
        const bool exists = n < items.count;
        x = items.width.divmod(n), top = items.down.divmod(n) * PIXELS;
        rows = exists ? rows_inside(e, top, x, PIXELS) : 0;
    }

    // Loads the column of each channel, moved by an offset. The last channel fills the group.
    template <typename T, int COUNT>
    __device__ void load(T (&to)[CHANNELS][COUNT], const Planes<T> &image, int dy, int dx,
                         unsigned wanted) const {
        const T *from = signed_at(image, n, first, top + dy, x + dx);
#pragma unroll
        for (int c = 0; c < CHANNELS; c++)
            load_column(to[c], advance(from, min(c, channels - 1), image.plane_bytes),
                        image.row_bytes, wanted);
    }
};

using Sums = float[CHANNELS][PIXELS];

// Adds the terms of one dx and of the band from `dy` on.
template <typename Slope, typename T>
__device__ __forceinline__ void add_band(Sums &sums, const Sums &own, const Backward<Planes<T>> &p,
                                         const Column &column, int dy, int step, int dilation) {
    const int dx = step * dilation;
    constexpr bool OF_TWO = Slope::OF_TWO;
    const int radius = p.side / 2, offsets = min(OFFSETS, radius + 1 - dy);
    const unsigned inside =
        column.rows ? rows_inside(p, column.top + dy, column.x + dx, PIXELS + offsets - 1) : 0;
    T others[CHANNELS][REACH], weights[OFFSETS][PIXELS];
    column.load(others, OF_TWO ? p.one : p.two, dy, dx, inside);
    const int plane = p.side * p.side / 2 + (OF_TWO ? -1 : 1) * (dy * p.side + step);
    const T *from =
        signed_at(p.grad, column.n, 0, column.top + OF_TWO * dy, column.x + OF_TWO * dx);
#pragma unroll
    for (int k = 0; k < OFFSETS; k++) {
        const T *row = advance(from, plane + (OF_TWO ? -k : k) * p.side, p.grad.plane_bytes);
        const unsigned wanted = OF_TWO ? inside >> k : column.rows;
        load_column(weights[k], OF_TWO ? advance(row, k, p.grad.row_bytes) : row, p.grad.row_bytes,
                    k < offsets ? wanted : 0);
    }
    float totals[PIXELS] = {};
#pragma unroll
    for (int k = 0; k < OFFSETS; k++) {
        if (k >= offsets) break;
#pragma unroll
        for (int i = 0; i < PIXELS; i++) {
            totals[i] += float(weights[k][i]);
#pragma unroll
            for (int c = 0; c < CHANNELS; c++)
                Slope::add(sums[c][i], weights[k][i], own[c][i], others[c][i + k]);
        }
    }
    if constexpr (Slope::COMPARES) {
#pragma unroll
        for (int k = 0; k < CHANNELS * PIXELS; k++)
            sums[k / PIXELS][k % PIXELS] += Slope::START * totals[k % PIXELS];
    }
}

template <typename Slope, typename T>
__device__ __forceinline__ void gradient(const Backward<Planes<T>> &p, const Column &column,
                                         int dilation, float scale) {
    Sums own = {}, sums = {};
    if constexpr (Slope::COMPARES) {
        T loaded[CHANNELS][PIXELS];
        column.load(loaded, Slope::OF_TWO ? p.two : p.one, 0, 0, column.rows);
#pragma unroll
        for (int k = 0; k < CHANNELS * PIXELS; k++)
            own[k / PIXELS][k % PIXELS] = Slope::stand_in(loaded[k / PIXELS][k % PIXELS]);
    }
    const int radius = p.side / 2;
    for (int dy = -radius; dy <= radius; dy += OFFSETS)
        for (int dx = int(threadIdx.y) - radius; dx <= radius; dx += WARPS)
            add_band<Slope>(sums, own, p, column, dy, dx, dilation);
    const Planes<T> &result = Slope::OF_TWO ? p.grad_two : p.grad_one;
    T *to = result.at(column.n, column.first, column.top, column.x);
    store_columns<T>(sums, scale * Slope::FACTOR, {result, to, column.channels, 1, column.rows});
}

template <typename Op, typename T>
__global__ void __launch_bounds__(WARPS *WARP, BLOCKS_PER_MULTIPROCESSOR)
    backward_columns(const __grid_constant__ Backward<Planes<T>> p, Items items, int dilation,
                     float scale) {
    const Column column(p, items);
    await_previous();
    if (blockIdx.y || !p.grad_one)
        gradient<Slope<Op, /*OF_TWO=*/true>>(p, column, dilation, scale);
    else
        gradient<Slope<Op, /*OF_TWO=*/false>>(p, column, dilation, scale);
}

// The problem in every dilation-th row, from `first` on. The kernel dilates only dx.
template <typename Desc>
Desc rows_of(Desc op, int first) {
    for (avk_tensor *tensor : {&op.grad_output, &op.one, &op.two, &op.grad_one, &op.grad_two})
        avk_pick_rows(tensor, first, dilation_of(op));
    return op;
}

template <typename Op>
bool accepts(const avk_call *call) {
    const auto op = rows_of(desc_of<typename Op::Backward>(call), 0);
    for (const avk_tensor *tensor : {&op.grad_output, &op.one, &op.two, &op.grad_one, &op.grad_two})
        if (!fits_planes(*tensor)) return false;
    const Items items(Extent(op.one, op.grad_output));
    return call->dtype != AVK_FLOAT64 && items.count <= INT32_MAX - WARP &&
           items.blocks() <= MAX_GRID_X;
}

template <typename Op>
avk_status run_rows(const avk_call *call, const typename Op::Backward &op) {
    const Items items(Extent(op.one, op.grad_output));
    const unsigned gradients = avk_present(&op.grad_one) + avk_present(&op.grad_two);
    const Launch how{.grid = {unsigned(items.blocks()), gradients},
                     .block = {WARP, WARPS},
                     .shared_bytes = WARPS * PARTIAL_BYTES<CHANNELS, PIXELS>,
                     .awaits_previous = true};
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Backward<Planes<T>> p(op);
        return launch(call, backward_columns<Op, T>, how, p, items, dilation_of(op),
                      1.f / float(p.channels));
    });
}

template <typename Op>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<typename Op::Backward>(call);
    for (int first = 0; first < avk_min(dilation_of(op), op.one.shape[2]); first++)
        AVK_TRY(run_rows<Op>(call, rows_of(op, first)));
    return AVK_OK;
}

} // namespace columns_backward

const avk_kernel costvol_backward_columns{
    .name = "columns",
    .layout = AVK_UNIT_ROWS,
    .accepts = columns_backward::accepts<Distance>,
    .run = columns_backward::run<Distance>,
};
const avk_kernel correlation_backward_columns{
    .name = "columns",
    .layout = AVK_UNIT_ROWS,
    .accepts = columns_backward::accepts<Product>,
    .run = columns_backward::run<Product>,
};

} // namespace avk::volume
