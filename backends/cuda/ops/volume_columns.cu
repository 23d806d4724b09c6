// output[(dy, dx), y, x] = mean over c of compare(one[c, y, x], two[c, y+dy, x+dx]), for any
// radius.
//
// A thread has a column of 4 pixels, one dx and up to 9 values of dy: 16 loads make its 36 pairs.
// Neighbouring lanes take neighbouring columns, so loads and stores coalesce at any alignment with
// no staging.
#include "backends/cuda/ops/volume.cuh"

namespace avk::volume {
namespace {

constexpr int THREADS = 128, PIXELS = 4, OFFSETS = 9, REACH = PIXELS + OFFSETS - 1;

int64_t item_count(const Extent &e) {
    return e.batch * avk_ceil_div(e.height, PIXELS) * avk_ceil_div(e.side, OFFSETS) * e.side *
           e.width;
}

template <typename Op, typename T>
__global__ void __launch_bounds__(THREADS)
    forward_columns(Forward<Planes<T>> p, unsigned count, float scale) {
    unsigned n = blockIdx.x * THREADS + threadIdx.x;
    if (n >= count) return;
    const int x = peel<unsigned>(n, p.width), dx = peel<unsigned>(n, p.side);
    const int first_dy = peel<unsigned>(n, (p.side + OFFSETS - 1) / OFFSETS) * OFFSETS;
    const int top = peel<unsigned>(n, (p.height + PIXELS - 1) / PIXELS) * PIXELS;
    const int rows = min(PIXELS, p.height - top), offsets = min(OFFSETS, p.side - first_dy);

    // Bit i tells whether row i of the column of `two` is read.
    const int two_x = x + dx - p.side / 2, two_top = top + first_dy - p.side / 2;
    unsigned inside = 0;
#pragma unroll
    for (int i = 0; i < REACH; i++)
        inside |= (i < rows + offsets - 1 && p.holds(two_top + i, two_x)) << i;
    const T *one = p.one.at(n, 0, top, x), *two = signed_at(p.two, n, 0, two_top, two_x);

    await_previous();
    float sums[OFFSETS][PIXELS] = {};
#pragma unroll 2
    for (int c = 0; c < int(p.channels); c++) {
        const T *one_plane = advance(one, c, p.one.plane_bytes),
                *two_plane = advance(two, c, p.two.plane_bytes);
        T ones[PIXELS], twos[REACH];
#pragma unroll
        for (int i = 0; i < PIXELS; i++)
            ones[i] = i < rows ? *advance(one_plane, i, p.one.row_bytes) : T{};
#pragma unroll
        for (int i = 0; i < REACH; i++)
            twos[i] = inside >> i & 1 ? *advance(two_plane, i, p.two.row_bytes) : T{};
#pragma unroll
        for (int dy = 0; dy < OFFSETS; dy++)
#pragma unroll
            for (int i = 0; i < PIXELS; i++)
                sums[dy][i] = Op::add(sums[dy][i], float(ones[i]), float(twos[i + dy]));
    }

    T *to = p.output.at(n, first_dy * p.side + dx, top, x);
#pragma unroll
    for (int dy = 0; dy < OFFSETS; dy++, to = advance(to, p.side, p.output.plane_bytes))
#pragma unroll
        for (int i = 0; i < PIXELS; i++)
            if (dy < offsets && i < rows)
                *advance(to, i, p.output.row_bytes) = T(sums[dy][i] * scale);
}

template <typename Op>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    return call->dtype != AVK_FLOAT64 && fits_planes(op.one) && fits_planes(op.two) &&
           fits_planes(op.output) && item_count(Extent(op.one, op.output)) <= INT32_MAX;
}

template <typename Op>
avk_status run(const avk_call *call) {
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Forward<Planes<T>> p(desc_of<typename Op::Forward>(call));
        const int64_t count = item_count(p);
        return launch(call, forward_columns<Op, T>,
                      {unsigned(avk_ceil_div(count, THREADS)), THREADS, 0, true}, p,
                      unsigned(count), 1.f / float(p.channels));
    });
}

} // namespace

const avk_kernel costvol_columns{"columns", AVK_UNIT_ROWS, accepts<Distance>, nullptr,
                                 run<Distance>};
const avk_kernel correlation_columns{"columns", AVK_UNIT_ROWS, accepts<Product>, nullptr,
                                     run<Product>};

} // namespace avk::volume
