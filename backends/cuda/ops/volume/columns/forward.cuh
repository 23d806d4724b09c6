// output[(dy, dx), y, x] = mean over c of compare(one[c, y, x], two[c, y+dy, x+dx]), for any
// radius.
//
// Block:  32 columns of `one` (columns/column.cuh), each for one dx and one band of dy.
// Warp:   the same columns. The warps take the channels in turn.
// Thread: one column, with a sum for each pixel and dy.
// Shared: float [warp][dy][pixel][lane], the warps' partial sums.
#pragma once

#include "backends/cuda/ops/volume/columns/column.cuh"

namespace avk::volume::columns {

// A column's pixels; the channels that a thread loads at once; the most warps in a block.
template <int PIXELS_, int AT_ONCE_, int MOST_WARPS_>
struct KernelTraits {
    static constexpr int PIXELS = PIXELS_, AT_ONCE = AT_ONCE_, MOST_WARPS = MOST_WARPS_;
};

// The numbering of the columns, fastest index first. The batch comes last.
struct Items {
    FastDivmod width, side, bands, down;
    int64_t count;

    Items(const Extent &e, int pixels)
        : width(e.width), side(e.side), bands(avk_ceil_div(e.side, OFFSETS)),
          down(avk_ceil_div(e.height, pixels)),
          count(e.batch * down.value * bands.value * e.side * e.width) {}

    int64_t blocks() const { return avk_ceil_div(count, WARP); }
};

template <typename Op, typename T, typename Traits>
__global__ void __launch_bounds__(Traits::MOST_WARPS *WARP)
    forward_columns(const __grid_constant__ Forward<Planes<T>> p, Items items, float scale) {
    constexpr int PIXELS = Traits::PIXELS, AT_ONCE = Traits::AT_ONCE, REACH = PIXELS + OFFSETS - 1;
    unsigned n = blockIdx.x * WARP + threadIdx.x;
    const bool exists = n < items.count;
    const int x = items.width.divmod(n), dx = items.side.divmod(n);
    const int first_dy = items.bands.divmod(n) * OFFSETS, top = items.down.divmod(n) * PIXELS;
    const int offsets = min(OFFSETS, p.side - first_dy);
    const int two_x = x + dx - p.side / 2, two_top = top + first_dy - p.side / 2;
    const unsigned one_rows = exists ? rows_inside(p, top, x, PIXELS) : 0;
    const unsigned two_rows = exists ? rows_inside(p, two_top, two_x, PIXELS + offsets - 1) : 0;
    const T *one = p.one.at(n, 0, top, x), *two = signed_at(p.two, n, 0, two_top, two_x);

    await_previous();
    float sums[OFFSETS][PIXELS] = {};
    for (int first = threadIdx.y; first < int(p.channels); first += AT_ONCE * blockDim.y) {
        // Channels past the last are zeros, which add nothing.
        T ones[AT_ONCE][PIXELS], twos[AT_ONCE][REACH];
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++) {
            const int c = first + k * blockDim.y;
            const bool real = k == 0 || c < int(p.channels);
            load_column(ones[k], advance(one, c, p.one.plane_bytes), p.one.row_bytes,
                        real ? one_rows : 0);
            load_column(twos[k], advance(two, c, p.two.plane_bytes), p.two.row_bytes,
                        real ? two_rows : 0);
        }
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++)
#pragma unroll
            for (int dy = 0; dy < OFFSETS; dy++)
#pragma unroll
                for (int i = 0; i < PIXELS; i++)
                    sums[dy][i] = Op::add(sums[dy][i], float(ones[k][i]), float(twos[k][i + dy]));
    }
    T *to = p.output.at(n, first_dy * p.side + dx, top, x);
    store_columns<T>(sums, scale, {p.output, to, offsets, p.side, one_rows});
}

// As many warps as have channels to load, until the device is full.
template <typename Traits>
unsigned warps_for(const avk_call *call, const Items &items, int64_t channels) {
    constexpr int WARPS_EACH = 16;
    const int64_t room = device_of(call).multiprocessors * WARPS_EACH / items.blocks();
    const int64_t useful = avk_min(avk_ceil_div(channels, Traits::AT_ONCE), Traits::MOST_WARPS);
    return unsigned(avk_min(avk_max(room, 1), useful));
}

template <typename Op, typename Traits>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    if (call->dtype == AVK_FLOAT64 || dilation_of(op) > 1 || !fits_planes(op.one) ||
        !fits_planes(op.two) || !fits_planes(op.output))
        return false;
    const Items items(Extent(op.one, op.output), Traits::PIXELS);
    return items.count <= INT32_MAX - WARP;
}

template <typename Op, typename Traits>
avk_status run(const avk_call *call) {
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Forward<Planes<T>> p(desc_of<typename Op::Forward>(call));
        const Items items(p, Traits::PIXELS);
        const unsigned warps = warps_for<Traits>(call, items, p.channels);
        const Launch how{.grid = unsigned(items.blocks()),
                         .block = {WARP, warps},
                         .shared_bytes = warps * PARTIAL_BYTES<OFFSETS, Traits::PIXELS>,
                         .awaits_previous = true};
        return launch(call, forward_columns<Op, T, Traits>, how, p, items, 1.f / float(p.channels));
    });
}

} // namespace avk::volume::columns
