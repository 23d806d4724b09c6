// output[(dy, dx), y, x] = mean over c of compare(one[c, y, x], two[c, y+dy, x+dx]), for radius 4
// in float32 on Hopper.
//
// The arithmetic is that of tiles.cu, but bulk copies bring the tiles, zeros included, so
// the warps do little else. One block stays on each multiprocessor. Its three teams of nine warps
// each work through a list of tiles, fed by one lane of a last warp. A team's ring of chunks runs
// on from one tile into the next, and no warp waits for another.
#include "backends/cuda/device/async_copy.cuh"
#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/ops/volume/tiles/sums.cuh"

namespace avk::volume {
namespace {

constexpr int TEAMS = 3, WARPS = TEAMS * SIDE + 1, CHUNK = 8;

// Wide tiles suit memory better, and narrow ones more often fit an image with less waste.
constexpr int WIDE = 32, NARROW = 16;

template <int WIDTH>
struct alignas(128) Ring {
    static constexpr int STAGES = WIDTH == WIDE ? 3 : 4;

    float ones[STAGES][CHUNK][Centre<WIDTH>::SIZE], twos[STAGES][CHUNK][Halo<WIDTH>::SIZE];
    uint64_t filled[STAGES], emptied[STAGES];
};

// Tiles are numbered across, then down, then through the batch.
struct Tiles {
    FastDivmod across, down;
    int64_t count;

    Tiles(const Extent &e, int width)
        : across(avk_ceil_div(e.width, width)), down(avk_ceil_div(e.height, TILE_PIXELS / width)),
          count(e.batch * across.value * down.value) {}

    // Calls body(tile) for each of a team's. They are dealt to the blocks first, so that a few
    // spread over the whole device.
    template <int WIDTH, typename Body>
    __device__ void for_each(unsigned team, const Body &body) const {
        for (unsigned i = team * gridDim.x + blockIdx.x; i < count; i += TEAMS * gridDim.x) {
            Tile tile{i};
            tile.left = across.divmod(tile.n) * WIDTH;
            tile.top = down.divmod(tile.n) * Centre<WIDTH>::HEIGHT;
            body(tile);
        }
    }
};

struct Job {
    ptx::TensorMap one, two;
    Forward<Planes<float>> p;
    Tiles tiles;
    int chunks;
    float scale;
};

// A place in a ring.
template <int STAGES>
struct Cursor {
    int stage = 0, lap = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, lap++;
    }
};

template <int WIDTH>
__device__ __forceinline__ void feed(const Job &job, Ring<WIDTH> &ring, unsigned team) {
    Cursor<Ring<WIDTH>::STAGES> at;
    job.tiles.for_each<WIDTH>(team, [&](const Tile &tile) {
        for (int chunk = 0; chunk < job.chunks; chunk++, at.advance()) {
            if (at.lap > 0) ptx::await_barrier(&ring.emptied[at.stage], at.lap - 1);
            const int x = tile.left, y = tile.top, c = chunk * CHUNK, n = int(tile.n);
            ptx::load_box(ring.ones[at.stage], {&job.one, {x, y, c, n}}, &ring.filled[at.stage],
                          sizeof ring.ones[0]);
            ptx::load_box(ring.twos[at.stage], {&job.two, {x - RADIUS, y - RADIUS, c, n}},
                          &ring.filled[at.stage], sizeof ring.twos[0]);
        }
    });
}

template <typename Op, int WIDTH>
__device__ __forceinline__ void compute(const Job &job, Ring<WIDTH> &ring, unsigned team,
                                        int turn) {
    const float *centres = pinned(ring.ones[0][0] + Seat<WIDTH>().pixel());
    const float *windows = pinned(ring.twos[0][0] + Seat<WIDTH>().window(turn));
    Cursor<Ring<WIDTH>::STAGES> at;
    job.tiles.for_each<WIDTH>(team, [&](const Tile &tile) {
        Sums sums = {};
        for (int chunk = 0; chunk < job.chunks; chunk++, at.advance()) {
            ptx::await_barrier(&ring.filled[at.stage], at.lap);
            const float *centre = centres + at.stage * CHUNK * TILE_PIXELS;
            const float *window = windows + at.stage * CHUNK * Halo<WIDTH>::SIZE;
            // Channels past the last are zeros, which add nothing.
#pragma unroll 4
            for (int c = 0; c < CHUNK; c++)
                add_channel<Op>(sums, centre + c * TILE_PIXELS, window + c * Halo<WIDTH>::SIZE);
            __syncwarp();
            if (threadIdx.x == 0) ptx::arrive(&ring.emptied[at.stage]);
        }
        scale_sums(sums, job.scale);
        store_by_run<WIDTH>(job.p, tile, turn, sums);
    });
}

template <typename Op, int WIDTH>
__global__ void __launch_bounds__(WARPS *WARP, 1) forward_bulk(const __grid_constant__ Job job) {
    if constexpr (ptx::COMPILED_FOR == ptx::Arch::HOPPER) {
        extern __shared__ __align__(128) unsigned char shared[];
        auto *rings = reinterpret_cast<Ring<WIDTH> *>(shared);
        // The shuffle shows the compiler that a warp's lanes loop together.
        const unsigned warp = __shfl_sync(ALL_LANES, threadIdx.y, 0);
        const bool feeds = warp == WARPS - 1 && threadIdx.x < TEAMS;
        for (int stage = 0; feeds && stage < Ring<WIDTH>::STAGES; stage++) {
            ptx::init_barrier(&rings[threadIdx.x].filled[stage], 2);
            ptx::init_barrier(&rings[threadIdx.x].emptied[stage], SIDE);
        }
        if (feeds) ptx::prefetch_map(&job.one), ptx::prefetch_map(&job.two);
        __syncthreads();
        await_previous();
        if (warp < WARPS - 1)
            compute<Op, WIDTH>(job, rings[warp / SIDE], warp / SIDE, int(warp % SIDE));
        else if (feeds)
            feed(job, rings[threadIdx.x], threadIdx.x);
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
    if (!device_of(call).hopper || call->dtype != AVK_FLOAT32 ||
        !fits_tiles(call, op.output, {&op.one, &op.two}))
        return false;
    const int64_t count = Tiles(Extent(op.one, op.output), NARROW).count;
    return has_boxes(op.one) && has_boxes(op.two) && has_aligned_runs(op.output) &&
           2 * count > 3 * device_of(call).multiprocessors && count <= INT32_MAX / 2;
}

template <typename Op, int WIDTH>
avk_status run_with(const avk_call *call, const typename Op::Forward &op) {
    const Forward<Planes<float>> p(op);
    Job job{{}, {}, p, {p, WIDTH}, int(avk_ceil_div(p.channels, CHUNK)), 1.f / float(p.channels)};
    // The driver has the last word. At these sizes `tiles` needs no workspace either.
    if (!describe<WIDTH, 0>(job.one, op.one) || !describe<WIDTH, RADIUS>(job.two, op.two))
        return (std::is_same_v<Op, Distance> ? costvol_tiles : correlation_tiles).run(call);
    return launch(call, forward_bulk<Op, WIDTH>,
                  {unsigned(device_of(call).multiprocessors),
                   {WARP, WARPS},
                   sizeof(Ring<WIDTH>[TEAMS]),
                   true},
                  job);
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

} // namespace

const avk_kernel costvol_bulk{"bulk", AVK_UNIT_ROWS, accepts<Distance>, nullptr, run<Distance>};
const avk_kernel correlation_bulk{"bulk", AVK_UNIT_ROWS, accepts<Product>, nullptr, run<Product>};

} // namespace avk::volume
