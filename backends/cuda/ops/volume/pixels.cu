// output[(dy, dx), y, x] = mean over c of compare(one[c, y, x], two[c, y+dy, x+dx]), for radius 3
// and 4 and channels-last images.
//
// Block:  a tile of 8 x 16 pixels, with `one` as its centre (tiles/tile.cuh).
// Warp:   the whole tile, for one of the nine rows of offsets.
// Thread: a run of 4 pixels, with 36 sums. It reads a pixel's channels in packs of 16 bytes.
// Shared: [3 stages][2 packs][x % 4][y][x / 4] packs of the halo, then the same of the centre. At
//         the end it holds the output as [y][x][offset].
#include "backends/cuda/device/images.cuh"
#include "backends/cuda/ops/volume/tiles/sums.cuh"

namespace avk::volume {
namespace pixels {

constexpr int WIDTH = 16, HEIGHT = Centre<WIDTH>::HEIGHT, WARPS = SIDE, PACKS = 2, STAGES = 3;
constexpr int LOADERS = PACKS * TILE_PIXELS, HALO_PIECES = Halo<WIDTH>::SIZE / TILE_PIXELS;
constexpr int OUTPUT_PITCH = WIDTH * SIDE * SIDE + 8;

// An area's packs. The padding spreads a quarter warp's copies over all the banks.
template <typename Shape>
struct Cells {
    uint4 at[PACKS][RUN][Shape::SIZE / RUN + 1];

    __device__ static int index(int y, int x) { return (y * Shape::WIDTH + x) / RUN; }
};

struct Stage {
    Cells<Halo<WIDTH>> halo;
    Cells<Centre<WIDTH>> centre;
};

union Shared {
    Stage stages[STAGES];
    float output[HEIGHT][OUTPUT_PITCH];
};

// A thread copies one pack of a pixel of the centre, and of three in one row of the halo.
template <typename T>
class Loader {
    static constexpr int PACK = PER_16_BYTES<T>, APART = Halo<WIDTH>::WIDTH / HALO_PIECES;
    static constexpr bool ASYNC = ptx::COMPILED_FOR >= ptx::Arch::AMPERE;

    const Forward<Images<T>> &p;
    const T *one, *two;
    uint4 *centre, *halo;
    unsigned wanted = 0; // a bit for each piece of the halo, and then one for the centre
    int left;            // the channels from this thread's next pack on

    __device__ static void copy(uint4 *to, const T *from, bool real) {
        if constexpr (ASYNC)
            ptx::cp_async_zfill<sizeof *to>(ptx::shared_address(to), from, real ? sizeof *to : 0);
        else
            *to = real ? *reinterpret_cast<const uint4 *>(from) : uint4{};
    }

  public:
    __device__ Loader(const Forward<Images<T>> &p, const Tile &tile, Stage &first) : p(p) {
        const int thread = threadIdx.y * WARP + threadIdx.x, pack = thread % PACKS,
                  pixel = thread / PACKS;
        const auto locate = [&](const Images<T> &image, int y, int x) {
            return image.plane(tile.n, 0) +
                   (int64_t(y) * image.row_stride + int64_t(x) * image.column_stride + pack * PACK);
        };
        int y = pixel / WIDTH, x = pixel % WIDTH;
        centre = &first.centre.at[pack][x % RUN][0] + first.centre.index(y, x);
        one = locate(p.one, tile.top + y, tile.left + x);
        wanted = p.holds(tile.top + y, tile.left + x) << HALO_PIECES;
        y = pixel / APART, x = pixel % APART;
        halo = &first.halo.at[pack][x % RUN][0] + first.halo.index(y, x);
        y += tile.top - RADIUS, x += tile.left - RADIUS;
        two = locate(p.two, y, x);
#pragma unroll
        for (int k = 0; k < HALO_PIECES; k++) wanted |= p.holds(y, x + k * APART) << k;
        left = int(p.channels) - pack * PACK;
    }

    // Starts to read the next chunk, with zeros past the last channel.
    __device__ void request(int stage) {
        if (threadIdx.y < LOADERS / WARP && left > -PACK * int(threadIdx.x % PACKS)) {
            const int moved = stage * int(sizeof(Stage) / sizeof(uint4));
            if (left <= 0) wanted = 0;
#pragma unroll
            for (int k = 0; k < HALO_PIECES; k++)
                copy(halo + moved + k * APART / RUN, two + int64_t(k) * APART * p.two.column_stride,
                     wanted >> k & 1);
            copy(centre + moved, one, wanted >> HALO_PIECES);
            one += PACKS * PACK, two += PACKS * PACK, left -= PACKS * PACK;
        }
        if constexpr (ASYNC) ptx::cp_async_commit();
    }

    __device__ static void wait() {
        if constexpr (ASYNC) ptx::cp_async_wait<STAGES - 2>();
        __syncthreads();
    }
};

template <typename Op, typename T>
__device__ __forceinline__ void add_pack(Sums &sums, const Stage &stage, int pack, int centre,
                                         int window) {
    using Channels = Words<T, PER_16_BYTES<T>>;
    const auto read = [](const uint4 &cell) {
        const uint4 words = cell;
        return Channels{{words.x, words.y, words.z, words.w}};
    };
    Channels ones[RUN];
#pragma unroll
    for (int i = 0; i < RUN; i++) ones[i] = read(stage.centre.at[pack][i][centre]);
#pragma unroll
    for (int k = 0; k < REACH; k++) {
        const Channels two = read(stage.halo.at[pack][k % RUN][window + k / RUN]);
#pragma unroll
        for (int c = 0; c < PER_16_BYTES<T>; c++)
#pragma unroll
            for (int i = 0; i < RUN; i++)
                if (const int dx = k - i; dx >= 0 && dx < SIDE)
                    sums[dx][i] = Op::add(sums[dx][i], ones[i][c], two[c]);
    }
}

// A warp stores a row of the tile, in the order of the output's memory.
template <typename T>
__device__ void store_row(const Forward<Images<T>> &p, const Tile &tile, const float *row,
                          bool packed) {
    const int planes = p.side * p.side, width = min(WIDTH, p.width - tile.left);
    T *to = p.output.at(tile.n, 0, tile.top + threadIdx.y, tile.left);
    if (packed && width % RUN == 0) {
        for (int at = threadIdx.x * RUN; at < width * planes; at += WARP * RUN)
            Words<T, RUN, Reuse::NONE>::store(to + at, load_pack<RUN>(row + at).at);
    } else if (p.output.channel_stride == 1) {
        for (int x = 0; x < width; x++)
            for (int plane = threadIdx.x; plane < planes; plane += WARP)
                to[x * p.output.column_stride + plane] = T(row[x * planes + plane]);
    } else if (const int x = threadIdx.x % WIDTH; x < width) {
        for (int plane = threadIdx.x / WIDTH; plane < planes; plane += WARP / WIDTH)
            to[x * p.output.column_stride + plane * p.output.channel_stride] =
                T(row[x * planes + plane]);
    }
}

template <typename Op, typename T>
__global__ void __launch_bounds__(WARPS *WARP, sizeof(T) == sizeof(float) ? 3 : 2)
    forward_pixels(const __grid_constant__ Forward<Images<T>> p, float scale, bool packed) {
    extern __shared__ uint4 memory[];
    auto &shared = *reinterpret_cast<Shared *>(memory);
    const Tile tile{
        .n = blockIdx.z, .top = int(blockIdx.y) * HEIGHT, .left = int(blockIdx.x) * WIDTH};
    const ThreadCoord<WIDTH> coord;
    const int centre = coord.pixel() / RUN, window = coord.window(threadIdx.y) / RUN;
    Loader<T> loader(p, tile, shared.stages[0]);

    await_previous();
#pragma unroll
    for (int stage = 0; stage < STAGES - 1; stage++) loader.request(stage);
    Sums sums = {};
    for (int left = int(p.channels), stage = 0; left > 0; left -= PACKS * PER_16_BYTES<T>) {
        loader.wait();
        loader.request(stage ? stage - 1 : STAGES - 1);
#pragma unroll 1
        for (int pack = 0; pack < PACKS; pack++)
            add_pack<Op, T>(sums, shared.stages[stage], pack, centre, window);
        stage = stage + 1 < STAGES ? stage + 1 : 0;
    }

    __syncthreads();
    const int planes = p.side * p.side,
              middle = plane_of(p, offset_row(threadIdx.y, coord.y), RADIUS);
    float *own = shared.output[coord.y] + int(coord.x) * planes + middle - RADIUS;
#pragma unroll
    for (int dx = 0; dx < SIDE; dx++)
#pragma unroll
        for (int i = 0; i < RUN; i++)
            if (middle >= 0 && (dx % (SIDE - 1) || p.side == SIDE))
                own[i * planes + dx] = sums[dx][i] * scale;
    __syncthreads();
    if (threadIdx.y < HEIGHT && tile.top + threadIdx.y < p.height)
        store_row(p, tile, shared.output[threadIdx.y], packed);
}

// Whether each row of the output is one aligned block of memory.
bool has_packed_rows(const avk_tensor &output) {
    const auto bytes = int64_t(RUN * avk_dtype_size(avk_dtype(output.dtype)));
    return output.strides[1] == 1 && output.strides[3] == output.shape[1] &&
           (output.strides[0] | output.strides[2]) % RUN == 0 &&
           uintptr_t(output.data) % bytes == 0;
}

template <typename Op>
bool accepts(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    const int pack = 16 / int(avk_dtype_size(call->dtype));
    return fits_forward(call, op) && fits_images({&op.one, &op.two, &op.output}) &&
           has_channel_packs(op.one, pack) && has_channel_packs(op.two, pack);
}

template <typename Op>
avk_status run(const avk_call *call) {
    const auto &op = desc_of<typename Op::Forward>(call);
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Forward<Images<T>> p(op);
        const dim3 grid{unsigned(avk_ceil_div(p.width, WIDTH)),
                        unsigned(avk_ceil_div(p.height, HEIGHT)), unsigned(p.batch)};
        return launch(call, forward_pixels<Op, T>,
                      {.grid = grid,
                       .block = {WARP, WARPS},
                       .shared_bytes = spreading_bytes(call, grid, sizeof(Shared)),
                       .awaits_previous = true},
                      p, 1.f / float(p.channels), has_packed_rows(op.output));
    });
}

constexpr avk_operand_layout OUTPUT[] = {{"output", AVK_ANY_STRIDES}, {}};

} // namespace pixels

const avk_kernel costvol_pixels{
    .name = "pixels",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = pixels::accepts<Distance>,
    .run = pixels::run<Distance>,
    .except = pixels::OUTPUT,
};
const avk_kernel correlation_pixels{
    .name = "pixels",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = pixels::accepts<Product>,
    .run = pixels::run<Product>,
    .except = pixels::OUTPUT,
};

} // namespace avk::volume
