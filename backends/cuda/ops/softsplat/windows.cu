// sums[c, t] = sum over sources s of share(s, t) weight(s) input[c, s], for up to 4 planes, the
// weight's included, where an index of the whole image would cost more than the data. The sums are
// the output itself, or float32 planes that a last launch divides and rounds.
//
// Block:  a tile of 16 x 32 sources, and a window of 48 x 64 output pixels around where the tile's
//         middle lands. Corners that stray outside the window add themselves to the sums.
// Warp:   two rows of the tile; then patches of 4 x 8 pixels of the window.
// Thread: two sources, whose corners it links into their pixels' lists; then a pixel of each patch,
//         whose list it adds to the sums with one coalesced atomic a plane.
// Shared: the lists' heads [48][64 + 8], their entries [source][corner], and the values
//         [source][plane].
#include "backends/cuda/device/ptx.cuh"
#include "backends/cuda/ops/softsplat/problem.cuh"

namespace avk::softsplat {
namespace windows {

constexpr int PLANES = 4, WARPS = 8, THREADS = WARPS * WARP;
constexpr int EACH = 2, TILE_W = WARP, TILE_H = EACH * WARPS, SOURCES = TILE_W * TILE_H;
constexpr int WINDOW_W = 64, WINDOW_H = TILE_H + 32;
constexpr int RESIDENT_BLOCKS = ptx::COMPILED_FOR >= ptx::Arch::AMPERE ? 5 : 4;

// A warp walks a patch of pixels whose rows are 32-byte sectors, and skips an empty one.
constexpr int PATCH_W = 8, PATCH_H = WARP / PATCH_W, PATCHES_ACROSS = WINDOW_W / PATCH_W;
constexpr int WINDOW_PITCH = WINDOW_W + PATCH_W; // a patch's rows lie in different banks
constexpr int HEADS = WINDOW_H * WINDOW_PITCH;

// One corner of one source; entry e belongs to source e / CORNERS.
struct alignas(8) Entry {
    float share;
    int next; // an entry, END, or STRAY - (the pixel's place in its plane)
};
constexpr int END = -1, STRAY = -2;

struct Sums {
    float *data; // [N, planes, H, W]
    int planes, channels;
    unsigned plane_bytes;

    __device__ float *at(unsigned n, unsigned pixel) const {
        return advance(advance(data, n * planes, plane_bytes), pixel);
    }
    __device__ void add(unsigned n, unsigned pixel, const Pack<float, PLANES> &values) const {
        float *to = at(n, pixel);
#pragma unroll
        for (int c = 0; c < PLANES; c++)
            if (c < planes) add_atomically(advance(to, c, plane_bytes), values.at[c]);
    }
};

// The flow and the metric have the type F.
template <typename T, typename F>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    add_windows(Motion<float> motion, Image<T> input, Image<F> flow, Image<F> metric, Sums sums) {
    __shared__ __align__(16) int heads[HEADS];
    __shared__ __align__(16) Entry entries[SOURCES * CORNERS];
    __shared__ Pack<float, PLANES> values[SOURCES];
    const unsigned thread = threadIdx.y * WARP + threadIdx.x, n = blockIdx.z;
    const int x = blockIdx.x * TILE_W + threadIdx.x, tile_top = blockIdx.y * TILE_H;
    const auto row = [&](int i) { return tile_top + i * WARPS + int(threadIdx.y); };
#pragma unroll
    for (int at = 0; at < HEADS; at += THREADS * 4)
        if (at + thread * 4 < HEADS)
            reinterpret_cast<int4 *>(heads + at)[thread] = {END, END, END, END};

    const int middle_y = min(tile_top + TILE_H / 2, motion.height - 1);
    const int middle_x = min(blockIdx.x * TILE_W + TILE_W / 2, motion.width - 1);
    const auto middle = flow.pixel(n, 0, middle_y, middle_x);
    const float lands_x = middle_x + middle[0], lands_y = middle_y + middle[1];
    Source<float> sources[EACH];
    Pack<float, PLANES> loaded[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const int y = min(row(i), motion.height - 1), column = min(x, motion.width - 1);
        const auto pixel = input.pixel(n, 0, y, column);
        const auto moves = flow.pixel(n, 0, y, column);
        sources[i] = {moves[0], moves[1], metric ? metric.pixel(n, 0, y, column)[0] : 1};
#pragma unroll
        for (int c = 0; c < PLANES; c++) loaded[i].at[c] = c < sums.channels ? pixel[c] : 1;
    }
    // fminf turns NaN into its bound.
    const int top = int(fmaxf(fminf(lands_y, motion.height), 0)) - WINDOW_H / 2;
    const int left =
        (int(fmaxf(fminf(lands_x, motion.width), 0)) - (WINDOW_W - PATCH_W) / 2) & -PATCH_W;
    __syncthreads();

    // A corner that joins no list exchanges with the padding, which spares a branch.
    const unsigned padding =
        threadIdx.x / PATCH_W * WINDOW_PITCH + WINDOW_W + threadIdx.x % PATCH_W;
    int lowest = END;
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const int source = i * THREADS + thread;
        if (motion.mode == AVK_SPLAT_SOFT) sources[i].weight = exp(sources[i].weight);
        const Place to = motion.place(sources[i], row(i), x);
        const bool lands = to.lands & (row(i) < motion.height) & (x < motion.width);
        const Corners<float> shares = sources[i].weighted_shares();
        Pack<Entry, CORNERS> own;
#pragma unroll
        for (int k = 0; k < CORNERS; k++) {
            const unsigned y = to.y - 1 + k / 2, column = to.x - 1 + k % 2;
            const bool inside = lands & (y < motion.height) & (column < motion.width);
            const bool joins = inside & (y - top < WINDOW_H) & (column - left < WINDOW_W);
            const unsigned head = joins ? (y - top) * WINDOW_PITCH + column - left : padding;
            const int next = atomicExch(&heads[head], source * CORNERS + k);
            const int stray = inside ? STRAY - int(y * motion.width + column) : END;
            own.at[k] = {shares.at[k], joins ? next : stray};
            lowest = min(lowest, own.at[k].next);
        }
        *reinterpret_cast<Pack<Entry, CORNERS> *>(entries + source * CORNERS) = own;
        values[source] = loaded[i];
    }

    await_previous(); // for the sums; their clearing has waited for the operands
    if (__syncthreads_or(lowest <= STRAY)) {
#pragma unroll 1
        for (unsigned at = thread; at < SOURCES * CORNERS; at += THREADS) {
            const Entry entry = entries[at];
            if (entry.next > STRAY) continue;
            Pack<float, PLANES> terms = values[at / CORNERS];
#pragma unroll
            for (float &term : terms.at) term *= entry.share;
            sums.add(n, STRAY - entry.next, terms);
        }
    }

    // Warps take patches along diagonals, so that each has its share of the window's middle.
    static_assert(PATCHES_ACROSS == WARPS);
#pragma unroll
    for (unsigned down = 0; down < WINDOW_H / PATCH_H; down++) {
        const unsigned across = (threadIdx.y + 3 * down) % PATCHES_ACROSS;
        const int y = down * PATCH_H + threadIdx.x / PATCH_W;
        const int column = across * PATCH_W + threadIdx.x % PATCH_W;
        int at = heads[y * WINDOW_PITCH + column];
        if (at == END) continue;
        Pack<float, PLANES> total{};
        do {
            const Entry entry = entries[at];
            const Pack<float, PLANES> value = values[unsigned(at) / CORNERS];
#pragma unroll
            for (int c = 0; c < PLANES; c++)
                total.at[c] = fmaf(entry.share, value.at[c], total.at[c]);
            at = entry.next;
        } while (at != END);
        sums.add(n, (top + y) * motion.width + left + column, total);
    }
}

template <typename T>
__global__ void __launch_bounds__(THREADS)
    divide(Motion<float> motion, Sums sums, Image<T> output) {
    const int x = blockIdx.x * TILE_W + threadIdx.x, n = blockIdx.z;
    const auto row = [](int i) { return int(blockIdx.y * TILE_H + i * WARPS + threadIdx.y); };
    await_previous();
    float values[EACH][PLANES], totals[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const float *from =
            sums.at(n, min(row(i), motion.height - 1) * motion.width + min(x, motion.width - 1));
#pragma unroll
        for (int c = 0; c < PLANES; c++)
            values[i][c] = c < sums.channels ? *advance(from, c, sums.plane_bytes) : 0;
        totals[i] = *advance(from, sums.planes - 1, sums.plane_bytes);
    }
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        if (row(i) >= motion.height || x >= motion.width) return;
        const Divisor<float> divisor(motion, totals[i]);
        const auto pixel = output.pixel(n, 0, row(i), x);
#pragma unroll
        for (int c = 0; c < PLANES; c++)
            if (c < sums.channels) pixel.store(c, divisor.divide(values[i][c]));
    }
}

int64_t plane_count(const avk_softsplat_desc &op) {
    return op.input.shape[1] + (op.mode != AVK_SPLAT_SUM);
}

size_t sums_bytes(const avk_softsplat_desc &op) {
    return avk_element_count(&op.input) / op.input.shape[1] * plane_count(op) * sizeof(float);
}

bool adds_in_place(const avk_softsplat_desc &op) {
    return op.mode == AVK_SPLAT_SUM && op.output.dtype == AVK_FLOAT32 && avk_is_dense(&op.output) &&
           (uintptr_t(op.output.data) | sums_bytes(op)) % 16 == 0;
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_desc>(call);
    const int64_t *shape = op.input.shape;
    return !op.deterministic && plane_count(op) <= PLANES &&
           (!avk_present(&op.metric) || op.metric.dtype == op.flow.dtype) &&
           fits_words(call, {&op.input, &op.flow, &op.metric, &op.output}) &&
           shape[0] <= MAX_GRID_YZ && shape[2] <= MAX_GRID_YZ * TILE_H &&
           shape[2] * shape[3] <= UINT32_MAX / sizeof(float);
}

size_t workspace(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_desc>(call);
    return adds_in_place(op) ? 0 : avk_round_up(sums_bytes(op), 16);
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_desc>(call);
    const Motion<float> motion(op);
    const Sums sums{.data =
                        static_cast<float *>(adds_in_place(op) ? op.output.data : call->workspace),
                    .planes = int(plane_count(op)),
                    .channels = int(op.input.shape[1]),
                    .plane_bytes = unsigned(motion.pixels() * sizeof(float))};
    const dim3 grid{unsigned(avk_ceil_div(motion.width, TILE_W)),
                    unsigned(avk_ceil_div(motion.height, TILE_H)), motion.batch};
    const Launch how{.grid = grid, .block = {WARP, WARPS}, .awaits_previous = true};
    AVK_TRY(clear(call, sums.data, avk_round_up(sums_bytes(op), 16)));
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const auto add = [&](auto flow_type) {
            using F = decltype(flow_type);
            return launch(call, add_windows<T, F>, how, motion, Image<T>(op.input),
                          Image<F>(op.flow), Image<F>(op.metric), sums);
        };
        AVK_TRY(op.flow.dtype == AVK_FLOAT32 ? add(0.f) : add(type));
        if (adds_in_place(op)) return AVK_OK;
        return launch(call, divide<T>, how, motion, sums, Image<T>(op.output));
    });
}

} // namespace windows

const avk_kernel windows_kernel{
    .name = "windows",
    .layout = AVK_ANY_STRIDES,
    .accepts = windows::accepts,
    .workspace = windows::workspace,
    .run = windows::run,
};

} // namespace avk::softsplat
