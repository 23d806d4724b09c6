// The gradients of sepconv's taps on tensor cores, a launch for each:
//     grad_vertical[pixel, row] = sum over c of grad_output[c, pixel] lines[c, pixel, row]
// where `lines` is the band of horizontal taps times the channel's window (mma/traits.cuh), and
// grad_horizontal likewise from the vertical band and the transposed window. A thread's lines are
// its results, so nothing is summed across threads. Each further group of channels is a launch that
// adds to the gradient.
#include "backends/cuda/ops/sepconv/mma/ring.cuh"

namespace avk::banded {
namespace {

template <typename T>
struct Problem {
    Taps<T> other_taps, gradient;
    View<T> input, grad_output;
    Sizes sizes;
    Grid grid;
    bool adds;
};

// One element of the gradient by plain FMA.
template <bool VERTICAL, typename T>
__device__ float recompute(const Problem<T> &p, int64_t n, int tap, int y, int x) {
    float sum = 0;
#pragma unroll 1
    for (int c = 0; c < p.sizes.channels; c++) {
        const T *in = VERTICAL ? p.input.at(n, c, y + tap) + x : p.input.at(n, c, y) + x + tap;
        const T *other = p.other_taps.at(n, 0, y) + x;
        float line = 0;
#pragma unroll 4
        for (int i = 0; i < (VERTICAL ? p.sizes.wide : p.sizes.tall); i++) {
            line = fmaf(float(*in), float(*other), line);
            in += VERTICAL ? 1 : p.input.stride[2], other += p.other_taps.stride[1];
        }
        sum = fmaf(line, float(p.grad_output.at(n, c, y)[x]), sum);
    }
    return sum;
}

template <typename Tile, bool VERTICAL>
__device__ __forceinline__ void walk_strip(const Problem<typename Tile::T> &p, char *shared) {
    using T = typename Tile::T;
    constexpr int BLOCKS = Tile::BLOCKS;
    Seat seat;
    const Strip strip = p.grid.strip(p.sizes, Tile::WIDTH);
    __shared__ uint64_t arrivals[2];
    char *staged = shared + Ring<Tile>::bytes(strip.channels);
    const Stage<Tile> other{p.other_taps, strip, staged, &arrivals[0]};
    const Stage<Tile> gradient{p.gradient, strip, staged + other.bytes(p.other_taps.room),
                               &arrivals[1]};
    const auto inside = [&](int y, int h) {
        return y + seat.row(h) < strip.bottom && seat.x < strip.width;
    };

    // Each lane of a quad holds one channel of its pixels' grad_output.
    T next_grad[2];
    const auto request_grad = [&](int y) {
#pragma unroll
        for (int h = 0; h < 2; h++)
            next_grad[h] =
                inside(y, h) && seat.quad < strip.channels
                    ? p.grad_output.at(strip.n, seat.quad, y + seat.row(h))[strip.x + seat.x]
                    : T{};
    };

    other.prepare_to_read();
    gradient.prepare_to_write();
    __syncthreads();
    await_previous();
    other.request(strip.top);
    request_grad(strip.top);
    Ring<Tile> ring(p.input, p.sizes, strip, seat, shared);

    int step = 0, y = strip.top;
    for (; y < strip.bottom; step++, y += PATCH) {
        seat.refresh();
        T taps[4 * BLOCKS];
        other.await(step);
        Lines<Tile, !VERTICAL>{seat, ring.oldest(step)}.read(taps, other);
        ring.advance(step, [&] {
            if (step > 0) gradient.write(y - PATCH, p.adds); // first: its places are needed sooner
            other.request(y + PATCH);
        });

        const float grad[] = {float(next_grad[0]), float(next_grad[1])};
        if constexpr (Tile::SPLIT && !VERTICAL) {
#pragma unroll
            for (int i = 0; i < 4 * BLOCKS; i++) taps[i] *= ring.unit(i);
        }
        const Band<Tile> band(taps);
        request_grad(y + PATCH);
        ring.request(y + PATCH);

        float sums[4 * BLOCKS] = {};
#pragma unroll 1
        for (int c = 0; c < strip.channels; c++)
            ring.template multiply<!VERTICAL>(band, c, [&](const float *lines, float weight) {
                const float weights[] = {weight * __shfl_sync(ALL_LANES, grad[0], c, GROUP),
                                         weight * __shfl_sync(ALL_LANES, grad[1], c, GROUP)};
#pragma unroll
                for (int i = 0; i < 4 * BLOCKS; i++)
                    sums[i] = fmaf(lines[i], weights[i / 2 % 2], sums[i]);
            });

        const Lines<Tile, VERTICAL> lines{seat, ring.oldest(step)};
        float trusted[2] = {};
        if constexpr (Tile::SPLIT) {
#pragma unroll
            for (int h = 0; h < 2; h++)
                trusted[h] = quad_sum(fabsf(grad[h])) *
                             (ring.lossy() || band.lossy[h] ? TRUSTED_SUM * PRODUCT_UNIT : 0);
        }
        unsigned doubtful = 0;
#pragma unroll
        for (int i = 0; i < 4 * BLOCKS; i++) {
            const int h = i / 2 % 2;
            bool sound = true;
            if constexpr (Tile::SPLIT) {
                const float unit = band.unit[h] * (VERTICAL ? ring.unit(i) : 1);
                sums[i] = sums[i] * PRODUCT_UNIT * unit;
                sound = fabsf(sums[i]) >= trusted[h] * unit;
            }
            if (!(sound && isfinite(sums[i]))) doubtful |= 1u << i;
        }

        gradient.reclaim(step);
#pragma unroll
        for (int i = 0; i < 4 * BLOCKS; i++) {
            const int b = i / 4, h = i / 2 % 2, e = i % 2;
            T *to = gradient.place(seat.row(h), lines.first(h, e)) + seat.x;
            // The window's last row is a tap of the last pixel row at most. For the others, its
            // place is that of the next pixel row's first line.
            const bool last = VERTICAL && lines.block(b) + 2 * seat.quad + e == Tile::WINDOW - 1;
            if (lines.has_room(b, h, e, p.gradient.room) && !(e && last && seat.row(h) < PATCH - 1))
                *moved(to, lines.block(b) * gradient.PITCH) = T(sums[i]);
        }
        for (; doubtful; doubtful &= doubtful - 1) {
            const int i = __ffs(doubtful) - 1, h = i / 2 % 2, row = seat.row(h);
            const int tap = lines.first(h, i % 2) + lines.block(i / 4);
            if (inside(y, h) && unsigned(tap) < unsigned(p.gradient.count))
                gradient.place(row, tap)[seat.x] =
                    T(recompute<VERTICAL>(p, strip.n, tap, y + row, strip.x + seat.x));
        }
        gradient.seal();
    }
    __syncthreads();
    gradient.write(y - PATCH, p.adds);
    gradient.reclaim(step);
}

template <typename Tile, bool VERTICAL>
__global__ void __launch_bounds__(Tile::THREADS, Tile::RESIDENT)
    sepconv_banded_taps(const __grid_constant__ Problem<typename Tile::T> p) {
    extern __shared__ __align__(128) char shared[];
    if constexpr (Tile::COMPILED) walk_strip<Tile, VERTICAL>(p, shared);
}

template <Arch ARCH>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    // Adding to a gradient of a half type would round it twice.
    if (s.channels > GROUP && call->dtype != AVK_FLOAT32) return false;
    return suits<ARCH>(call, s, op.compensated) && input_gradient_accepts(call) &&
           with_tiling<ARCH>(call, s, [&](auto tile) {
               return fits_shared(call, shared_bytes<decltype(tile)>(s));
           });
}

template <typename Tile, bool VERTICAL>
avk_status launch_gradient(const avk_call *call, Sizes s) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const avk_tensor &gradient = VERTICAL ? op.grad_vertical : op.grad_horizontal;
    const size_t bytes = shared_bytes<Tile>(s);
    for (int64_t c = 0; avk_present(&gradient) && c < op.input.shape[1]; c += GROUP) {
        s.channels = avk_min(op.input.shape[1] - c, GROUP);
        const Grid grid(s, Tile::WIDTH, places_for<Tile>(call, bytes));
        Problem<typename Tile::T> p{
            describe_taps<Tile, !VERTICAL>(VERTICAL ? op.horizontal : op.vertical),
            describe_taps<Tile, VERTICAL>(gradient, true),
            op.input,
            op.grad_output,
            s,
            grid,
            c > 0};
        p.input.data += c * p.input.stride[1];
        p.grad_output.data += c * p.grad_output.stride[1];
        AVK_TRY(launch(call, sepconv_banded_taps<Tile, VERTICAL>,
                       {grid.blocks(s), Tile::THREADS, bytes, true}, p));
    }
    return AVK_OK;
}

template <Arch ARCH>
size_t workspace(const avk_call *call) {
    return input_gradient_workspace(call, ARCH);
}

template <Arch ARCH>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    AVK_TRY(run_input_gradient(call, ARCH));
    return with_tiling<ARCH>(call, s, [&](auto tile) {
        AVK_TRY((launch_gradient<decltype(tile), true>(call, s)));
        return launch_gradient<decltype(tile), false>(call, s);
    });
}

} // namespace
} // namespace avk::banded

namespace avk {
extern const avk_kernel sepconv_backward_wgmma{
    "wgmma", AVK_UNIT_ROWS, banded::accepts<ptx::Arch::HOPPER>,
    banded::workspace<ptx::Arch::HOPPER>, banded::run<ptx::Arch::HOPPER>};
extern const avk_kernel sepconv_backward_mma{
    "mma", AVK_UNIT_ROWS, banded::accepts<ptx::Arch::AMPERE>, banded::workspace<ptx::Arch::AMPERE>,
    banded::run<ptx::Arch::AMPERE>};
} // namespace avk
