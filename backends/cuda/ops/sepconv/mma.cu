// sepconv's forward on tensor cores:
//     output[c, pixel] = sum over rows of vertical[pixel, row] lines[c, pixel, row]
// where `lines` is the band of horizontal taps times the channel's window (mma/traits.cuh). A
// thread holds the vertical taps of the lines that it gets, so the second sum is FMA in registers
// and two shuffles.
#include "backends/cuda/ops/sepconv/mma/ring.cuh"

namespace avk::banded {
namespace {

template <typename T>
struct Problem {
    Taps<T> vertical, horizontal;
    View<T> input, output;
    Sizes sizes;
    Grid grid;
};

// One output by plain FMA, with the warp's lanes across its window.
template <typename T>
__device__ void recompute(const Problem<T> &p, int64_t n, int64_t c, int y, int x) {
    float sum = 0;
    for (int j = threadIdx.x % WARP; j < p.sizes.wide; j += WARP) {
        const T *in = p.input.at(n, c, y) + x + j, *tap = p.vertical.at(n, 0, y) + x;
        float column = 0;
#pragma unroll 4
        for (int i = 0; i < p.sizes.tall; i++, in += p.input.stride[2], tap += p.vertical.stride[1])
            column = fmaf(float(*in), float(*tap), column);
        sum = fmaf(column, float(p.horizontal.at(n, j, y)[x]), sum);
    }
    for (int apart = WARP / 2; apart > 0; apart /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, apart);
    if (threadIdx.x % WARP == 0) p.output.at(n, c, y)[x] = T(sum);
}

// Sums two values over two lanes APART: the lower lane gets the first sum and the upper the second.
template <int APART>
__device__ __forceinline__ float fold(float first, float second) {
    const bool upper = threadIdx.x & APART;
    return (upper ? second : first) + __shfl_xor_sync(ALL_LANES, upper ? first : second, APART);
}

template <typename Tile>
__device__ __forceinline__ void walk_strip(const Problem<typename Tile::T> &p, char *shared) {
    using T = typename Tile::T;
    constexpr int BLOCKS = Tile::BLOCKS;
    Seat seat;
    const Strip strip = p.grid.strip(p.sizes, Tile::WIDTH);
    __shared__ uint64_t arrivals[2];
    char *staged = shared + Ring<Tile>::bytes(strip.channels);
    const Stage<Tile> vertical{p.vertical, strip, staged, &arrivals[0]};
    const Stage<Tile> horizontal{p.horizontal, strip, staged + vertical.bytes(Tile::WINDOW),
                                 &arrivals[1]};
    vertical.prepare_to_read();
    horizontal.prepare_to_read();
    __syncthreads();
    await_previous();
    horizontal.request(strip.top);
    vertical.request(strip.top);
    Ring<Tile> ring(p.input, p.sizes, strip, seat, shared);

    // Each axis's next taps are requested before the other's are awaited, so memory never rests.
    for (int step = 0, y = strip.top; y < strip.bottom; step++, y += PATCH) {
        seat.refresh();
        T across[4 * BLOCKS], down[4 * BLOCKS];
        horizontal.await(step);
        Lines<Tile, false>{seat}.read(across, horizontal);
        const Band<Tile> band(across);
        ring.advance(step, [&] {
            horizontal.request(y + PATCH);
            vertical.await(step);
            Lines<Tile, true>{seat, ring.oldest(step)}.read(down, vertical);
        });
        vertical.request(y + PATCH);
        float weights[4 * BLOCKS];
#pragma unroll
        for (int i = 0; i < 4 * BLOCKS; i++) weights[i] = float(down[i]) * ring.unit(i);
        ring.request(y + PATCH);

        // Summing across its quad leaves a lane with one pixel, h, and in the end two channels.
        const int h = seat.quad % 2, upper = seat.quad / 2;
        float trusted = 0, unit = 1;
        if constexpr (Tile::SPLIT) {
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
            ring.template multiply<false>(band, c, [&](const float *lines, float weight) {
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

        const bool inside = y + seat.row(h) < strip.bottom && seat.x < strip.width;
        T *to =
            p.output.at(strip.n, strip.first_channel + upper, y + seat.row(h)) + strip.x + seat.x;
        unsigned doubtful[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const float sum = fold<2>(sums[2 * i], sums[2 * i + 1]);
            const float value = Tile::SPLIT ? sum * PRODUCT_UNIT * unit : sum;
            const bool wanted = inside && 2 * i + upper < strip.channels;
            const bool sound = fabsf(sum) >= trusted && isfinite(value);
            if (wanted && sound) to[2 * i * p.output.stride[1]] = T(value);
            doubtful[i] = __ballot_sync(ALL_LANES, wanted && !sound);
        }
        for (uint64_t left = uint64_t(doubtful[1]) << WARP | doubtful[0]; left; left &= left - 1) {
            const int at = __ffsll(left) - 1, lane = at % WARP;
            recompute(p, strip.n, strip.first_channel + at / WARP * 2 + lane % 4 / 2,
                      y + seat.row(lane % 2), strip.x + seat.patch * PATCH + lane / 4);
        }
    }
}

template <typename Tile>
__global__ void __launch_bounds__(Tile::THREADS, Tile::RESIDENT)
    sepconv_banded(const __grid_constant__ Problem<typename Tile::T> p) {
    extern __shared__ __align__(128) char shared[];
    if constexpr (Tile::COMPILED) walk_strip<Tile>(p, shared);
}

template <Arch ARCH>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    return suits<ARCH>(call, s, op.compensated) && with_tiling<ARCH>(call, s, [&](auto tile) {
               return fits_shared(call, shared_bytes<decltype(tile)>(s));
           });
}

template <Arch ARCH>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    return with_tiling<ARCH>(call, s, [&](auto tile) {
        using Tile = decltype(tile);
        const size_t bytes = shared_bytes<Tile>(s);
        const Grid grid(s, Tile::WIDTH, places_for<Tile>(call, bytes));
        const Problem<typename Tile::T> p{describe_taps<Tile, true>(op.vertical),
                                          describe_taps<Tile, false>(op.horizontal),
                                          op.input,
                                          op.output,
                                          s,
                                          grid};
        return launch(call, sepconv_banded<Tile>, {grid.blocks(s), Tile::THREADS, bytes, true}, p);
    });
}

} // namespace
} // namespace avk::banded

namespace avk {
extern const avk_kernel sepconv_wgmma{"wgmma", AVK_UNIT_ROWS, banded::accepts<ptx::Arch::HOPPER>,
                                      nullptr, banded::run<ptx::Arch::HOPPER>};
extern const avk_kernel sepconv_mma{"mma", AVK_UNIT_ROWS, banded::accepts<ptx::Arch::AMPERE>,
                                    nullptr, banded::run<ptx::Arch::AMPERE>};
} // namespace avk
