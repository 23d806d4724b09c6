// sepconv's forward on tensor cores:
//     output[c, pixel] = sum over rows of vertical[pixel, row] lines[c, pixel, row]
// where `lines` is the band of horizontal taps times the channel's window (sepconv_mma.cuh). A
// thread holds the vertical taps of the lines that it gets, so the second sum is FMA in registers
// and two shuffles.
#include "backends/cuda/ops/sepconv_mma_ring.cuh"

namespace avk::banded {
namespace {

template <typename T>
struct Problem {
    View<T> input, vertical, horizontal, output;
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
#pragma unroll 8
        for (int i = 0; i < p.sizes.tall; i++, in += p.input.stride[2], tap += p.vertical.stride[1])
            column = fmaf(float(*in), float(*tap), column);
        sum = fmaf(column, float(p.horizontal.at(n, j, y)[x]), sum);
    }
    for (int apart = WARP / 2; apart > 0; apart /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, apart);
    if (threadIdx.x % WARP == 0) p.output.at(n, c, y)[x] = T(sum);
}

template <typename Tile>
__device__ __forceinline__ void walk_strip(const Problem<typename Tile::T> &p, char *shared) {
    using T = typename Tile::T;
    constexpr int BLOCKS = Tile::BLOCKS;
    const Seat seat;
    const Strip strip = p.grid.strip(p.sizes, Tile::WIDTH);
    char *staged = shared + Ring<Tile>::bytes(strip.channels);
    const StagedTaps<Tile> horizontal{p.horizontal, strip, staged, p.sizes.wide};
    const StagedTaps<Tile> vertical{p.vertical, strip, staged + horizontal.bytes(p.sizes.wide),
                                    p.sizes.tall};
    await_previous();
    horizontal.request(strip.top);
    vertical.request(strip.top);
    Ring<Tile> ring(p.input, p.sizes, strip, seat, shared);

    for (int y = strip.top; y < strip.bottom; y += PATCH) {
        T across[4 * BLOCKS], down[4 * BLOCKS];
        ring.advance([&] {
            horizontal.template read<false>(across, seat, y, ring.oldest);
            vertical.template read<true>(down, seat, y, ring.oldest);
        });
        ring.request(y + PATCH);
        horizontal.request(y + PATCH);
        vertical.request(y + PATCH);

        const Band<Tile> band(across);
        float weights[4 * BLOCKS], total[2] = {};
#pragma unroll
        for (int i = 0; i < 4 * BLOCKS; i++) {
            weights[i] = float(down[i]);
            if constexpr (Tile::SPLIT) {
                weights[i] *= ring.units(i / 4).at[i % 2];
                total[i / 2 % 2] += fabsf(weights[i]);
            }
        }

        // Each pixel's sum ends in two lanes of its quad, of which the first stores it.
        const int h = seat.quad % 2;
        const auto finish = [h](const float (&parts)[2]) {
            const float sum =
                (h ? parts[1] : parts[0]) + __shfl_xor_sync(ALL_LANES, h ? parts[0] : parts[1], 1);
            return sum + __shfl_xor_sync(ALL_LANES, sum, 2);
        };
        const bool stores = seat.quad < 2 && y + seat.row(h) < strip.bottom && seat.x < strip.width;
        float trusted = 0, unit = 1;
        if constexpr (Tile::SPLIT) {
            const bool lossy = ring.lossy() || (h ? band.lossy[1] : band.lossy[0]);
            trusted = finish(total) * (lossy ? TRUSTED_SUM : 0);
            unit = h ? band.unit[1] : band.unit[0];
        }

        T *to = p.output.at(strip.n, strip.first_channel, y + seat.row(h)) + strip.x + seat.x;
        unsigned doubtful = 0;
#pragma unroll 1
        for (int c = 0; c < strip.channels; c++, to += p.output.stride[1]) {
            float parts[2] = {};
            ring.template multiply<false>(band, c, [&](const float *lines, float weight) {
                float sums[4] = {};
#pragma unroll
                for (int i = 0; i < 4 * BLOCKS; i++)
                    sums[i % 4] = fmaf(lines[i], weights[i], sums[i % 4]);
                parts[0] = fmaf(sums[0] + sums[1], weight, parts[0]);
                parts[1] = fmaf(sums[2] + sums[3], weight, parts[1]);
            });
            const float sum = finish(parts);
            const float value = Tile::SPLIT ? sum * PRODUCT_UNIT * unit : sum;
            if (fabsf(sum) < trusted || !isfinite(value))
                doubtful |= unsigned(stores) << c;
            else if (stores)
                *to = T(value);
        }

        if (!__any_sync(ALL_LANES, doubtful)) continue;
        for (int c = 0; c < strip.channels; c++)
            for (unsigned lanes = __ballot_sync(ALL_LANES, doubtful >> c & 1); lanes;
                 lanes &= lanes - 1) {
                const int lane = __ffs(lanes) - 1;
                recompute(p, strip.n, strip.first_channel + c, y + seat.row(lane % 2),
                          strip.x + seat.patch * PATCH + lane / 4);
            }
    }
}

template <typename Tile>
__global__ void __launch_bounds__(Tile::THREADS, Tile::RESIDENT)
    sepconv_banded(const __grid_constant__ Problem<typename Tile::T> p) {
    extern __shared__ __align__(128) char shared[];
    if constexpr (Tile::COMPILED) walk_strip<Tile>(p, shared);
}

template <typename Tile>
int shared_bytes(const Sizes &s) {
    return Ring<Tile>::bytes(s.group_size()) + StagedTaps<Tile>::bytes(s.tall + s.wide);
}

template <Level LEVEL>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    return suits<LEVEL>(call, s, op.compensated) && with_tiling<LEVEL>(call, s, [&](auto tile) {
               return shared_bytes<decltype(tile)>(s) <= device_of(call).shared_per_block;
           });
}

template <Level LEVEL>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    return with_tiling<LEVEL>(call, s, [&](auto tile) {
        using Tile = decltype(tile);
        const size_t bytes = shared_bytes<Tile>(s);
        const Grid grid(s, Tile::WIDTH, places_for<Tile>(call, bytes));
        return launch(
            call, sepconv_banded<Tile>, {grid.blocks(s), Tile::THREADS, bytes, true},
            Problem<typename Tile::T>{op.input, op.vertical, op.horizontal, op.output, s, grid});
    });
}

} // namespace
} // namespace avk::banded

namespace avk {
extern const avk_kernel sepconv_wgmma{"wgmma", AVK_UNIT_ROWS, banded::accepts<ptx::Level::HOPPER>,
                                      nullptr, banded::run<ptx::Level::HOPPER>};
extern const avk_kernel sepconv_mma{"mma", AVK_UNIT_ROWS, banded::accepts<ptx::Level::AMPERE>,
                                    nullptr, banded::run<ptx::Level::AMPERE>};
} // namespace avk
