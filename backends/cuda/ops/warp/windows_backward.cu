// The warp's gradients in row-major planes. A tile's corners are listed once by the pixel that they
// land on, and each channel then costs one coalesced atomic a pixel, in place of four.
//
// Block:  a tile of 16 x 32 pixels, and a window of 32 x 64 around where the tile's middle looks.
//         Corners that stray outside the window add themselves to the sums.
// Warp:   two rows of the tile; then patches of 4 x 8 pixels of the window.
// Thread: two pixels, whose corners it links into the lists and whose flow's gradient it sums; then
//         a pixel of each patch, whose list it adds up.
// Shared: the lists' heads [32][64 + 8], their entries [corner][pixel], and 8 channels of grad as
//         float4 [2][pixel].
#include "backends/cuda/ops/warp/problem.cuh"

namespace avk::warp {
namespace windows_backward {

constexpr int THREADS = 256, EACH = 2, PIXELS = EACH * THREADS, TILE_WIDTH = 32;
constexpr int WINDOW_HEIGHT = 32, WINDOW_WIDTH = 64, PITCH = WINDOW_WIDTH + 8;
constexpr int PATCH_HEIGHT = 4, PATCH_WIDTH = 8, PATCHES = WINDOW_HEIGHT * WINDOW_WIDTH / WARP;
constexpr int QUAD = 4, QUADS = 2, CHUNK = QUAD * QUADS, END = -1;

struct alignas(8) Entry {
    int next;
    float share;
};

struct Shared {
    Pack<float, QUAD> grads[QUADS][PIXELS];
    Entry entries[SAMPLE_CORNERS * PIXELS];
    int heads[WINDOW_HEIGHT * PITCH];
    int top, left;
};

template <typename T>
struct Problem {
    PixelTiles tiles;
    Images<const T> grad, input;
    Images<float> sums;
    AnyView<float> flow, grad_flow;
    unsigned channels;
    bool clamps;
};

// One of a thread's two pixels.
struct Source {
    PixelCoord pixel;
    Sample<float> sample;
    unsigned index, strays = 0; // a bit for each corner that is in no list
    float dots[SAMPLE_CORNERS] = {};

    __device__ bool works() const { return pixel.exists && sample.is_visible; }

    // Of two corners at one address, only one has a share.
    __device__ bool adds(int k) const {
        const auto counts = [](const Axis<float> &axis, int which) {
            return axis.at[0] != axis.at[1] || which == (axis.shares[0] == 0);
        };
        return works() && counts(sample.down, k / 2) && counts(sample.across, k % 2);
    }

    __device__ void link(Shared &shared) {
#pragma unroll
        for (int k = 0; k < SAMPLE_CORNERS; k++) {
            const unsigned y = sample.y(k) - shared.top, x = sample.x(k) - shared.left;
            const int entry = k * PIXELS + index;
            if (adds(k) && y < WINDOW_HEIGHT && x < WINDOW_WIDTH)
                shared.entries[entry] = {atomicExch(&shared.heads[y * PITCH + x], entry),
                                         sample.share(k)};
            else
                strays |= adds(k) << k;
        }
    }

    // Stages a quad of grad's channels, and takes their part in the dots and the strays.
    template <typename T>
    __device__ void take(const Problem<T> &p, unsigned first, Pack<float, QUAD> &staged) {
        if (!works()) return;
        const Footprint reads(p.input, sample);
        T grads[QUAD];
        Pack<T, 1> corners[QUAD][SAMPLE_CORNERS] = {};
#pragma unroll
        for (int i = 0; i < QUAD; i++) {
            grads[i] =
                first + i < p.channels ? *p.grad.at(pixel.n, first + i, pixel.y, pixel.x) : T{};
            if (p.grad_flow && first + i < p.channels)
                reads.load(corners[i], p.input.plane(pixel.n, first + i));
        }
        staged = {grads[0], grads[1], grads[2], grads[3]};
#pragma unroll
        for (int i = 0; i < QUAD; i++)
#pragma unroll
            for (int k = 0; k < SAMPLE_CORNERS; k++)
                dots[k] = fmaf(grads[i], corners[i][k].at[0], dots[k]);
#pragma unroll 1
        for (unsigned i = 0; strays && i < QUAD && first + i < p.channels; i++)
#pragma unroll
            for (int k = 0; k < SAMPLE_CORNERS; k++)
                if (strays >> k & 1)
                    atomicAdd(p.sums.at(pixel.n, first + i, sample.y(k), sample.x(k)),
                              staged.at[i] * sample.share(k));
    }
};

template <typename T>
__device__ __forceinline__ void add_lists(const Problem<T> &p, const Shared &shared, unsigned n,
                                          unsigned first) {
    constexpr int DOWN = WINDOW_HEIGHT / PATCH_HEIGHT;
    const int lane = threadIdx.x % WARP;
    // The warps go along diagonals, so that each gets its share of the patches that are in use.
    for (int patch = threadIdx.x / WARP; patch < PATCHES; patch += THREADS / WARP) {
        const int y = (patch + patch / DOWN) % DOWN * PATCH_HEIGHT + lane / PATCH_WIDTH;
        const int x = patch / DOWN * PATCH_WIDTH + lane % PATCH_WIDTH;
        int at = shared.heads[y * PITCH + x];
        if (at == END) continue;
        float sums[CHUNK] = {};
        while (at != END) {
            const Entry entry = shared.entries[at];
#pragma unroll
            for (int q = 0; q < QUADS; q++) {
                const Pack<float, QUAD> grads = shared.grads[q][unsigned(at) % PIXELS];
#pragma unroll
                for (int i = 0; i < QUAD; i++)
                    sums[q * QUAD + i] = fmaf(entry.share, grads.at[i], sums[q * QUAD + i]);
            }
            at = entry.next;
        }
        float *to = p.sums.at(n, first, shared.top + y, shared.left + x);
#pragma unroll
        for (int i = 0; i < CHUNK; i++)
            if (first + i < p.channels) atomicAdd(advance(to, i * p.sums.channel_stride), sums[i]);
    }
}

template <typename T>
__global__ void __launch_bounds__(THREADS, 3)
    warp_backward_windows(const __grid_constant__ Problem<T> p) {
    __shared__ Shared shared;
    for (int i = threadIdx.x; i < WINDOW_HEIGHT * PITCH; i += THREADS) shared.heads[i] = END;
    Source sources[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const unsigned index = i * THREADS + threadIdx.x;
        const PixelCoord pixel = p.tiles.locate(index);
        const int y = min(pixel.y, p.tiles.height - 1), x = min(pixel.x, p.tiles.width - 1);
        sources[i] = {pixel,
                      warped_sample(y, x, p.flow(pixel.n, 0, y, x), p.flow(pixel.n, 1, y, x),
                                    p.tiles.height, p.tiles.width, p.clamps),
                      index};
    }
    if (threadIdx.x == TILE_WIDTH / 2) {
        shared.top = sources[1].sample.y(0) - WINDOW_HEIGHT / 2;
        shared.left = (sources[1].sample.x(0) - (WINDOW_WIDTH - PATCH_WIDTH) / 2) & -PATCH_WIDTH;
    }
    __syncthreads();
#pragma unroll
    for (Source &source : sources) source.link(shared);

    for (unsigned first = 0; first < p.channels; first += CHUNK) {
#pragma unroll
        for (int q = 0; q < QUADS; q++)
#pragma unroll
            for (Source &source : sources)
                source.take(p, first + q * QUAD, shared.grads[q][source.index]);
        __syncthreads();
        add_lists(p, shared, sources[0].pixel.n, first);
        __syncthreads();
    }
#pragma unroll
    for (const Source &source : sources) {
        const auto [n, y, x, exists] = source.pixel;
        const FlowGradient<float> slope(source.sample, source.dots);
        if (exists)
            p.grad_flow.store(slope.right, n, 0, y, x), p.grad_flow.store(slope.down, n, 1, y, x);
    }
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_warp_backward_desc>(call);
    const int64_t *shape = op.input.shape;
    return avk_present(&op.grad_input) && !op.deterministic && !is_channels_last(op.grad_input) &&
           shape[2] > PIXELS / TILE_WIDTH / 2 && shape[3] > TILE_WIDTH / 2 &&
           fits_images({&op.input, &op.grad_output, &op.grad_input}) &&
           PixelTiles(op.input, PIXELS, TILE_WIDTH).fit_grid();
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_warp_backward_desc>(call);
    const Scatter scatter = scatter_of(call);
    AVK_TRY(scatter.clear(call));
    AVK_TRY(with_storage_type(call->dtype, [&](auto type) {
        const Problem<decltype(type)> p{.tiles = {op.input, PIXELS, TILE_WIDTH},
                                        .grad = op.grad_output,
                                        .input = op.input,
                                        .sums = scatter.sums,
                                        .flow = op.flow,
                                        .grad_flow = op.grad_flow,
                                        .channels = unsigned(op.input.shape[1]),
                                        .clamps = op.padding == AVK_PADDING_BORDER};
        return launch(call, warp_backward_windows<decltype(type)>,
                      {.grid = unsigned(p.tiles.count), .block = THREADS}, p);
    }));
    return scatter.finish(call);
}

} // namespace windows_backward

const avk_kernel windows_backward_kernel{
    .name = "windows",
    .layout = AVK_ANY_STRIDES,
    .accepts = windows_backward::accepts,
    .workspace = backward_workspace,
    .run = windows_backward::run,
};

} // namespace avk::warp
