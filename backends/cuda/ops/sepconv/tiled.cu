// output[c,y,x] = sum over j of horizontal[j,y,x] (sum over i of vertical[i,y,x] input[c,y+i,x+j])
//
// Block:  a tile of 32 x 32 pixels in a group of channels, for all chunks (tiled/mainloop.cuh).
// Warp:   32 columns, so every global access is a whole row of the tile whatever its alignment.
// Thread: a run of 4 or 8 pixels going down, with their sums and a chunk of their vertical taps.
// Shared: float [column][channel][row], the input under one chunk and one band of columns.
//
// Float32 frames with large windows have a main loop of their own (tiled/products.cuh).
#include "backends/cuda/ops/sepconv/tiled/products.cuh"
#include "backends/cuda/ops/sepconv/tiled/repair.cuh"

namespace avk::sepconv {

namespace tiled::forward {

// Long runs need fewer loads and fewer register reads for each multiply-add, but leave room for
// only half the warps. They win where the window is large enough for arithmetic to be the cost.
template <typename T, int TAPS, int GROUP, bool COMPENSATED>
struct KernelTraits {
    static constexpr int RUN = TAPS == LONG_CHUNK ? 8 : 4;
    static constexpr int AHEAD =
        TAPS == LONG_CHUNK || COMPENSATED ? 1 : 3; // lines whose taps are on their way
    static constexpr int RESIDENT_BLOCKS = TAPS == SHORT_CHUNK && !COMPENSATED ? 3 : 2;
    static constexpr bool BY_PRODUCTS =
        std::is_same_v<T, float> && TAPS == products::TAPS && GROUP > 1;
    using Patch = tiled::Patch<DOWN, TAPS, RUN, GROUP>;

    static Launch launch(const Grid &grid, const Sizes &sizes) {
        return BY_PRODUCTS ? products::launch(grid, sizes) : Patch::launch(grid, sizes);
    }
};

template <int TAPS, int RUN>
__device__ __forceinline__ float column_sum(const float (&taps)[TAPS][RUN], const float *values,
                                            int p, int first, int end) {
    float sum = taps[first][p] * values[p + first];
#pragma unroll
    for (int k = first + 1; k < end; k++) sum = fmaf(taps[k][p], values[p + k], sum);
    return sum;
}

template <typename T>
struct Problem {
    StridedPlanes<T> input, vertical, horizontal, output;
    Sizes sizes;
    Grid grid;

    Problem(const avk_sepconv_desc &op, int group)
        : input(op.input), vertical(op.vertical), horizontal(op.horizontal), output(op.output),
          sizes(op.input, op.vertical, op.horizontal),
          grid(op.output, avk_ceil_div(sizes.channels, group)) {}
};

template <int TAPS, bool COMPENSATED, int GROUP, int RUN, typename T>
__device__ __forceinline__ void mainloop(const Problem<T> &problem, const BlockCoord &block,
                                         const Run<DOWN, RUN> &run, float (&sums)[GROUP][RUN]) {
    using Traits = KernelTraits<T, TAPS, GROUP, COMPENSATED>;
    const Sizes &sizes = problem.sizes;
    const int first_channel = block.part * GROUP;
    float excess[GROUP][RUN] = {};

    for (int index = 0; index * TAPS < sizes.along; index++) {
        const Chunk<TAPS> chunk(index, sizes.along);
        const RunView<T, RUN> held(problem.vertical, block, chunk.first, run);
        float taps[TAPS][RUN];
#pragma unroll
        for (int k = 0; k < TAPS; k++) {
            T loaded[RUN] = {};
            if (k >= chunk.repeated) held.load(k, loaded);
#pragma unroll
            for (int p = 0; p < RUN; p++) taps[k][p] = loaded[p];
        }

        for (int first_line = 0; first_line < sizes.across; first_line += BAND) {
            const typename Traits::Patch patch(first_line, sizes);
            patch.fill(problem.input, block, sizes, first_channel, chunk.first);
            RunView<T, RUN> streamed(problem.horizontal, block, first_line, run);
            T coming[Traits::AHEAD][RUN] = {};
            patch.fetch(streamed, patch.lines, coming);
            patch.walk(streamed, coming, run, [&](const auto *values, const float *weights) {
#pragma unroll
                for (int i = 0; i < GROUP * RUN; i++) {
                    const int c = i / RUN, p = i % RUN;
                    if constexpr (!COMPENSATED) {
                        sums[c][p] = fmaf(column_sum(taps, values[c].at, p, 0, TAPS), weights[p],
                                          sums[c][p]);
                    } else {
#pragma unroll
                        for (int k = 0; k < TAPS; k += KAHAN_GROUP) {
                            const float part =
                                column_sum(taps, values[c].at, p, k, min(k + KAHAN_GROUP, TAPS));
                            add_compensated(sums[c][p], excess[c][p],
                                            fmaf(part, weights[p], -excess[c][p]));
                        }
                    }
                }
            });
        }
    }
}

template <int TAPS, int GROUP, bool COMPENSATED, typename T>
__device__ __forceinline__ void compute_tile(const Problem<T> &problem, const BlockCoord &block) {
    using Traits = KernelTraits<T, TAPS, GROUP, COMPENSATED>;
    const Run<DOWN, Traits::RUN> run(block, problem.sizes);
    float sums[GROUP][Traits::RUN] = {};
    if constexpr (Traits::BY_PRODUCTS)
        products::mainloop(problem, block, run, sums);
    else
        mainloop<TAPS, COMPENSATED>(problem, block, run, sums);

    const int first_channel = block.part * GROUP;
    const RunView<T, Traits::RUN> result(problem.output, block, first_channel, run);
#pragma unroll
    for (int c = 0; c < GROUP; c++)
        if (first_channel + c < problem.sizes.channels) result.store(c, sums[c]);
}

template <typename T, int TAPS, int GROUP, bool COMPENSATED,
          typename Traits = KernelTraits<T, TAPS, GROUP, COMPENSATED>>
__global__ void __launch_bounds__(Traits::Patch::THREADS, Traits::RESIDENT_BLOCKS)
    sepconv_tiles(const __grid_constant__ Problem<T> p) {
    const BlockCoord block(p.grid);
    await_previous();
    compute_tile<TAPS, GROUP, COMPENSATED>(p, block);
}

constexpr int REPAIRED_GROUP = 4;
template <typename T>
using RepairTraits = KernelTraits<T, LONG_CHUNK, REPAIRED_GROUP, /*COMPENSATED=*/false>;

template <typename T>
__global__ void __launch_bounds__(RepairTraits<T>::Patch::THREADS, RepairTraits<T>::RESIDENT_BLOCKS)
    sepconv_repair(const __grid_constant__ Problem<T> p) {
    for_each_marked<RepairTraits<T>::Patch::THREADS>(
        p.grid,
        [&](const BlockCoord &tile) {
            return has_marked_piece(p.output, tile.part * REPAIRED_GROUP, tile, p.sizes);
        },
        [&](const BlockCoord &tile) {
            compute_tile<LONG_CHUNK, REPAIRED_GROUP, /*COMPENSATED=*/false>(p, tile);
        });
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    for (const avk_tensor *tensor : {&op.input, &op.vertical, &op.horizontal, &op.output})
        if (!fits_tiles(*tensor)) return false;
    return call->dtype != AVK_FLOAT64 && op.vertical.shape[1] >= SHORT_CHUNK &&
           Grid(op.output, op.output.shape[1]).blocks <= MAX_GRID_X;
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    const Sizes sizes(op.input, op.vertical, op.horizontal);
    const int taps = sizes.along;
    return with_type_and_group(call, sizes.channels, [&](auto type, auto group) {
        constexpr int GROUP = group();
        const auto in_chunks = [&]<int TAPS, bool COMPENSATED = false>(
                                   Constant<TAPS>, std::bool_constant<COMPENSATED> = {}) {
            const Problem<decltype(type)> p(op, GROUP);
            return launch(
                call, sepconv_tiles<decltype(type), TAPS, GROUP, COMPENSATED>,
                KernelTraits<decltype(type), TAPS, GROUP, COMPENSATED>::launch(p.grid, sizes), p);
        };
        if (op.compensated)
            return taps < MEDIUM_CHUNK ? in_chunks(Constant<SHORT_CHUNK>{}, std::true_type{})
                                       : in_chunks(Constant<MEDIUM_CHUNK>{}, std::true_type{});
        if (taps < MEDIUM_CHUNK) return in_chunks(Constant<SHORT_CHUNK>{});
        if (taps < LONG_CHUNK || avk_round_up(taps, MEDIUM_CHUNK) < avk_round_up(taps, LONG_CHUNK))
            return in_chunks(Constant<MEDIUM_CHUNK>{});
        return in_chunks(Constant<LONG_CHUNK>{});
    });
}

} // namespace tiled::forward

bool tiled::can_repair_output(const avk_call *call) {
    return forward::accepts(call) &&
           desc_of<avk_sepconv_desc>(call).vertical.shape[1] >= LONG_CHUNK;
}

avk_status tiled::repair_output(const avk_call *call) {
    using namespace forward;
    return with_storage_type(call->dtype, [&](auto type) {
        const Problem<decltype(type)> p(desc_of<avk_sepconv_desc>(call), REPAIRED_GROUP);
        using Traits = RepairTraits<decltype(type)>;
        return launch(call, sepconv_repair<decltype(type)>,
                      repair_launch(call, Traits::launch(p.grid, p.sizes), Traits::RESIDENT_BLOCKS),
                      p);
    });
}

const avk_kernel tiled_kernel{
    .name = "tiled",
    .layout = AVK_UNIT_ROWS,
    .accepts = tiled::forward::accepts,
    .run = tiled::forward::run,
};

} // namespace avk::sepconv
