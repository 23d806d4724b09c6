// The gradients of sepconv's taps on tensor cores, a launch for each:
//
//     grad_vertical[pixel, row] = sum over c of grad_output[c, pixel] lines[c, pixel, row]
//
// where `lines` is the band of horizontal taps times the channel's window (mma/traits.cuh), and
// grad_horizontal likewise from the vertical band and the transposed window. Each further group of
// channels is a launch that adds to the gradient. grad_input is in mma/grad_input.cu.
//
// Block:  a segment of a strip 16 pixels wide, or 32 with wgmma, in 4 channels; 8 rows in each
//         iteration.
// Warp:   two rows of a patch of 8 x 8 pixels.
// Thread: its fragments: two pixels, and a quarter of their lines. Those are its results, so
//         nothing is summed across threads.
// Shared: the ring of input rows, a stage of the other axis's taps, and one of the gradient.
#pragma once

#include "backends/cuda/ops/sepconv/mma/ring.cuh"

namespace avk::sepconv::mma::backward {

constexpr int MOST_RECOMPUTED = 2; // by a thread in one step. Each takes longer than the step

template <typename T>
struct Problem {
    Taps<T> other_taps, gradient;
    View<T> input, grad_output;
    Sizes sizes;
    Grid grid;
    bool adds, is_repaired;
};

// One element of the gradient by plain FMA.
template <bool VERTICAL, typename T>
__device__ float recompute(const Problem<T> &p, int64_t n, int tap, int y, int x) {
    float sum = 0;
#pragma unroll 1
    for (int c = 0; c < p.sizes.channels; c++) {
        const T *in = VERTICAL ? p.input.at(n, c, y + tap, x) : p.input.at(n, c, y, x + tap);
        const T *other = p.other_taps.at(n, 0, y, x);
        float line = 0;
#pragma unroll 4
        for (int i = 0; i < (VERTICAL ? p.sizes.wide : p.sizes.tall); i++) {
            line = fmaf(float(*in), float(*other), line);
            in += p.input.stride[VERTICAL ? 3 : 2], other += p.other_taps.stride[1];
        }
        sum = fmaf(line, float(*p.grad_output.at(n, c, y, x)), sum);
    }
    return sum;
}

template <typename Traits, bool VERTICAL>
__device__ __forceinline__ void mainloop(const Problem<typename Traits::T> &p, char *shared) {
    using T = Traits::T;
    constexpr int BLOCKS = Traits::BLOCKS;
    ThreadCoord coord;
    const Strip strip = p.grid.strip(p.sizes, Traits::WIDTH);
    __shared__ uint64_t arrivals[2];
    char *staged = shared + Ring<Traits>::bytes(strip.channels);
    const Stage<Traits> other{p.other_taps, strip, staged, &arrivals[0]};
    const Stage<Traits> gradient{p.gradient, strip, staged + other.bytes(p.other_taps.room),
                                 &arrivals[1]};
    const auto inside = [&](int y, int h) {
        return y + coord.row(h) < strip.bottom && coord.x < strip.width;
    };

    // Each lane of a quad holds one channel of its pixels' grad_output.
    T next_grad[2];
    const auto request_grad = [&](int y) {
#pragma unroll
        for (int h = 0; h < 2; h++)
            next_grad[h] =
                inside(y, h) && coord.quad < strip.channels
                    ? p.grad_output.at(
                          strip.n, coord.quad,
                          y + coord.row(h))[(strip.x + coord.x) * Traits::step(p.grad_output)]
                    : T{};
    };

    other.prepare_to_read();
    gradient.prepare_to_write();
    __syncthreads();
    await_previous();
    other.request(strip.top);
    request_grad(strip.top);
    Ring<Traits> ring(p.input, p.sizes, strip, coord, shared);

    int step = 0, y = strip.top;
    for (; y < strip.bottom; step++, y += PATCH) {
        coord.refresh();
        T taps[4 * BLOCKS];
        other.await(step);
        Lines<Traits, !VERTICAL>{coord, ring.oldest(step)}.read(taps, other);
        ring.advance(step, [&] {
            if (step > 0) gradient.write(y - PATCH, p.adds); // first: its places are needed sooner
            other.request(y + PATCH);
        });

        const float grad[] = {float(next_grad[0]), float(next_grad[1])};
        if constexpr (Traits::SPLIT && !VERTICAL) {
#pragma unroll
            for (int i = 0; i < 4 * BLOCKS; i++) taps[i] *= ring.unit(i);
        }
        const BandFragment<Traits> band(taps);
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

        const Lines<Traits, VERTICAL> lines{coord, ring.oldest(step)};
        float trusted[2] = {};
        if constexpr (Traits::SPLIT) {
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
            if constexpr (Traits::SPLIT) {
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
            T *to = gradient.place(coord.row(h), lines.first(h, e)) + coord.x;
            // The window's last row is a tap of the last pixel row at most. For the others, its
            // place is that of the next pixel row's first line.
            const bool last = VERTICAL && lines.block(b) + 2 * coord.quad + e == Traits::WINDOW - 1;
            if (lines.has_room(b, h, e, p.gradient.room) &&
                !(e && last && coord.row(h) < PATCH - 1))
                *moved(to, lines.block(b) * gradient.PITCH) = T(sums[i]);
        }
        if (__any_sync(ALL_LANES, doubtful)) {
            const auto tap_of = [&](int i) {
                return lines.first(i / 2 % 2, i % 2) + lines.block(i / 4);
            };
            for (unsigned left = doubtful; left; left &= left - 1)
                if (const int i = __ffs(left) - 1;
                    !inside(y, i / 2 % 2) || unsigned(tap_of(i)) >= unsigned(p.gradient.count))
                    doubtful &= ~(1u << i);
            if (p.is_repaired && __any_sync(ALL_LANES, __popc(doubtful) > MOST_RECOMPUTED)) {
                __syncwarp();
                if (coord.lane == 0) gradient.place(coord.row(0), 0)[coord.x] = T(NAN);
                doubtful = 0;
            }
            for (; doubtful; doubtful &= doubtful - 1) {
                const int i = __ffs(doubtful) - 1, row = coord.row(i / 2 % 2);
                gradient.place(row, tap_of(i))[coord.x] =
                    T(recompute<VERTICAL>(p, strip.n, tap_of(i), y + row, strip.x + coord.x));
            }
        }
        gradient.seal();
    }
    __syncthreads();
    gradient.write(y - PATCH, p.adds);
    gradient.reclaim(step);
}

template <typename Traits, bool VERTICAL>
__global__ void __launch_bounds__(Traits::THREADS, Traits::RESIDENT)
    sepconv_banded_taps(const __grid_constant__ Problem<typename Traits::T> p) {
    extern __shared__ __align__(128) char shared[];
    if constexpr (Traits::COMPILED) mainloop<Traits, VERTICAL>(p, shared);
}

template <Arch ARCH>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    // Adding to a gradient of a half type would round it twice.
    if (s.channels > GROUP && call->dtype != AVK_FLOAT32) return false;
    return suits<ARCH>(call, s, op.compensated) && input_gradient_accepts(call) &&
           with_traits<ARCH>(call, s, [&](auto traits) {
               return fits_shared(call, shared_bytes<decltype(traits)>(s));
           });
}

template <typename Traits, bool VERTICAL>
avk_status launch_gradient(const avk_call *call, Sizes s, bool is_repaired) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const avk_tensor &gradient = VERTICAL ? op.grad_vertical : op.grad_horizontal;
    const size_t bytes = shared_bytes<Traits>(s);
    for (int64_t c = 0; avk_present(&gradient) && c < op.input.shape[1]; c += GROUP) {
        s.channels = avk_min(op.input.shape[1] - c, GROUP);
        const Grid grid(s, Traits::WIDTH, places_for<Traits>(call, bytes));
        Problem<typename Traits::T> p{
            .other_taps = describe_taps<Traits, !VERTICAL>(VERTICAL ? op.horizontal : op.vertical),
            .gradient = describe_taps<Traits, VERTICAL>(gradient, /*written=*/true),
            .input = op.input,
            .grad_output = op.grad_output,
            .sizes = s,
            .grid = grid,
            .adds = c > 0,
            .is_repaired = is_repaired};
        p.input.data += c * p.input.stride[1];
        p.grad_output.data += c * p.grad_output.stride[1];
        AVK_TRY(launch(call, sepconv_banded_taps<Traits, VERTICAL>,
                       {.grid = grid.blocks(s),
                        .block = Traits::THREADS,
                        .shared_bytes = bytes,
                        .awaits_previous = true},
                       p));
    }
    return AVK_OK;
}

template <Arch ARCH>
size_t workspace(const avk_call *call) {
    return input_gradient_workspace(call, ARCH);
}

template <Arch ARCH, bool BY_PIXEL = false>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    AVK_TRY(run_input_gradient(call, ARCH));
    const bool is_repaired = tiled::can_repair_tap_gradients(call);
    return with_traits<ARCH, BY_PIXEL>(call, s, [&](auto traits) {
        AVK_TRY((launch_gradient<decltype(traits), /*VERTICAL=*/true>(call, s, is_repaired)));
        AVK_TRY((launch_gradient<decltype(traits), /*VERTICAL=*/false>(call, s, is_repaired)));
        return is_repaired ? tiled::repair_tap_gradients(call) : AVK_OK;
    });
}

} // namespace avk::sepconv::mma::backward
