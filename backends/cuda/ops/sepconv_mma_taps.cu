// The gradients of sepconv's taps on tensor cores, a launch for each:
//     grad_vertical[pixel, row] = sum over c of grad_output[c, pixel] lines[c, pixel, row]
// where `lines` is the band of horizontal taps times the channel's window (sepconv_mma.cuh), and
// grad_horizontal likewise from the vertical band and the transposed window. A thread's lines are
// its results, so nothing is summed across threads. Each further group of channels is a launch that
// adds to the gradient.
#include "backends/cuda/ops/sepconv_mma_ring.cuh"

namespace avk::banded {
namespace {

template <typename T>
struct Problem {
    View<T> input, other_taps, grad_output, gradient;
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
#pragma unroll 8
        for (int i = 0; i < (VERTICAL ? p.sizes.wide : p.sizes.tall); i++) {
            line = fmaf(float(*in), float(*other), line);
            in += VERTICAL ? 1 : p.input.stride[2], other += p.other_taps.stride[1];
        }
        sum = fmaf(line, float(p.grad_output.at(n, c, y)[x]), sum);
    }
    return sum;
}

// Which tap a thread's slot (b, h, e) is stored to. Horizontal ones have been through `unskew`.
template <typename Tile, bool VERTICAL>
__device__ __forceinline__ int tap_at(const Seat &seat, int oldest, int b, int h, int e) {
    if (VERTICAL) return window_row<Tile>(b, oldest) + 2 * seat.quad + e - seat.row(h);
    return b * PATCH + ((2 * seat.quad + (e ^ (seat.column & 1)) - seat.column) & (PATCH - 1));
}

// One column of the window is a different horizontal tap for each pixel of a row. This reorders
// each thread's sums so that a slot holds four taps of all 8 pixels, which are whole sectors.
template <int COUNT>
__device__ __forceinline__ void unskew(float (&sums)[COUNT], const Seat &seat) {
#pragma unroll
    for (int i = 0; i < COUNT; i += 2) {
        float pair[2];
#pragma unroll
        for (int e = 0; e < 2; e++)
            pair[e] = i + 4 < COUNT && 2 * seat.quad + e < seat.column ? sums[(i + 4 + e) % COUNT]
                                                                       : sums[i + e];
        sums[i] = seat.column & 1 ? pair[1] : pair[0];
        sums[i + 1] = seat.column & 1 ? pair[0] : pair[1];
    }
}

template <typename Tile, bool VERTICAL>
__device__ __forceinline__ void walk_strip(const Problem<typename Tile::T> &p, char *shared) {
    using T = typename Tile::T;
    constexpr int BLOCKS = Tile::BLOCKS;
    const Seat seat;
    const Strip strip = p.grid.strip(p.sizes, Tile::WIDTH);
    const StagedTaps<Tile> other{p.other_taps, strip, shared + Ring<Tile>::bytes(strip.channels),
                                 VERTICAL ? p.sizes.wide : p.sizes.tall};
    await_previous();
    other.request(strip.top);
    Ring<Tile> ring(p.input, p.sizes, strip, seat, shared);

    const int x = strip.x + seat.x;
    for (int y = strip.top; y < strip.bottom; y += PATCH) {
        // Each lane of a quad holds one channel of its pixels' grad_output.
        T grad[2];
        int taps[2]; // none for a pixel outside the image
#pragma unroll
        for (int h = 0; h < 2; h++) {
            const bool inside = y + seat.row(h) < strip.bottom && x < p.sizes.width;
            taps[h] = !inside ? 0 : VERTICAL ? p.sizes.tall : p.sizes.wide;
            grad[h] = inside && seat.quad < strip.channels
                          ? p.grad_output.at(strip.n, seat.quad, y + seat.row(h))[x]
                          : T{};
        }
        T values[4 * BLOCKS];
        ring.advance([&] { other.template read<!VERTICAL>(values, seat, y, ring.oldest); });
        ring.request(y + PATCH);
        other.request(y + PATCH);

        if constexpr (Tile::SPLIT && !VERTICAL) {
#pragma unroll
            for (int i = 0; i < 4 * BLOCKS; i++) values[i] *= ring.units(i / 4).at[i % 2];
        }
        const Band<Tile> band(values);
        float sums[4 * BLOCKS] = {};
#pragma unroll 1
        for (int c = 0; c < strip.channels; c++)
            ring.template multiply<!VERTICAL>(band, c, [&](const float *lines, float weight) {
                const float weights[] = {weight * __shfl_sync(ALL_LANES, float(grad[0]), c, 4),
                                         weight * __shfl_sync(ALL_LANES, float(grad[1]), c, 4)};
#pragma unroll
                for (int i = 0; i < 4 * BLOCKS; i++)
                    sums[i] = fmaf(lines[i], weights[i / 2 % 2], sums[i]);
            });
        if constexpr (!VERTICAL) unskew(sums, seat);

        const auto store = [&](T *to, float value) {
            *to = T(Tile::SPLIT && p.adds ? float(*to) + value : value);
        };
        unsigned doubtful = 0;
#pragma unroll
        for (int h = 0; h < 2; h++) {
            float trusted = 0;
            if constexpr (Tile::SPLIT)
                trusted =
                    quad_sum(fabsf(grad[h])) * (ring.lossy() || band.lossy[h] ? TRUSTED_SUM : 0);
            T *to = p.gradient.at(strip.n, 0, y + seat.row(h)) + x;
#pragma unroll
            for (int i = 0; i < 2 * BLOCKS; i++) {
                const int b = i / 2, e = i % 2,
                          tap = tap_at<Tile, VERTICAL>(seat, ring.oldest, b, h, e);
                float value = sums[slot(b, h, e)];
                bool faint = false;
                if constexpr (Tile::SPLIT) {
                    const float unit = VERTICAL ? band.unit[h] * ring.units(b).at[e] : band.unit[h];
                    faint = fabsf(value) < trusted && unit != 0;
                    value = value * PRODUCT_UNIT * unit;
                }
                const bool wanted = unsigned(tap) < unsigned(taps[h]),
                           sound = !faint && isfinite(value);
                if (wanted && sound) store(to + tap * p.gradient.stride[1], value);
                if (wanted && !sound) doubtful |= 1u << slot(b, h, e);
            }
        }
        for (; doubtful; doubtful &= doubtful - 1) {
            const int i = __ffs(doubtful) - 1, h = i / 2 % 2, row = y + seat.row(h);
            const int tap = tap_at<Tile, VERTICAL>(seat, ring.oldest, i / 4, h, i % 2);
            store(p.gradient.at(strip.n, tap, row) + x,
                  recompute<VERTICAL>(p, strip.n, tap, row, x));
        }
    }
}

template <typename Tile, bool VERTICAL>
__global__ void __launch_bounds__(Tile::THREADS, Tile::RESIDENT)
    sepconv_banded_taps(const __grid_constant__ Problem<typename Tile::T> p) {
    extern __shared__ __align__(128) char shared[];
    if constexpr (Tile::COMPILED) walk_strip<Tile, VERTICAL>(p, shared);
}

template <typename Tile>
int shared_bytes(const Sizes &s) {
    return Ring<Tile>::bytes(s.group_size()) +
           StagedTaps<Tile>::bytes(int(avk_max(s.tall, s.wide)));
}

template <Level LEVEL>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    // Adding to a gradient of a half type would round it twice.
    if (s.channels > GROUP && call->dtype != AVK_FLOAT32) return false;
    return suits<LEVEL>(call, s, op.compensated) && input_gradient_accepts(call) &&
           with_tiling<LEVEL>(call, s, [&](auto tile) {
               return shared_bytes<decltype(tile)>(s) <= device_of(call).shared_per_block;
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
            op.input, VERTICAL ? op.horizontal : op.vertical, op.grad_output, gradient, s, grid,
            c > 0};
        p.input.data += c * p.input.stride[1];
        p.grad_output.data += c * p.grad_output.stride[1];
        AVK_TRY(launch(call, sepconv_banded_taps<Tile, VERTICAL>,
                       {grid.blocks(s), Tile::THREADS, bytes, true}, p));
    }
    return AVK_OK;
}

template <Level LEVEL>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    AVK_TRY(run_input_gradient(call));
    return with_tiling<LEVEL>(call, s, [&](auto tile) {
        AVK_TRY((launch_gradient<decltype(tile), true>(call, s)));
        return launch_gradient<decltype(tile), false>(call, s);
    });
}

} // namespace
} // namespace avk::banded

namespace avk {
extern const avk_kernel sepconv_backward_wgmma{
    "wgmma", AVK_UNIT_ROWS, banded::accepts<ptx::Level::HOPPER>, banded::input_gradient_workspace,
    banded::run<ptx::Level::HOPPER>};
extern const avk_kernel sepconv_backward_mma{
    "mma", AVK_UNIT_ROWS, banded::accepts<ptx::Level::AMPERE>, banded::input_gradient_workspace,
    banded::run<ptx::Level::AMPERE>};
} // namespace avk
