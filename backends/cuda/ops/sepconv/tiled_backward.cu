// grad_vertical[i,y,x] = sum over c, j of (grad[c,y,x] horizontal[j,y,x]) input[c,y+i,x+j], and
// grad_horizontal likewise with the axes exchanged, a launch for each. grad_input has kernels of
// its own in tiled/.
//
// Block:  one chunk of the gradient's taps, on a tile of 32 x 32 pixels (tiled/mainloop.cuh).
// Warp:   4 rows of the tile.
// Thread: a run of 4 pixels along the axis whose gradient is wanted. It holds their sums through
//         all lines and all channels, so nothing is summed across threads.
// Shared: float [line][channel][place along the axis], the input under the chunk and one band of
//         lines.
#include "backends/cuda/ops/sepconv/tiled/repair.cuh"

namespace avk::sepconv {

namespace tiled::backward {

constexpr int RUN = 4, THREADS = TILE * TILE / RUN, RESIDENT_BLOCKS = 2;

const avk_tensor &gradient_of(const avk_sepconv_backward_desc &op, Axis axis) {
    return axis == DOWN ? op.grad_vertical : op.grad_horizontal;
}

template <typename T>
struct Problem {
    StridedPlanes<T> input, other_taps, grad_output, grad_taps;
    bool aligned;
    Sizes sizes;
    Grid grid;

    // A block takes `chunk` of the gradient's taps.
    Problem(const avk_sepconv_backward_desc &op, Axis axis, int chunk)
        : input(op.input), other_taps(axis == DOWN ? op.horizontal : op.vertical),
          grad_output(op.grad_output), grad_taps(gradient_of(op, axis)),
          aligned(grad_taps.column_bytes == sizeof(T) &&
                  avk_rows_aligned(&gradient_of(op, axis), RUN * sizeof(T))),
          sizes(op.input, axis == DOWN ? op.vertical : op.horizontal,
                axis == DOWN ? op.horizontal : op.vertical),
          grid(op.grad_output, avk_ceil_div(sizes.along, chunk)) {}
};

template <Axis AXIS, int TAPS, int GROUP, bool COMPENSATED, typename T>
__device__ __forceinline__ void mainloop(const Problem<T> &problem, const BlockCoord &block) {
    constexpr int AHEAD = COMPENSATED           ? 2
                          : TAPS == SHORT_CHUNK ? 5
                                                : 3; // lines whose taps are on their way
    const Sizes &sizes = problem.sizes;
    const Run<AXIS, RUN> run(block, sizes);
    const Chunk<TAPS> chunk(block.part, sizes.along);
    float sums[TAPS][RUN] = {}, excess[TAPS][RUN] = {};
    static_assert(GROUP <= KAHAN_GROUP);

    for (int first_channel = 0; first_channel < sizes.channels; first_channel += GROUP)
        for (int first_line = 0; first_line < sizes.across; first_line += BAND) {
            const Patch<AXIS, TAPS, RUN, GROUP> patch(first_line, sizes);
            const RunView<T, RUN> held(problem.grad_output, block, 0, run);
            RunView<T, RUN> streamed(problem.other_taps, block, first_line, run);
            T loaded[GROUP][RUN], coming[AHEAD][RUN] = {};
            patch.fill(problem.input, block, sizes, first_channel, chunk.first);
#pragma unroll
            for (int c = 0; c < GROUP; c++)
                held.load(min(first_channel + c, sizes.channels - 1), loaded[c]);
            patch.fetch(streamed, patch.lines, coming);
            float grads[GROUP][RUN];
#pragma unroll
            for (int c = 0; c < GROUP; c++)
#pragma unroll
                for (int p = 0; p < RUN; p++)
                    grads[c][p] = first_channel + c < sizes.channels ? float(loaded[c][p]) : 0.f;

            patch.walk(streamed, coming, run, [&](const auto *values, const float *weights) {
                float (&terms)[TAPS][RUN] = COMPENSATED ? excess : sums;
#pragma unroll
                for (int i = 0; i < TAPS * RUN && COMPENSATED; i++) terms[i / RUN][i % RUN] *= -1;
#pragma unroll
                for (int c = 0; c < GROUP; c++)
#pragma unroll
                    for (int p = 0; p < RUN; p++) {
                        const float factor = grads[c][p] * weights[p];
#pragma unroll
                        for (int k = 0; k < TAPS; k++)
                            terms[k][p] = fmaf(factor, values[c].at[p + k], terms[k][p]);
                    }
#pragma unroll
                for (int i = 0; i < TAPS * RUN && COMPENSATED; i++)
                    add_compensated(sums[i / RUN][i % RUN], excess[i / RUN][i % RUN],
                                    terms[i / RUN][i % RUN]);
            });
        }

    const RunView<T, RUN> result(problem.grad_taps, block, chunk.first, run, problem.aligned);
#pragma unroll
    for (int k = 0; k < TAPS; k++)
        if (k >= chunk.repeated) result.store(k, sums[k]);
}

template <typename T, Axis AXIS, int TAPS, int GROUP, bool COMPENSATED>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sepconv_tap_gradient(const __grid_constant__ Problem<T> p) {
    const BlockCoord block(p.grid);
    await_previous();
    mainloop<AXIS, TAPS, GROUP, COMPENSATED>(p, block);
}

// A block takes all chunks, since the first holds the marks.
constexpr int REPAIRED_GROUP = 4;

template <Axis AXIS, typename T>
__device__ __forceinline__ void repair(const Problem<T> &p) {
    for_each_marked<THREADS>(
        p.grid,
        [&](const BlockCoord &tile) {
            return p.grad_taps && has_marked_piece(p.grad_taps, 0, tile, p.sizes);
        },
        [&](BlockCoord tile) {
#pragma unroll 1
            for (; tile.part * MEDIUM_CHUNK < p.sizes.along; tile.part++)
                mainloop<AXIS, MEDIUM_CHUNK, REPAIRED_GROUP, /*COMPENSATED=*/false>(p, tile);
        });
}

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sepconv_repair_taps(const __grid_constant__ Problem<T> down,
                        const __grid_constant__ Problem<T> right) {
    blockIdx.y == DOWN ? repair<DOWN>(down) : repair<RIGHT>(right);
}

template <Axis AXIS>
avk_status run_tap_gradient(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const avk_tensor &result = gradient_of(op, AXIS);
    if (!avk_present(&result)) return AVK_OK;
    return with_type_and_group(call, int(op.input.shape[1]), [&](auto type, auto group) {
        constexpr int GROUP = group();
        const auto in_chunks = [&](auto chunk, auto compensated) {
            const Problem<decltype(type)> p(op, AXIS, chunk());
            return launch(call,
                          sepconv_tap_gradient<decltype(type), AXIS, chunk(), GROUP, compensated()>,
                          Patch<AXIS, chunk(), RUN, GROUP>::launch(p.grid, p.sizes), p);
        };
        if (op.compensated) return in_chunks(Constant<SHORT_CHUNK>{}, std::true_type{});
        return result.shape[1] < MEDIUM_CHUNK
                   ? in_chunks(Constant<SHORT_CHUNK>{}, std::false_type{})
                   : in_chunks(Constant<MEDIUM_CHUNK>{}, std::false_type{});
    });
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    for (const avk_tensor *tensor : {&op.input, &op.vertical, &op.horizontal, &op.grad_output,
                                     &op.grad_input, &op.grad_vertical, &op.grad_horizontal})
        if (!fits_tiles(*tensor)) return false;
    for (const avk_tensor *taps : {&op.grad_vertical, &op.grad_horizontal})
        if (avk_present(taps) &&
            (taps->shape[1] < SHORT_CHUNK || Grid(*taps, taps->shape[1]).blocks > MAX_GRID_X))
            return false;
    return call->dtype != AVK_FLOAT64 &&
           Grid(op.input, op.input.shape[1], INPUT_ROWS).blocks <= MAX_GRID_X;
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    AVK_TRY(run_tap_gradient<DOWN>(call));
    AVK_TRY(run_tap_gradient<RIGHT>(call));
    if (!avk_present(&op.grad_input)) return AVK_OK;
    const bool small = avk_max(op.vertical.shape[1], op.horizontal.shape[1]) <= MEDIUM_CHUNK;
    return small && !op.compensated ? run_input_strips(call) : run_input_gradient(call);
}

} // namespace tiled::backward

bool tiled::can_repair_tap_gradients(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    for (const avk_tensor *taps : {&op.grad_vertical, &op.grad_horizontal})
        if (avk_present(taps) && taps->shape[1] < MEDIUM_CHUNK) return false;
    return (avk_present(&op.grad_vertical) || avk_present(&op.grad_horizontal)) &&
           backward::accepts(call);
}

avk_status tiled::repair_tap_gradients(const avk_call *call) {
    using namespace backward;
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    return with_storage_type(call->dtype, [&](auto type) {
        const Problem<decltype(type)> down(op, DOWN, int(op.vertical.shape[1])),
            right(op, RIGHT, int(op.horizontal.shape[1]));
        Launch how = repair_launch(
            call, Patch<DOWN, MEDIUM_CHUNK, RUN, REPAIRED_GROUP>::launch(down.grid, down.sizes), 1);
        how.grid.y = 2;
        how.shared_bytes =
            avk_max(how.shared_bytes,
                    Patch<RIGHT, MEDIUM_CHUNK, RUN, REPAIRED_GROUP>::launch(right.grid, right.sizes)
                        .shared_bytes);
        return launch(call, sepconv_repair_taps<decltype(type)>, how, down, right);
    });
}

const avk_kernel tiled_backward_kernel{
    .name = "tiled",
    .layout = AVK_UNIT_ROWS,
    .accepts = tiled::backward::accepts,
    .run = tiled::backward::run,
};

} // namespace avk::sepconv
