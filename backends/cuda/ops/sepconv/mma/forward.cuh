// sepconv's forward on tensor cores:
//
//     output[c, pixel] = sum over rows of vertical[pixel, row] lines[c, pixel, row]
//
// where `lines` is the band of horizontal taps times the channel's window (mma/traits.cuh).
//
// Block:  a segment of a strip 16 pixels wide, or 32 with wgmma, in 4 channels; 8 rows in each
//         iteration.
// Warp:   two rows of a patch of 8 x 8 pixels.
// Thread: its fragments: two pixels, and a quarter of their lines. It holds the vertical taps of
//         those lines, so the second sum is FMA in registers and two shuffles.
// Shared: the ring of input rows, a stage of vertical taps, and one of horizontal taps.
#pragma once

#include "backends/cuda/ops/sepconv/mma/pixel_stage.cuh"
#include "backends/cuda/ops/sepconv/mma/ring.cuh"

namespace avk::sepconv::mma::forward {

constexpr int MOST_RECOMPUTED = 3; // by a warp in one step. Each takes about as long as the step

template <typename Traits, typename T = Traits::T>
struct Problem {
    std::conditional_t<Traits::BY_PIXEL, PixelTaps<T>, Taps<T>> vertical, horizontal;
    View<T> input, output;
    Sizes sizes;
    Grid grid;
    bool is_repaired;
};

// One output by plain FMA, with the warp's lanes across its window.
template <typename Traits, typename T>
__device__ void recompute(const Problem<Traits, T> &p, int64_t n, int64_t c, int y, int x) {
    float sum = 0;
    for (int j = threadIdx.x % WARP; j < p.sizes.wide; j += WARP) {
        const T *in = p.input.at(n, c, y, x + j), *tap = p.vertical.at(n, 0, y, x);
        float column = 0;
#pragma unroll 4
        for (int i = 0; i < p.sizes.tall; i++, in += p.input.stride[2], tap += p.vertical.stride[1])
            column = fmaf(float(*in), float(*tap), column);
        sum = fmaf(column, float(*p.horizontal.at(n, j, y, x)), sum);
    }
    for (int apart = WARP / 2; apart > 0; apart /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, apart);
    if (threadIdx.x % WARP == 0) *p.output.at(n, c, y, x) = T(sum);
}

// Sums two values over two lanes APART: the lower lane gets the first sum and the upper the second.
template <int APART>
__device__ __forceinline__ float fold(float first, float second) {
    const bool upper = threadIdx.x & APART;
    return (upper ? second : first) + __shfl_xor_sync(ALL_LANES, upper ? first : second, APART);
}

template <typename Traits, bool VERTICAL, typename Staged>
__device__ void read_band(typename Traits::T (&band)[4 * Traits::BLOCKS],
                          const Lines<Traits, VERTICAL> &lines, const Staged &stage) {
    if constexpr (Traits::BY_PIXEL)
        stage.read(band, lines);
    else
        lines.read(band, stage);
}

template <typename Traits>
__device__ __forceinline__ void mainloop(const Problem<Traits> &p, char *shared) {
    using T = Traits::T;
    constexpr int BLOCKS = Traits::BLOCKS;
    ThreadCoord coord;
    const Strip strip = p.grid.strip(p.sizes, Traits::WIDTH);
    __shared__ uint64_t arrivals[2];
    char *staged = shared + Ring<Traits>::bytes(strip.channels);
    using Staged = std::conditional_t<Traits::BY_PIXEL, PixelStage<Traits>, Stage<Traits>>;
    const Staged vertical{p.vertical, strip, staged, &arrivals[0]};
    const Staged horizontal{p.horizontal, strip, staged + Stage<Traits>::bytes(Traits::WINDOW),
                            &arrivals[1]};
    vertical.prepare_to_read();
    horizontal.prepare_to_read();
    __syncthreads();
    await_previous();
    horizontal.request(strip.top);
    vertical.request(strip.top);
    Ring<Traits> ring(p.input, p.sizes, strip, coord, shared);

    // Each axis's next taps are requested before the other's are awaited, so memory never rests.
    for (int step = 0, y = strip.top; y < strip.bottom; step++, y += PATCH) {
        coord.refresh();
        T across[4 * BLOCKS], down[4 * BLOCKS];
        horizontal.await(step);
        read_band(across, Lines<Traits, /*VERTICAL=*/false>{coord}, horizontal);
        const BandFragment<Traits> band(across);
        ring.advance(step, [&] {
            horizontal.request(y + PATCH);
            vertical.await(step);
            read_band(down, Lines<Traits, /*VERTICAL=*/true>{coord, ring.oldest(step)}, vertical);
        });
        vertical.request(y + PATCH);
        float weights[4 * BLOCKS];
#pragma unroll
        for (int i = 0; i < 4 * BLOCKS; i++) weights[i] = float(down[i]) * ring.unit(i);
        ring.request(y + PATCH);

        // Summing across its quad leaves a lane with one pixel, h, and in the end two channels.
        const int h = coord.quad % 2, upper = coord.quad / 2;
        float trusted = 0, unit = 1;
        if constexpr (Traits::SPLIT) {
            const bool lossy = ring.lossy() || (h ? band.lossy[1] : band.lossy[0]);
            if (__any_sync(ALL_LANES, lossy)) {
                float total[2] = {};
#pragma unroll
                for (int i = 0; i < 4 * BLOCKS; i++) total[i / 2 % 2] += fabsf(weights[i]);
                const float half = fold<1>(total[0], total[1]);
                trusted = fold<2>(half, half) * (lossy ? TRUSTED_SUM : 0);
            }
            unit = h ? band.unit[1] : band.unit[0];
        }
        float sums[GROUP] = {};
#pragma unroll 1
        for (int c = strip.channels - 1; c >= 0; c--) {
            float parts[2] = {};
            ring.template multiply</*DOWN=*/false>(band, c, [&](const float *lines, float weight) {
                float dots[4] = {};
#pragma unroll
                for (int i = 0; i < 4 * BLOCKS; i++)
                    dots[i % 4] = fmaf(lines[i], weights[i], dots[i % 4]);
                parts[0] = fmaf(dots[0] + dots[1], weight, parts[0]);
                parts[1] = fmaf(dots[2] + dots[3], weight, parts[1]);
            });
#pragma unroll
            for (int i = GROUP - 1; i > 0; i--) sums[i] = sums[i - 1];
            sums[0] = fold<1>(parts[0], parts[1]);
        }

        const bool inside = y + coord.row(h) < strip.bottom && coord.x < strip.width;
        T *to = p.output.at(strip.n, strip.first_channel + upper, y + coord.row(h)) +
                (strip.x + coord.x) * Traits::step(p.output);
        unsigned doubtful[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const float sum = fold<2>(sums[2 * i], sums[2 * i + 1]);
            const float value = Traits::SPLIT ? sum * PRODUCT_UNIT * unit : sum;
            const bool wanted = inside && 2 * i + upper < strip.channels;
            const bool sound = fabsf(sum) >= trusted && isfinite(value);
            if (wanted && sound) to[2 * i * p.output.stride[1]] = T(value);
            doubtful[i] = __ballot_sync(ALL_LANES, wanted && !sound);
        }
        uint64_t left = uint64_t(doubtful[1]) << WARP | doubtful[0];
        if (left && p.is_repaired && __popcll(left) > MOST_RECOMPUTED) {
            if (coord.lane == 0) *to = T(NAN);
            continue;
        }
        for (; left; left &= left - 1) {
            const int at = __ffsll(left) - 1, lane = at % WARP;
            recompute(p, strip.n, strip.first_channel + at / WARP * 2 + lane % 4 / 2,
                      y + coord.row(lane % 2), strip.x + coord.patch * PATCH + lane / 4);
        }
    }
}

template <typename Traits>
__global__ void __launch_bounds__(Traits::THREADS, Traits::RESIDENT)
    sepconv_banded(const __grid_constant__ Problem<Traits> p) {
    extern __shared__ __align__(128) char shared[];
    if constexpr (Traits::COMPILED) mainloop<Traits>(p, shared);
}

template <Arch ARCH, bool BY_PIXEL = false>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    if (BY_PIXEL && !(has_pixel_rows(op.vertical) && has_pixel_rows(op.horizontal))) return false;
    return suits<ARCH>(call, s, op.compensated) && with_traits<ARCH>(call, s, [&](auto traits) {
               return fits_shared(call, shared_bytes<decltype(traits)>(s));
           });
}

template <typename Traits, bool VERTICAL>
auto describe(const avk_tensor &taps) {
    if constexpr (Traits::BY_PIXEL)
        return PixelTaps<typename Traits::T>(taps);
    else
        return describe_taps<Traits, VERTICAL>(taps);
}

template <Arch ARCH, bool BY_PIXEL = false>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    return with_traits<ARCH, BY_PIXEL>(call, s, [&](auto traits) {
        using Traits = decltype(traits);
        const size_t bytes = shared_bytes<Traits>(s);
        const Grid grid(s, Traits::WIDTH, places_for<Traits>(call, bytes));
        const Problem<Traits> p{.vertical = describe<Traits, /*VERTICAL=*/true>(op.vertical),
                                .horizontal = describe<Traits, /*VERTICAL=*/false>(op.horizontal),
                                .input = op.input,
                                .output = op.output,
                                .sizes = s,
                                .grid = grid,
                                .is_repaired = tiled::can_repair_output(call)};
        AVK_TRY(launch(call, sepconv_banded<Traits>,
                       {.grid = grid.blocks(s),
                        .block = Traits::THREADS,
                        .shared_bytes = bytes,
                        .awaits_previous = true},
                       p));
        return p.is_repaired ? tiled::repair_output(call) : AVK_OK;
    });
}

constexpr avk_operand_layout IMAGES[] = {
    {"input", AVK_ANY_STRIDES}, {"output", AVK_ANY_STRIDES}, {}};

} // namespace avk::sepconv::mma::forward
