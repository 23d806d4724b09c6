// The tile that the forward and backward kernels of radius 4 share.
//
// A block takes 128 pixels of one image, the centre, and the same pixels with a halo of the other
// image. Channels stream through shared memory in chunks. Every warp covers the whole tile, each
// for its own rows of offsets. A thread has a run of 4 pixels, so that 12 values of the halo make
// the 36 pairs of a row of offsets.
#pragma once

#include "backends/cuda/device/async_copy.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/ops/volume/problem.cuh"

namespace avk::volume {

constexpr int RADIUS = 4, SIDE = 2 * RADIUS + 1;
constexpr int RUN = 4, REACH = RUN + 2 * RADIUS, TILE_PIXELS = RUN * WARP;

using Run = Pack<float, RUN>;

// The tile of a given width with a margin all round.
template <int TILE_WIDTH, int MARGIN_>
struct Area {
    static constexpr int MARGIN = MARGIN_;
    static constexpr int WIDTH = TILE_WIDTH + 2 * MARGIN;
    static constexpr int HEIGHT = TILE_PIXELS / TILE_WIDTH + 2 * MARGIN;
    static constexpr int SIZE = WIDTH * HEIGHT;
};

template <int TILE_WIDTH>
using Centre = Area<TILE_WIDTH, 0>;
template <int TILE_WIDTH>
using Halo = Area<TILE_WIDTH, RADIUS>;

// The row of offsets, from 0, that row `y` of the tile has when its warp is at `warp_row`. Odd rows
// are one behind, so that two rows read the same row of the halo.
__device__ __forceinline__ int offset_row(int warp_row, int y) {
    return y % 2 == 0 ? warp_row : warp_row == 0 ? SIDE - 1 : warp_row - 1;
}

// A thread's run. Neighbouring lanes are one above the other and so read the same 16 bytes of the
// halo, which shared memory serves in half the time.
template <int TILE_WIDTH>
struct ThreadCoord {
    unsigned y, x;

    __device__ ThreadCoord() {
        const unsigned pair = threadIdx.x / 2;
        y = pair / (TILE_WIDTH / RUN) * 2 + threadIdx.x % 2;
        x = pair % (TILE_WIDTH / RUN) * RUN;
    }
    __device__ int pixel() const { return y * TILE_WIDTH + x; }
    __device__ int window(int warp_row) const {
        return (y + offset_row(warp_row, y)) * Halo<TILE_WIDTH>::WIDTH + x;
    }
};

// A block's pixels and channels.
struct Tile {
    unsigned n;
    int top, left, first, channels;
};

// The grid has rows of tiles in y and the batch in z.
inline bool fits_tiles(const avk_call *call, const avk_tensor &volume,
                       std::initializer_list<const avk_tensor *> images) {
    for (const avk_tensor *image : images)
        if (!fits_planes(*image)) return false;
    return call->dtype != AVK_FLOAT64 && volume.shape[1] <= SIDE * SIDE && fits_planes(volume) &&
           volume.shape[0] <= MAX_GRID_YZ && volume.shape[2] <= MAX_GRID_YZ * Centre<WARP>::HEIGHT;
}

// Whether runs can move in one access.
inline bool has_aligned_runs(const avk_tensor &tensor) {
    return !avk_present(&tensor) ||
           (tensor.shape[3] % RUN == 0 &&
            avk_rows_aligned(&tensor, RUN * int(avk_dtype_size(avk_dtype(tensor.dtype)))));
}

// A grid that starts while the previous kernel drains is packed onto the multiprocessors that come
// free first. Asking for more shared memory than it needs spreads a small grid evenly.
inline size_t spreading_bytes(const avk_call *call, const dim3 &grid, size_t needed) {
    const avk_cuda_device &device = device_of(call);
    const int64_t each = avk_ceil_div(int64_t(grid.x) * grid.y * grid.z, device.multiprocessors);
    return size_t(avk_max(int64_t(needed), device.shared_per_multiprocessor / (each + 1)));
}

// The same address in shared memory, by way of a shuffle. The compiler must then keep it in a
// register, where it would otherwise derive it from the thread's index again in every iteration.
__device__ __forceinline__ float *keep_in_register(float *address) {
    const unsigned kept =
        __shfl_sync(ALL_LANES, unsigned(__cvta_generic_to_shared(address)), threadIdx.x);
    return static_cast<float *>(__cvta_shared_to_generic(kept));
}

// Starts a copy of N floats to shared memory; of zeros, with nothing read, unless `real`.
template <int N>
__device__ __forceinline__ void copy_floats(float *to, const void *from, bool real) {
    ptx::cp_async_zfill<N * sizeof(float)>(ptx::shared_address(to), from,
                                           real ? N * sizeof(float) : 0);
}

// float32 is copied asynchronously from sm_80 on, several chunks ahead. Otherwise the next chunk
// waits in registers.
template <typename T, int STAGES>
struct Pipeline {
#if __CUDA_ARCH__ >= 800
    static constexpr bool ASYNC = std::is_same_v<T, float>;
#else
    static constexpr bool ASYNC = false;
#endif
    static constexpr int AHEAD = ASYNC ? STAGES - 1 : 1;

    // Ends a chunk's requests, even if there were none.
    __device__ static void commit() {
        if constexpr (ASYNC) ptx::cp_async_commit();
    }
    // Waits for this thread's copies of the oldest chunk.
    __device__ static void wait() {
        if constexpr (ASYNC) ptx::cp_async_wait<AHEAD - 1>();
    }
    __device__ static void wait_for_all() {
        if constexpr (ASYNC) ptx::cp_async_wait_all();
    }
};

constexpr int largest_divisor(int of, int at_most) {
    while (of % at_most) at_most--;
    return at_most;
}

// Brings chunks of one image's area into a ring of STAGES, as floats, with zeros outside the image
// and past the last channel. Each group of threads takes one channel in an iteration. A thread
// keeps its 4 places in the area: a run if rows are aligned, else single values some rows apart.
template <typename T, bool ALIGNED, typename Shape, int WARPS, int CHUNK, int STAGES>
class TileLoader {
    static constexpr bool ASYNC = Pipeline<T, STAGES>::ASYNC;
    static constexpr int PIECE = ALIGNED ? RUN : 1, PIECES = RUN / PIECE;
    static constexpr int GROUP_THREADS = Shape::SIZE / RUN, ROWS_APART = Shape::HEIGHT / PIECES;
    static constexpr int GROUPS = largest_divisor(CHUNK, WARPS *WARP / GROUP_THREADS),
                         ITERATIONS = CHUNK / GROUPS;
    static_assert(Shape::HEIGHT % PIECES == 0);

    const Planes<T> &image;
    float *own;
    const T *from;
    int left;        // the channels from this thread's next one on
    unsigned wanted; // a bit for each piece that is read
    bool works;
    Words<T, PIECE> held[ITERATIONS][PIECES];

    __device__ float *slot(int stage, int iteration, int piece) const {
        return own + (stage * CHUNK + iteration * GROUPS) * Shape::SIZE + piece * GROUP_THREADS;
    }

  public:
    static constexpr int FLOATS = STAGES * CHUNK * Shape::SIZE;

    __device__ TileLoader(float *ring, const Planes<T> &image, const Extent &e, const Tile &tile)
        : image(image), wanted(0) {
        const unsigned thread = threadIdx.y * WARP + threadIdx.x;
        const unsigned group = thread / GROUP_THREADS, place = thread % GROUP_THREADS * PIECE;
        const int y = tile.top - Shape::MARGIN + place / Shape::WIDTH;
        const int x = tile.left - Shape::MARGIN + place % Shape::WIDTH;
        works = GROUPS * GROUP_THREADS == WARPS * WARP || group < GROUPS;
        own = keep_in_register(ring + group * Shape::SIZE + place);
        from = signed_at(image, tile.n, tile.first + group, y, x);
#pragma unroll
        for (int i = 0; i < PIECES; i++) wanted |= e.holds(y + i * ROWS_APART, x) << i;
        left = wanted ? tile.channels - int(group) : 0;
    }

    // Starts to read the next chunk.
    __device__ void request(int stage) {
        if (!works) return;
#pragma unroll
        for (int iteration = 0; iteration < ITERATIONS; iteration++) {
            const bool has_channel = left > iteration * GROUPS;
            if (!has_channel) wanted = 0;
#pragma unroll
            for (int i = 0; i < PIECES; i++) {
                const T *piece = i ? advance(from, i * ROWS_APART, image.row_bytes) : from;
                const bool real = ALIGNED ? has_channel : wanted >> i & 1;
                if constexpr (ASYNC)
                    copy_floats<PIECE>(slot(stage, iteration, i), piece, real);
                else
                    held[iteration][i] = real ? Words<T, PIECE>::load(piece) : Words<T, PIECE>{};
            }
            from = advance(from, GROUPS, image.plane_bytes);
        }
        left -= CHUNK;
    }

    // Completes this thread's part of the oldest chunk, after Pipeline::wait.
    __device__ void receive(int stage) {
        if constexpr (!ASYNC) {
            if (!works) return;
#pragma unroll
            for (int iteration = 0; iteration < ITERATIONS; iteration++)
#pragma unroll
                for (int i = 0; i < PIECES; i++) {
                    float values[PIECE];
#pragma unroll
                    for (int k = 0; k < PIECE; k++) values[k] = held[iteration][i][k];
                    store_pack<PIECE>(slot(stage, iteration, i), values);
                }
        }
    }

    // Replaces the infinities that this thread received.
    __device__ void replace_infinities(int stage, float stand_in(float)) {
        if (!works) return;
        float size = 0;
#pragma unroll
        for (int i = 0; i < ITERATIONS * PIECES; i++)
#pragma unroll
            for (float value : load_pack<PIECE>(slot(stage, i / PIECES, i % PIECES)).at)
                size += fabsf(value);
        if (isfinite(size)) return;
#pragma unroll 1
        for (int i = 0; i < ITERATIONS * RUN; i++) {
            float &value = slot(stage, i / RUN, i % RUN / PIECE)[i % PIECE];
            value = stand_in(value);
        }
    }
};

} // namespace avk::volume
