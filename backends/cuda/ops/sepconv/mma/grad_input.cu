// The gradient of sepconv's input on tensor cores (mma/scatter.cuh):
//
//     grad_input[c,y+i,x+j] += grad_output[c,y,x] vertical[i,y,x] horizontal[j,y,x]
//
// Block:  a segment of a strip 32 pixels wide, in 4 channels; 2 or 4 rows of pixels in each
//         iteration.
// Warp:   8 rows of the strip's sums, in 4 channels or with wgmma in 2. Once the block has passed
//         them it writes them to the workspace, and takes the next 8 that have no warp.
// Thread: its accumulator fragments: two of every 8 columns in one of those rows.
// Shared: two stages of Buffer (both axes' taps and grad_output); with wgmma, then the right
//         operands.
//
// A second launch adds the strips' overlapping sums in a fixed order, so nothing needs an atomic.
#include "backends/cuda/ops/sepconv/mma/scatter.cuh"

namespace avk::sepconv::mma {
namespace input_gradient {

// The sums of each block: [n][c][segment][strip][rows][columns].
struct Partials {
    float *data;
    int rows, columns;

    Partials(void *workspace, const Sizes &s, const Grid &grid)
        : data(static_cast<float *>(workspace)), rows(grid.segment_height + s.window() - PATCH),
          columns(STRIP_WIDTH + s.window() - PATCH) {}

    __host__ __device__ int64_t offset(const Grid &grid, int64_t plane, int segment,
                                       int strip) const {
        return ((plane * grid.segments + segment) * grid.strips + strip) * rows * columns;
    }
};

template <typename T>
struct Problem {
    Taps<T> vertical, horizontal;
    View<T> grad_output, grad_input;
    Sizes sizes;
    Grid grid;
    Partials partials;
};

template <typename Traits>
__device__ __forceinline__ void mainloop(const Problem<typename Traits::T> &p, char *shared) {
    using T = Traits::T;
    using Staged = Traits::Staged;
    constexpr int ROWS = Traits::ROWS;
    ThreadCoord coord;
    const Strip strip = p.grid.strip(p.sizes, Traits::WIDTH);
    __shared__ uint64_t arrivals[2][2];
    const auto stage = [](int y) { return unsigned(y) / ROWS % 2; };
    const auto buffer = [&](int y) -> auto & {
        return reinterpret_cast<Traits::Buffer *>(shared)[stage(y)];
    };
    const auto vertical = [&](int y) {
        return Staged{p.vertical, strip, buffer(y).vertical, &arrivals[stage(y)][0]};
    };
    const auto horizontal = [&](int y) {
        return Staged{p.horizontal, strip, buffer(y).horizontal, &arrivals[stage(y)][1]};
    };
    // The next rows' grad_output: a warp has one channel of a row, or two. It is zero outside the
    // image.
    constexpr int GRAD_RUNS = ROWS * GROUP, EACH = (GRAD_RUNS + Traits::WARPS - 1) / Traits::WARPS;
    T grad[EACH];
    const auto request_grad = [&](int y) {
#pragma unroll
        for (int i = 0, run = coord.warp; i < EACH; i++, run += Traits::WARPS) {
            const int row = y + run / GROUP, c = run % GROUP;
            grad[i] =
                row < min(y + ROWS, strip.bottom) && c < strip.channels && coord.lane < strip.width
                    ? *p.grad_output.at(strip.n, strip.first_channel + c, row, strip.x + coord.lane)
                    : T{};
        }
    };
    const auto request_taps = [&](int y) { vertical(y).request(y), horizontal(y).request(y); };

    for (int y = 0; y < 2 * ROWS; y += ROWS)
        vertical(y).prepare_to_read(), horizontal(y).prepare_to_read();
    __syncthreads();
    await_previous();
    request_taps(strip.top);
    request_grad(strip.top);

    typename Traits::Sums sums = {};
    int top = strip.top + coord.warp / Traits::SHARING * PATCH;
    for (int y = strip.top; y < strip.bottom; y += ROWS) {
        coord.refresh();
#pragma unroll
        for (int i = 0, run = coord.warp; i < EACH; i++, run += Traits::WARPS)
            if (run < GRAD_RUNS) buffer(y).grads[run / GROUP][coord.lane].at[run % GROUP] = grad[i];
        __syncthreads();
        request_taps(y + ROWS);
        vertical(y).await((y - strip.top) / (2 * ROWS));
        horizontal(y).await((y - strip.top) / (2 * ROWS));
        const Pixels<Traits> pixels{vertical(y), horizontal(y), buffer(y), coord, y, top};
        if constexpr (Traits::WGMMA) {
            auto &rights =
                *reinterpret_cast<Traits::Rights *>(shared + 2 * sizeof(typename Traits::Buffer));
            pixels.lay_out(rights);
            request_grad(y + ROWS); // not earlier: the fence in lay_out would wait for it
            pixels.add_rows(sums, rights);
        } else {
            request_grad(y + ROWS);
#pragma unroll 1
            for (int row = 0; row < min(ROWS, strip.bottom - y); row++)
                if (top - (y + row) < p.sizes.tall) pixels.add_row(sums, row);
        }

        if (y + ROWS < min(top + PATCH, strip.bottom)) continue;
#pragma unroll
        for (int i = 0; i < 2 * Traits::PAIRS; i++) {
            const int c = coord.warp % Traits::SHARING * 2 * Traits::PAIRS + i;
            const int64_t plane = strip.n * p.sizes.channels + strip.first_channel + c;
            float *to = p.partials.data +
                        p.partials.offset(p.grid, plane, strip.top / p.grid.segment_height,
                                          strip.x / Traits::WIDTH) +
                        (int64_t(top - strip.top) + coord.column) * p.partials.columns +
                        2 * coord.quad;
#pragma unroll
            for (int b = 0; b < Traits::COLUMN_BLOCKS; b++) {
                float *pair = &sums[b][i / 2][i % 2 * 2];
                if (c < strip.channels) store_pack<2>(to + b * PATCH, pair);
                pair[0] = pair[1] = 0;
            }
        }
        top += Traits::WINDOW;
    }
}

template <typename Traits>
__global__ void __launch_bounds__(Traits::THREADS, Traits::RESIDENT)
    sepconv_banded_scatter(const __grid_constant__ Problem<typename Traits::T> p) {
    extern __shared__ __align__(128) char shared[];
    if constexpr (Traits::COMPILED) mainloop<Traits>(p, shared);
}

// A block takes GATHER_ROWS x STRIP_WIDTH elements of grad_input, a warp every GATHER_WARPS-th row.
constexpr int GATHER_WARPS = 2, GATHER_ROWS = MARKED_INPUT_ROWS;
static_assert(STRIP_WIDTH == MARKED_INPUT_COLUMNS);

template <typename T>
__global__ void __launch_bounds__(GATHER_WARPS *WARP)
    sepconv_banded_gather(const __grid_constant__ Problem<T> p, int rows, int columns) {
    unsigned rest = blockIdx.x;
    const int last_strip = divmod(rest, unsigned(columns + STRIP_WIDTH - 1) / STRIP_WIDTH);
    const int top = divmod(rest, unsigned(rows + GATHER_ROWS - 1) / GATHER_ROWS) * GATHER_ROWS;
    const unsigned plane = rest, c = divmod(rest, unsigned(p.sizes.channels)), n = rest;
    const int column = last_strip * STRIP_WIDTH + threadIdx.x % WARP;
    const int first_row = top + threadIdx.x / WARP, height = p.grid.segment_height;
    constexpr int EACH = GATHER_ROWS / GATHER_WARPS;
    constexpr int OVERLAP = (MAX_WINDOW - PATCH + STRIP_WIDTH - 1) / STRIP_WIDTH + 1;

    await_previous();
    float sums[EACH] = {};
    for (int segment = min(top / height, int(p.grid.segments) - 1);
         segment >= 0 && top - segment * height < p.partials.rows; segment--) {
        const int end = min(p.sizes.height, (segment + 1) * height) + p.sizes.tall - 1;
#pragma unroll
        for (int back = 0; back < OVERLAP; back++) {
            const int strip = last_strip - back, x = column - strip * STRIP_WIDTH;
            const bool reaches =
                unsigned(strip) < p.grid.strips && x < STRIP_WIDTH + p.sizes.wide - 1;
            const float *from = p.partials.data + p.partials.offset(p.grid, plane, segment, strip) +
                                int64_t(first_row - segment * height) * p.partials.columns + x;
#pragma unroll
            for (int i = 0; i < EACH; i++)
                sums[i] += reaches && first_row + i * GATHER_WARPS < end
                               ? from[i * GATHER_WARPS * p.partials.columns]
                               : 0;
        }
    }
    // The zeros around a band carry a NaN to elements that do not depend on it, so a tile that has
    // one is marked for tiled/repair.cuh.
    bool is_doubtful = false;
#pragma unroll
    for (const float sum : sums) is_doubtful |= !isfinite(sum);
    if (__syncthreads_or(is_doubtful) && threadIdx.x == 0) sums[0] = NAN;
#pragma unroll
    for (int i = 0, row = first_row; i < EACH; i++, row += GATHER_WARPS)
        if (row < rows && column < columns) *p.grad_input.at(n, c, row, column) = T(sums[i]);
}

// Calls `body` with the ScatterTraits for a problem, its sizes and its grid.
template <typename Body>
auto with_scatter_traits(const avk_call *call, Arch arch, const Body &body) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    const auto with_grid = [&](auto traits) {
        using Traits = decltype(traits);
        const int places = places_for<Traits>(call, Traits::SHARED_BYTES);
        return body(traits, s, Grid(s, STRIP_WIDTH, places));
    };
    const auto with_window = [&](auto type, auto window) {
        using T = decltype(type);
        if (arch == Arch::HOPPER)
            return with_grid(ScatterTraits<T, decltype(window)::value, Arch::HOPPER>{});
        return with_grid(ScatterTraits<T, decltype(window)::value, Arch::AMPERE>{});
    };
    return with_storage_type(call->dtype, [&](auto type) {
        if (s.window() == 32) return with_window(type, std::integral_constant<int, 32>{});
        if (s.window() == 48) return with_window(type, std::integral_constant<int, 48>{});
        return with_window(type, std::integral_constant<int, MAX_WINDOW>{});
    });
}

int64_t gather_blocks(const avk_tensor &gradient) {
    return gradient.shape[0] * gradient.shape[1] * avk_ceil_div(gradient.shape[2], GATHER_ROWS) *
           avk_ceil_div(gradient.shape[3], STRIP_WIDTH);
}

const avk_tensor &gradient_of(const avk_call *call) {
    return desc_of<avk_sepconv_backward_desc>(call).grad_input;
}

} // namespace input_gradient

bool input_gradient_accepts(const avk_call *call) {
    using namespace input_gradient;
    return !avk_present(&gradient_of(call)) || (gather_blocks(gradient_of(call)) <= MAX_GRID_X &&
                                                tiled::can_repair_input_gradient(call));
}

size_t input_gradient_workspace(const avk_call *call, Arch arch) {
    using namespace input_gradient;
    if (!avk_present(&gradient_of(call))) return 0;
    return with_scatter_traits(call, arch, [](auto, const Sizes &s, const Grid &grid) {
        return Partials(nullptr, s, grid).offset(grid, s.batch * s.channels, 0, 0) * sizeof(float);
    });
}

avk_status run_input_gradient(const avk_call *call, Arch arch) {
    using namespace input_gradient;
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    if (!avk_present(&op.grad_input)) return AVK_OK;
    return with_scatter_traits(call, arch, [&](auto traits, const Sizes &s, const Grid &grid) {
        using Traits = decltype(traits);
        using T = Traits::T;
        const auto describe = [&](const avk_tensor &taps) {
            return Traits::Staged::describe(taps, Traits::WINDOW, Traits::MAY_BE_BULK);
        };
        const Problem<T> p{.vertical = describe(op.vertical),
                           .horizontal = describe(op.horizontal),
                           .grad_output = op.grad_output,
                           .grad_input = op.grad_input,
                           .sizes = s,
                           .grid = grid,
                           .partials = {call->workspace, s, grid}};
        AVK_TRY(launch(call, sepconv_banded_scatter<Traits>,
                       {.grid = grid.blocks(s),
                        .block = Traits::THREADS,
                        .shared_bytes = Traits::SHARED_BYTES,
                        .awaits_previous = true},
                       p));
        AVK_TRY(launch(call, sepconv_banded_gather<T>,
                       {.grid = unsigned(gather_blocks(op.grad_input)),
                        .block = GATHER_WARPS * WARP,
                        .awaits_previous = true},
                       p, int(op.grad_input.shape[2]), int(op.grad_input.shape[3])));
        return tiled::repair_input_gradient(call);
    });
}

} // namespace avk::sepconv::mma
