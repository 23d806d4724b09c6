// The lookup's gradients. That of coords follows from the dots of tiles/dots.cuh. For the features:
//
//     grad_one[query] = sum of weight level[pixel]        grad_level[pixel] += sum of weight
//     one[query]
//
// Block:  a tile (tiles/boxes.cuh), in up to 256 channels.
// Warp:   first weighs a share of 64 pixels of a box, with a lane for each query.
// Thread: one channel, with every query's feature and sum. A pixel costs it one load, one atomic,
//         and two multiply-adds for each row of the tile whose windows reach the pixel.
// Shared: a level's grad as float [query][K^2], and the pixels' weights as [pixel][query].
#include "backends/cuda/ops/correlation_lookup/tiles/fma.cuh"

namespace avk::correlation_lookup {
namespace tiles_backward {

constexpr int MOST_THREADS = 256, CHUNK = 64, AT_ONCE = 4, ROW = 8;

template <typename T>
__global__ void __launch_bounds__(THREADS, FmaProduct::BLOCKS)
    lookup_coords_tiles(const __grid_constant__ Tiled<T> p, const __grid_constant__ Staging staging,
                        Images<const T> grad, AnyView<float> grad_coords) {
    __shared__ float2 of_warp[WARPS][WARP];
    await_previous();
    const Dots<T> dots(p, staging);
    const auto [n, y, x, exists] = PixelCoord(dots.query);
    float2 sum{};
    for (int level = 0; level < p.count; level++) {
        const Window<float> window = dots.query.window(level, p.side);
        dots.template multiply<FmaProduct>(level, window);
        const float scale = window.is_nan ? NAN : p.scale / float(1 << level);
        for (int i = threadIdx.x / WARP; exists && i < p.side; i += WARPS)
#pragma unroll 3
            for (int j = 0; j < p.side; j++) {
                const float weight =
                    scale * float(*grad.at(n, (level * p.side + i) * p.side + j, y, x));
                sum.x += weight * dots.corners(i, j).by_x(window),
                    sum.y += weight * dots.corners(i, j).by_y(window);
            }
    }
    of_warp[threadIdx.x / WARP][threadIdx.x % WARP] = sum;
    __syncthreads();
    if (threadIdx.x >= WARP || !exists) return;
    for (int warp = 1; warp < WARPS; warp++)
        sum.x += of_warp[warp][threadIdx.x].x, sum.y += of_warp[warp][threadIdx.x].y;
    grad_coords.store(sum.x, n, 0, y, x);
    grad_coords.store(sum.y, n, 1, y, x);
}

struct Chunk {
    Pack<float, ROW> weights[CHUNK][QUERIES / ROW];
    struct alignas(16) {
        unsigned queries,
            offset; // a bit for each whose window holds the pixel; its place in the level
        int64_t sum_offset;
    } pixels[CHUNK];
};

// A thread's channel of each query.
struct Channel {
    float own[QUERIES], sums[QUERIES] = {};
    bool is_finite = true;

    // Returns the pixel's term. A weight of 0 would pass on a value that is not finite to a query
    // that does not depend on it, so those take each query by its bit.
    template <bool BY_BITS>
    __device__ __forceinline__ float add(const Pack<float, ROW> *rows, unsigned queries,
                                         float other) {
        float terms[2] = {};
#pragma unroll
        for (int first = 0; first < QUERIES; first += ROW) {
            if (!(queries >> first & ((1 << ROW) - 1))) continue;
            const Pack<float, ROW> weights = rows[first / ROW];
#pragma unroll
            for (int i = 0; i < ROW; i++) {
                if (BY_BITS && !(queries >> (first + i) & 1)) continue;
                sums[first + i] = fmaf(weights.at[i], other, sums[first + i]);
                terms[i % 2] = fmaf(weights.at[i], own[first + i], terms[i % 2]);
            }
        }
        return terms[0] + terms[1];
    }

    template <typename T>
    __device__ __forceinline__ void add_chunk(const Chunk &chunk, int count, const T *level,
                                              const ScatterSums &to, int64_t start, bool exists) {
        T next[AT_ONCE];
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++) next[k] = *advance(level, chunk.pixels[k].offset);
        for (int first = 0; first < count; first += AT_ONCE) {
            float others[AT_ONCE], size = 0;
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++) {
                others[k] = next[k], size += fabsf(others[k]);
                if (first + AT_ONCE < count)
                    next[k] = *advance(level, chunk.pixels[first + AT_ONCE + k].offset);
            }
            const bool is_plain = is_finite && isfinite(size);
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++) {
                const auto pixel = chunk.pixels[first + k];
                const float term =
                    is_plain ? add<false>(chunk.weights[first + k], pixel.queries, others[k])
                             : add<true>(chunk.weights[first + k], pixel.queries, others[k]);
                if (pixel.queries && to && exists) to.add_at(term, start + pixel.sum_offset);
            }
        }
    }
};

template <typename T>
__device__ __forceinline__ void weigh(Chunk &chunk, const Tiled<T> &p, int level,
                                      const Window<float> &w, const Box &box, int first, int count,
                                      const float *grads, const ScatterSums &sums) {
    const int lane = threadIdx.x % WARP;
    for (int i = threadIdx.x / WARP; i < (count + AT_ONCE - 1) / AT_ONCE * AT_ONCE;
         i += blockDim.x / WARP) {
        const int2 place = box.place(first + min(i, count - 1));
        const unsigned row = place.y - w.top, column = place.x - w.left;
        const bool holds = i < count && box.has_lane() && row <= p.side && column <= p.side;
        const auto grad = [&](int across, int down) {
            return grads[(lane * p.side + across) * p.side + down];
        };
        chunk.weights[i][lane / ROW].at[lane % ROW] =
            holds ? p.scale * w.weight(row, column, p.side, grad) : 0;
        const unsigned queries = __ballot_sync(ALL_LANES, holds);
        if (lane == 0)
            chunk.pixels[i] = {queries, p.levels[level].offset(place.y, place.x),
                               sums.offset(0, 0, place.y, place.x)};
    }
}

template <typename T>
__global__ void __launch_bounds__(MOST_THREADS, 2)
    lookup_features_tiles(const __grid_constant__ Tiled<T> p, Images<const T> grad,
                          Images<T> grad_one, const __grid_constant__ LevelSums sums) {
    __shared__ Chunk chunk;
    extern __shared__ float grads[];
    const Query query(p);
    const bool exists = blockIdx.y * blockDim.x + threadIdx.x < p.channels;
    const unsigned c = exists ? blockIdx.y * blockDim.x + threadIdx.x : 0, planes = p.side * p.side;
    const unsigned present = __ballot_sync(ALL_LANES, query.exists);
    const auto at = [&](auto &images, int q) {
        return advance(images.plane(query.n, c),
                       __shfl_sync(ALL_LANES, images.offset(query.y, query.x), q));
    };
    Channel channel;
#pragma unroll
    for (int q = 0; q < QUERIES; q++) {
        const T *from = at(p.one, q);
        channel.own[q] = present >> q & 1 ? float(*from) : 0;
    }
#pragma unroll
    for (const float value : channel.own) channel.is_finite &= isfinite(value);

    for (int level = 0; level < p.count; level++) {
        const Window<float> window = query.window(level, p.side);
#pragma unroll 4
        for (unsigned plane = threadIdx.x / WARP; query.exists && plane < planes;
             plane += blockDim.x / WARP)
            grads[threadIdx.x % WARP * planes + plane] =
                *grad.at(query.n, level * planes + plane, query.y, query.x);
        for_each_box(window, p.sizes[level], p.side, [&](const Box &box) {
            for (int first = 0; first < box.pixels; first += CHUNK) {
                const int count = min(box.pixels - first, CHUNK);
                __syncthreads();
                weigh(chunk, p, level, window, box, first, count, grads, sums.of[level]);
                __syncthreads();
                channel.add_chunk(chunk, count, p.levels[level].plane(query.n, c), sums.of[level],
                                  sums.of[level].offset(query.n, c), exists);
            }
        });
    }
#pragma unroll
    for (int q = 0; q < QUERIES; q++) {
        T *to = at(grad_one, q);
        if (grad_one && exists && present >> q & 1) *to = T(channel.sums[q]);
    }
}

using Desc = avk_correlation_lookup_backward_desc;

bool accepts(const avk_call *call) {
    const auto &op = desc_of<Desc>(call);
    return fits_tiles(op, op.grad_output) && fits_images({&op.grad_one}) &&
           Staging(op, op.grad_output).bytes() + sizeof(Chunk) <=
               size_t(device_of(call).shared_per_block);
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<Desc>(call);
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Tiled<T> p(op, op.grad_output);
        const Staging staging(op, op.grad_output);
        if (avk_present(&op.grad_coords))
            AVK_TRY(launch(call, lookup_coords_tiles<T>, staging.grid(p.tiles), p, staging,
                           op.grad_output, op.grad_coords));
        const int64_t threads = avk_min(avk_round_up(p.channels, WARP), MOST_THREADS);
        const Launch how{
            .grid = {unsigned(p.tiles.count), unsigned(avk_ceil_div(p.channels, threads))},
            .block = unsigned(threads),
            .shared_bytes = sizeof(float) * QUERIES * p.side * p.side};
        return scatter_features(call, [&](const LevelSums &sums, bool) {
            return launch(call, lookup_features_tiles<T>, how, p, op.grad_output, op.grad_one,
                          sums);
        });
    });
}

} // namespace tiles_backward

const avk_kernel tiles_backward_kernel{
    .name = "tiles",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = tiles_backward::accepts,
    .workspace = backward_workspace,
    .run = tiles_backward::run,
    .except = NOT_FEATURES,
};

} // namespace avk::correlation_lookup
