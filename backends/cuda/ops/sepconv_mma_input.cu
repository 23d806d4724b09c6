// The gradient of sepconv's input on tensor cores. Each row y of pixels adds a matrix product,
//     grad_input[(c, Y), X] += sum over x of (grad_output[c, x] vertical[Y - y, x]) horizontal[X -
//     x, x]
// whose right side is banded: 8 pixels reach WINDOW columns.
//
// A block walks down a strip 32 pixels wide. Each warp keeps 8 rows of the strip's sums in
// registers, for four channels; once the walk has passed them it writes them to the workspace and
// takes the next 8 that have no warp. A second kernel adds the strips' overlapping sums in a fixed
// order, so nothing needs an atomic.
//
// These sums run across pixels, whose scales are unrelated, so they use TF32, which has float32's
// range: each factor is high + low, and three products give 21 bits. Tensor cores truncate as they
// add, so each row's product starts from zero and joins the running sums by a rounded addition.
#include "backends/cuda/ops/sepconv_mma_band.cuh"

namespace avk::banded::scatter {

constexpr int ROWS = 2; // of pixels, between two barriers
constexpr int RUNS = 4, STRIP_WIDTH = RUNS * PATCH;

template <typename Storage, int WINDOW_>
struct Scatter {
    using T = Storage;
    static constexpr int WINDOW = WINDOW_, BLOCKS = WINDOW / PATCH, WIDTH = STRIP_WIDTH;
    static constexpr int COLUMN_BLOCKS = RUNS + BLOCKS - 1;
    static constexpr int THREADS = BLOCKS * WARP, RESIDENT = 384 / THREADS;

    // Horizontal taps lie between zeros, so the band is read with no tests.
    using Staged = StagedTaps<Scatter, ROWS>;
    struct Stage {
        Pack<float, GROUP> grads[ROWS][WIDTH];
        char vertical[Staged::bytes(WINDOW)];
        char zeros[PATCH * Staged::PITCH], horizontal[Staged::bytes(WINDOW)];
    };
};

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
    View<T> vertical, horizontal, grad_output, grad_input;
    Sizes sizes;
    Grid grid;
    Partials partials;
};

[[maybe_unused]] constexpr unsigned TF32_MASK = 0xffffe000, TF32_HALF_STEP = 0x1000;

__device__ __forceinline__ unsigned rest_of(float value, unsigned high) {
    return __float_as_uint(value - __uint_as_float(high));
}

// Adds row y + row of the pixels to the warp's sums, whose top row takes vertical tap `first_tap`.
template <typename Tile>
__device__ __forceinline__ void
add_row(float (&sums)[Tile::COLUMN_BLOCKS][2][4], const typename Tile::Staged &vertical,
        const typename Tile::Staged &horizontal, const Pack<float, GROUP> *grads, int y, int row,
        int first_tap) {
    using T = typename Tile::T;
    constexpr bool SPLIT_RIGHT = std::is_same_v<T, float>; // TF32 holds either half type exactly
    const int line = threadIdx.x % WARP / 4, quad = threadIdx.x % 4;

    // A left operand is 8 rows of two channels, by a run of 8 pixels.
    unsigned high[RUNS][2][4], low[RUNS][2][4];
    const T *down = vertical.run(y, row, first_tap + line);
    const bool reached = unsigned(first_tap + line) < unsigned(vertical.count);
#pragma unroll
    for (int i = 0; i < 2 * RUNS; i++) {
        const float tap = reached ? float(down[4 * i + quad]) : 0;
        const Pack<float, GROUP> grad = grads[4 * i + quad];
#pragma unroll
        for (int c = 0; c < GROUP; c++) {
            const float value = tap * grad.at[c];
            const unsigned rounded = (__float_as_uint(value) + TF32_HALF_STEP) & TF32_MASK;
            high[i / 2][c / 2][i % 2 * 2 + c % 2] = rounded;
            low[i / 2][c / 2][i % 2 * 2 + c % 2] = rest_of(value, rounded);
        }
    }

    const T *across[] = {horizontal.run(y, row, line - quad) + quad,
                         horizontal.run(y, row, line - quad - 4) + quad + 4};
#pragma unroll
    for (int b = 0; b < Tile::COLUMN_BLOCKS; b++) {
        float major[2][4] = {}, minor[2][4] = {};
#pragma unroll
        for (int r = max(b - Tile::BLOCKS + 1, 0); r <= min(b, RUNS - 1); r++) {
            unsigned taps[2], rests[2]; // the tensor cores ignore a tap's low bits
#pragma unroll
            for (int i = 0; i < 2; i++) {
                const float tap = across[i][((b - r) * Tile::Staged::STRIDE + r) * PATCH];
                taps[i] = __float_as_uint(tap);
                rests[i] = rest_of(tap, taps[i] & TF32_MASK);
            }
#pragma unroll
            for (int pair = 0; pair < 2; pair++) {
                ptx::mma<float>(minor[pair], low[r][pair], taps);
                ptx::mma<float>(major[pair], high[r][pair], taps);
                if (SPLIT_RIGHT) ptx::mma<float>(minor[pair], high[r][pair], rests);
            }
        }
#pragma unroll
        for (int i = 0; i < 8; i++)
            sums[b][i / 4][i % 4] += major[i / 4][i % 4] + minor[i / 4][i % 4];
    }
}

template <typename Tile>
__device__ __forceinline__ void walk_strip(const Problem<typename Tile::T> &p, char *shared) {
    using T = typename Tile::T;
    using Staged = typename Tile::Staged;
    const Seat seat;
    const Strip strip = p.grid.strip(p.sizes, Tile::WIDTH);
    auto *stages = reinterpret_cast<typename Tile::Stage *>(shared);
    const auto stage = [&](int y) -> auto & { return stages[y / ROWS % 2]; };
    const auto vertical = [&](int y) {
        return Staged{p.vertical, strip, stage(y).vertical, p.sizes.tall, Tile::WINDOW};
    };
    const auto horizontal = [&](int y) {
        return Staged{p.horizontal, strip, stage(y).horizontal, p.sizes.wide, Tile::WINDOW};
    };
    T grad[GROUP]; // of pixel (seat.warp, seat.lane) in the next stage; zero outside the image
    const auto request = [&](int y) {
        const bool inside =
            seat.warp < ROWS && y + seat.warp < strip.bottom && seat.lane < strip.width;
        const T *from = p.grad_output.at(strip.n, strip.first_channel, y + seat.warp) + strip.x;
#pragma unroll
        for (int c = 0; c < GROUP; c++)
            grad[c] =
                inside && c < strip.channels ? from[c * p.grad_output.stride[1] + seat.lane] : T{};
        vertical(y).request(y);
        horizontal(y).request(y);
    };

    for (int i = threadIdx.x; i < 2 * sizeof *stages / sizeof(uint4); i += Tile::THREADS)
        reinterpret_cast<uint4 *>(shared)[i] = {};
    __syncthreads();
    await_previous();
    request(strip.top);

    float sums[Tile::COLUMN_BLOCKS][2][4] = {};
    int top = strip.top + seat.warp * PATCH;
    for (int y = strip.top; y < strip.bottom; y += ROWS) {
        if (seat.warp < ROWS)
            stage(y).grads[seat.warp][seat.lane] = {grad[0], grad[1], grad[2], grad[3]};
        ptx::await_copies();
        __syncthreads();
        request(y + ROWS);
#pragma unroll 1
        for (int row = 0; row < min(ROWS, strip.bottom - y); row++)
            if (top - (y + row) < p.sizes.tall)
                add_row<Tile>(sums, vertical(y), horizontal(y), stage(y).grads[row], y, row,
                              top - (y + row));

        if (y + ROWS < min(top + PATCH, strip.bottom)) continue;
#pragma unroll
        for (int c = 0; c < GROUP; c++) {
            const int64_t plane = strip.n * p.sizes.channels + strip.first_channel + c;
            float *to = p.partials.data +
                        p.partials.offset(p.grid, plane, strip.top / p.grid.segment_height,
                                          strip.x / Tile::WIDTH) +
                        int64_t(top - strip.top + seat.column) * p.partials.columns + 2 * seat.quad;
#pragma unroll
            for (int b = 0; b < Tile::COLUMN_BLOCKS; b++) {
                float *pair = &sums[b][c / 2][c % 2 * 2];
                if (c < strip.channels) store_pack<2>(to + b * PATCH, pair);
                pair[0] = pair[1] = 0;
            }
        }
        top += Tile::WINDOW;
    }
}

template <typename Tile>
__global__ void __launch_bounds__(Tile::THREADS, Tile::RESIDENT)
    sepconv_banded_scatter(const __grid_constant__ Problem<typename Tile::T> p) {
    extern __shared__ __align__(128) char shared[];
    if constexpr (ptx::COMPILED_FOR >= Level::AMPERE) walk_strip<Tile>(p, shared);
}

// One element by plain FMA.
template <typename T>
__device__ float recompute(const Problem<T> &p, int64_t n, int64_t c, int row, int column) {
    float sum = 0;
    for (int y = max(row - p.sizes.tall + 1, 0); y <= min(row, p.sizes.height - 1); y++) {
        float line = 0;
        for (int x = max(column - p.sizes.wide + 1, 0); x <= min(column, p.sizes.width - 1); x++)
            line =
                fmaf(float(p.grad_output.at(n, c, y)[x]) * float(p.vertical.at(n, row - y, y)[x]),
                     float(p.horizontal.at(n, column - x, y)[x]), line);
        sum += line;
    }
    return sum;
}

// A block takes GATHER_ROWS x STRIP_WIDTH elements of grad_input, a warp every GATHER_WARPS-th row.
constexpr int GATHER_WARPS = 4, GATHER_ROWS = 8;

template <typename T>
__global__ void __launch_bounds__(GATHER_WARPS *WARP)
    sepconv_banded_gather(const __grid_constant__ Problem<T> p, int rows, int columns) {
    unsigned rest = blockIdx.x;
    const int last_strip = peel(rest, unsigned(columns + STRIP_WIDTH - 1) / STRIP_WIDTH);
    const int top = peel(rest, unsigned(rows + GATHER_ROWS - 1) / GATHER_ROWS) * GATHER_ROWS;
    const unsigned plane = rest, c = peel(rest, unsigned(p.sizes.channels)), n = rest;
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
    // The zeros around a band carry a NaN to elements that do not depend on it.
#pragma unroll
    for (int i = 0, row = first_row; i < EACH; i++, row += GATHER_WARPS)
        if (row < rows && column < columns)
            p.grad_input.at(n, c, row)[column] =
                T(isfinite(sums[i]) ? sums[i] : recompute(p, n, c, row, column));
}

// Calls `body` with the Scatter for a problem, its sizes and its grid.
template <typename Body>
auto with_scatter(const avk_call *call, const Body &body) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes s(op.input, op.vertical, op.horizontal);
    return with_tiling<Level::AMPERE>(call, s, [&](auto tiling) {
        using Tile = Scatter<typename decltype(tiling)::T, tiling.WINDOW>;
        const int places = places_for<Tile>(call, 2 * sizeof(typename Tile::Stage));
        return body(Tile{}, s, Grid(s, STRIP_WIDTH, places));
    });
}

int64_t gather_blocks(const avk_tensor &gradient) {
    return gradient.shape[0] * gradient.shape[1] * avk_ceil_div(gradient.shape[2], GATHER_ROWS) *
           avk_ceil_div(gradient.shape[3], STRIP_WIDTH);
}

const avk_tensor &gradient_of(const avk_call *call) {
    return desc_of<avk_sepconv_backward_desc>(call).grad_input;
}

} // namespace avk::banded::scatter

namespace avk::banded {

using namespace scatter;

bool input_gradient_accepts(const avk_call *call) {
    return !avk_present(&gradient_of(call)) || gather_blocks(gradient_of(call)) <= MAX_GRID_X;
}

size_t input_gradient_workspace(const avk_call *call) {
    if (!avk_present(&gradient_of(call))) return 0;
    return with_scatter(call, [](auto, const Sizes &s, const Grid &grid) {
        return Partials(nullptr, s, grid).offset(grid, s.batch * s.channels, 0, 0) * sizeof(float);
    });
}

avk_status run_input_gradient(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    if (!avk_present(&op.grad_input)) return AVK_OK;
    return with_scatter(call, [&](auto tile, const Sizes &s, const Grid &grid) {
        using Tile = decltype(tile);
        using T = typename Tile::T;
        const Problem<T> p{op.vertical,
                           op.horizontal,
                           op.grad_output,
                           op.grad_input,
                           s,
                           grid,
                           {call->workspace, s, grid}};
        AVK_TRY(launch(call, sepconv_banded_scatter<Tile>,
                       {grid.blocks(s), Tile::THREADS, 2 * sizeof(typename Tile::Stage), true}, p));
        return launch(call, sepconv_banded_gather<T>,
                      {unsigned(gather_blocks(op.grad_input)), GATHER_WARPS * WARP, 0, true}, p,
                      int(op.grad_input.shape[2]), int(op.grad_input.shape[3]));
    });
}

} // namespace avk::banded
