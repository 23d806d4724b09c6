// output[(dy, dx), y, x] = mean over c of compare(one[c, y, x], two[c, y+dy, x+dx]), for radius 3
// and 4 in float32 on Hopper.
//
// The arithmetic is that of tiles.cu, but bulk copies (TMA) bring the tiles, zeros included, so the
// warps do little else.
//
// Block:  persistent, one on each multiprocessor: three consumer groups of nine warps, each with
//         its own list of tiles, and a producer warp with a lane for each group.
// Warp:   a consumer has its group's whole tile, for one row of offsets.
// Thread: a run of 4 pixels, with 36 sums.
// Shared: a Ring for each group: [stage][8 channels][centre], the same of the halo, and a full and
//         an empty barrier for each stage.
//
// A ring runs on from one tile into the next, and no consumer waits for another.
#include "backends/cuda/device/async_copy.cuh"
#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/ops/volume/tiles/sums.cuh"

namespace avk::volume {
namespace bulk {

constexpr int CONSUMER_GROUPS = 3, WARPS = CONSUMER_GROUPS * SIDE + 1, CHUNK = 8;

// Wide tiles suit memory better, and narrow ones more often fit an image with less waste.
constexpr int WIDE = 32, NARROW = 16;

template <int WIDTH>
struct alignas(128) Ring {
    static constexpr int STAGES = WIDTH == WIDE ? 3 : 4;

    float ones[STAGES][CHUNK][Centre<WIDTH>::SIZE], twos[STAGES][CHUNK][Halo<WIDTH>::SIZE];
    uint64_t full[STAGES], empty[STAGES];
};

// Tiles are numbered across, then down, then through the batch.
struct Tiles {
    FastDivmod across, down;
    int64_t count;

    Tiles(const Extent &e, int width)
        : across(avk_ceil_div(e.width, width)), down(avk_ceil_div(e.height, TILE_PIXELS / width)),
          count(e.batch * across.value * down.value) {}

    // Calls body(tile) for each of a consumer group's. They are dealt to the blocks first, so that
    // a few spread over the whole device.
    template <int WIDTH, typename Body>
    __device__ void for_each(unsigned group, const Body &body) const {
        for (unsigned i = group * gridDim.x + blockIdx.x; i < count;
             i += CONSUMER_GROUPS * gridDim.x) {
            Tile tile{i};
            tile.left = across.divmod(tile.n) * WIDTH;
            tile.top = down.divmod(tile.n) * Centre<WIDTH>::HEIGHT;
            body(tile);
        }
    }
};

struct Params {
    ptx::TensorMap one, two;
    Forward<Planes<float>> p;
    Tiles tiles;
    int chunks;
    float scale;
};

// A stage of the ring, and how often the ring has wrapped round.
template <int STAGES>
struct PipelineState {
    int stage = 0, phase = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, phase++;
    }
};

template <int WIDTH>
__device__ __forceinline__ void produce(const Params &params, Ring<WIDTH> &ring, unsigned group) {
    PipelineState<Ring<WIDTH>::STAGES> state;
    params.tiles.for_each<WIDTH>(group, [&](const Tile &tile) {
        for (int chunk = 0; chunk < params.chunks; chunk++, state.advance()) {
            if (state.phase > 0) ptx::mbarrier_wait(&ring.empty[state.stage], state.phase - 1);
            const int x = tile.left, y = tile.top, c = chunk * CHUNK, n = int(tile.n);
            ptx::tma_load(ring.ones[state.stage], {&params.one, {x, y, c, n}},
                          &ring.full[state.stage], sizeof ring.ones[0]);
            ptx::tma_load(ring.twos[state.stage], {&params.two, {x - RADIUS, y - RADIUS, c, n}},
                          &ring.full[state.stage], sizeof ring.twos[0]);
        }
    });
}

template <typename Op, int WIDTH>
__device__ __forceinline__ void consume(const Params &params, Ring<WIDTH> &ring, unsigned group,
                                        int warp_row) {
    const float *centres = keep_in_register(ring.ones[0][0] + ThreadCoord<WIDTH>().pixel());
    const float *windows =
        keep_in_register(ring.twos[0][0] + ThreadCoord<WIDTH>().window(warp_row));
    PipelineState<Ring<WIDTH>::STAGES> state;
    params.tiles.for_each<WIDTH>(group, [&](const Tile &tile) {
        Sums sums = {};
        for (int chunk = 0; chunk < params.chunks; chunk++, state.advance()) {
            ptx::mbarrier_wait(&ring.full[state.stage], state.phase);
            const float *centre = centres + state.stage * CHUNK * TILE_PIXELS;
            const float *window = windows + state.stage * CHUNK * Halo<WIDTH>::SIZE;
            // Channels past the last are zeros, which add nothing.
#pragma unroll 4
            for (int c = 0; c < CHUNK; c++)
                add_channel<Op>(sums, centre + c * TILE_PIXELS, window + c * Halo<WIDTH>::SIZE);
            __syncwarp();
            if (threadIdx.x == 0) ptx::mbarrier_arrive(&ring.empty[state.stage]);
        }
        scale_sums(sums, params.scale);
        store_by_run<WIDTH>(params.p, tile, warp_row, sums);
    });
}

template <typename Op, int WIDTH>
__global__ void __launch_bounds__(WARPS *WARP, 1)
    forward_bulk(const __grid_constant__ Params params) {
    if constexpr (ptx::COMPILED_FOR == ptx::Arch::HOPPER) {
        extern __shared__ __align__(128) unsigned char shared[];
        auto *rings = reinterpret_cast<Ring<WIDTH> *>(shared);
        // The shuffle shows the compiler that a warp's lanes loop together.
        const unsigned warp = __shfl_sync(ALL_LANES, threadIdx.y, 0);
        const bool produces = warp == WARPS - 1 && threadIdx.x < CONSUMER_GROUPS;
        for (int stage = 0; produces && stage < Ring<WIDTH>::STAGES; stage++) {
            ptx::mbarrier_init(&rings[threadIdx.x].full[stage], 2);
            ptx::mbarrier_init(&rings[threadIdx.x].empty[stage], SIDE);
        }
        if (produces) ptx::tma_prefetch_map(&params.one), ptx::tma_prefetch_map(&params.two);
        __syncthreads();
        await_previous();
        if (warp < WARPS - 1)
            consume<Op, WIDTH>(params, rings[warp / SIDE], warp / SIDE, int(warp % SIDE));
        else if (produces)
            produce(params, rings[threadIdx.x], threadIdx.x);
    }
}

template <int WIDTH, int MARGIN>
bool describe(ptx::TensorMap &map, const avk_tensor &image) {
    using Shape = Area<WIDTH, MARGIN>;
    const int64_t *size = image.shape, *stride = image.strides;
    return ptx::describe_tensor(
        map, image.data, image.dtype, {size[3], size[2], size[1], size[0], 1},
        {1, stride[2], stride[1], stride[0], 0}, {Shape::WIDTH, Shape::HEIGHT, CHUNK, 1, 1});
}

// Whether bulk copies can step through the image: its strides are neither 0 nor 2^40 bytes.
bool has_boxes(const avk_tensor &image) {
    constexpr int64_t FARTHEST = (int64_t(1) << 40) / sizeof(float);
    for (int d = 0; d < 3; d++)
        if (image.shape[d] > 1 && (image.strides[d] == 0 || image.strides[d] >= FARTHEST))
            return false;
    return has_aligned_runs(image);
}

// With fewer tiles than this takes, `tiles` would split them.
template <typename Op>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    if (!device_of(call).hopper || call->dtype != AVK_FLOAT32 || !fits_forward(call, op))
        return false;
    const int64_t count = Tiles(Extent(op.one, op.output), NARROW).count;
    return has_boxes(op.one) && has_boxes(op.two) && has_aligned_runs(op.output) &&
           2 * count > 3 * device_of(call).multiprocessors && count <= INT32_MAX / 2;
}

template <typename Op, int WIDTH>
avk_status run_with(const avk_call *call, const typename Op::Forward &op) {
    const Forward<Planes<float>> p(op);
    Params params{.p = p,
                  .tiles = {p, WIDTH},
                  .chunks = int(avk_ceil_div(p.channels, CHUNK)),
                  .scale = 1.f / float(p.channels)};
    // The driver has the last word. At these sizes `tiles` needs no workspace either.
    if (!describe<WIDTH, 0>(params.one, op.one) || !describe<WIDTH, RADIUS>(params.two, op.two))
        return (std::is_same_v<Op, Distance> ? costvol_tiles : correlation_tiles).run(call);
    return launch(call, forward_bulk<Op, WIDTH>,
                  {.grid = unsigned(device_of(call).multiprocessors),
                   .block = {WARP, WARPS},
                   .shared_bytes = sizeof(Ring<WIDTH>[CONSUMER_GROUPS]),
                   .awaits_previous = true},
                  params);
}

template <typename Op>
avk_status run(const avk_call *call) {
    constexpr double WIDE_GAIN = 1.04;
    const auto &op = desc_of<typename Op::Forward>(call);
    const auto each = [&](int width) {
        const Tiles tiles(Extent(op.one, op.output), width);
        return double(avk_ceil_div(tiles.count, device_of(call).multiprocessors));
    };
    return each(WIDE) <= WIDE_GAIN * each(NARROW) ? run_with<Op, WIDE>(call, op)
                                                  : run_with<Op, NARROW>(call, op);
}

} // namespace bulk

const avk_kernel costvol_bulk{
    .name = "bulk",
    .layout = AVK_UNIT_ROWS,
    .accepts = bulk::accepts<Distance>,
    .run = bulk::run<Distance>,
};
const avk_kernel correlation_bulk{
    .name = "bulk",
    .layout = AVK_UNIT_ROWS,
    .accepts = bulk::accepts<Product>,
    .run = bulk::run<Product>,
};

} // namespace avk::volume
