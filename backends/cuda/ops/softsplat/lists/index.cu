// Files each source pixel under the cell that it lands in (lists/index.cuh).
//
// Block:  512 consecutive sources.
// Warp:   lanes that land in one cell chain themselves, and share their atomics.
// Thread: two sources. Each counts itself and pushes itself onto its cell's list, with one integer
//         atomic for each.
// Shared: none.
//
// A list's order is then that of arrival. For repeatable bits a further launch sorts it, with a
// thread for each cell.
#include "backends/cuda/ops/softsplat/lists/index.cuh"

namespace avk::softsplat::lists {
namespace linking {

constexpr int THREADS = 256, EACH = 2;

// The lanes with which this one shares its atomics. Matching is slow where most cells differ, and
// gains little there, so it waits for several lanes to repeat a neighbour's cell.
template <typename Key>
__device__ unsigned peers(Key cell, bool lands) {
    constexpr int ENOUGH_REPEATS = 8;
    const bool repeats = __shfl_xor_sync(ALL_LANES, cell, 1) == cell && lands;
    if (__popc(__ballot_sync(ALL_LANES, repeats)) < ENOUGH_REPEATS) return 1u << threadIdx.x % WARP;
    return __match_any_sync(ALL_LANES, cell);
}

template <typename Real>
__device__ void open_record(const Index<Real> &index, int64_t cell) {
    const Word<Real> slot = index.record_of[cell] = atomicAdd(index.record_count, 1);
    for (int64_t c = 0; c <= index.channels; c++) index.sums[index.record(slot) + c] = {};
}

template <typename Real>
__global__ void __launch_bounds__(THREADS) link(Index<Real> index, typename Index<Real>::Id count) {
    using Id = Word<Real>;
    constexpr Id NOWHERE = ~Id(0);
    const auto item = [](int i) { return (Id(blockIdx.x) * EACH + i) * THREADS + threadIdx.x; };
    const unsigned lower_lanes = (1u << threadIdx.x % WARP) - 1;
    Node<Real> nodes[EACH];
    Id names[EACH], cells[EACH], before[EACH];
    int added[EACH];

    await_previous();
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        Id n = min(item(i), count - 1);
        const int x = divmod<Id>(n, index.width), y = divmod<Id>(n, index.height);
        nodes[i].source = index.source(n, y, x);
        const Place to = index.place(nodes[i].source, y, x);
        names[i] = index.name(y, x);
        cells[i] = to.lands && item(i) < count ? index.cell_at(n, to.y, to.x) : NOWHERE;
    }
    // Peers chain themselves, and the lowest lane puts the chain in front of the list.
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const unsigned lanes = peers(cells[i], cells[i] != NOWHERE);
        const Id front = __shfl_sync(ALL_LANES, names[i], WARP - 1 - __clz(lanes));
        nodes[i].next = __shfl_sync(ALL_LANES, names[i], WARP - 1 - __clz(lanes & lower_lanes));
        added[i] = cells[i] == NOWHERE || lanes & lower_lanes ? 0 : __popc(lanes);
        before[i] = 0;
        if (added[i]) {
            before[i] = atomicAdd(&index.cells[cells[i]].count, added[i]);
            nodes[i].next = atomicExch(&index.cells[cells[i]].first, front);
        }
    }
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        if (item(i) < count) index.nodes[item(i)] = nodes[i];
        if (before[i] <= LONGEST_LIST && before[i] + added[i] > LONGEST_LIST)
            open_record(index, cells[i]);
    }
}

// Sorts each list, and clears what the overflow records' exact sums need.
template <typename Real>
__global__ void __launch_bounds__(THREADS) order(Index<Real> index) {
    using Id = Word<Real>;
    await_previous();
    AVK_FOR_EACH_ITEM(at, index.cell_count()) {
        const Cell<Real> cell = index.cells[at];
        if (cell.count < 2 || cell.count > LONGEST_LIST) continue;
        const int64_t n = Id(at) / Id(index.cell_at(1, 0, 0));
        const int count = int(cell.count);
        Id sorted[LONGEST_LIST], name = cell.first;
        sorted[0] = name;
        for (int i = 1; i < count; i++) {
            name = index.node(n, name).next;
            int to = i;
            for (; to > 0 && sorted[to - 1] < name; to--) sorted[to] = sorted[to - 1];
            sorted[to] = name;
        }
        index.cells[at].first = sorted[0];
        for (int i = 1; i < count; i++) index.node(n, sorted[i - 1]).next = sorted[i];
    }
    const int64_t sums = index.sum_count();
    AVK_FOR_EACH_ITEM(at, sums) index.largest[at] = 0;
    AVK_FOR_EACH_ITEM(at, sums * index.FIXED_WORDS) index.fixed[at] = 0;
}

} // namespace linking

template <typename Real>
avk_status build_lists(const avk_call *call, const Index<Real> &index) {
    using namespace linking;
    AVK_TRY(clear(call, index.record_count,
                  (index.record_of - index.record_count) * sizeof(Word<Real>)));
    const int64_t sources = index.batch * index.pixels();
    AVK_TRY(launch(call, link<Real>,
                   {.grid = unsigned(avk_ceil_div(sources, THREADS * EACH)),
                    .block = THREADS,
                    .awaits_previous = true},
                   index, Word<Real>(sources)));
    if (!index.ordered) return AVK_OK;
    Launch each_cell = for_items(index.cell_count(), THREADS);
    each_cell.awaits_previous = true;
    return launch(call, order<Real>, each_cell, index);
}

template avk_status build_lists(const avk_call *, const Index<float> &);
template avk_status build_lists(const avk_call *, const Index<double> &);

} // namespace avk::softsplat::lists
