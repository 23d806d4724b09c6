// Warps, joins and resizes images, read through L1.
//
// Block:  a tile of the output's pixels; where those are few, several slices of threads that take
//         turns at the pieces.
// Thread: one pixel. For each run of a piece's channels it samples the field's one or four pixels.
// Shared: float [channel][pixel + 1], through which a channels-last output leaves in 16-byte packs.
#include "backends/cuda/ops/warp_concat/problem.cuh"

namespace avk::warp_concat {
namespace tiles {

constexpr int THREADS = 128, TILE_WIDTH = 16, MOST_STAGED = 64;
constexpr int LOOSE_RUN = 4; // channels that a thread takes at once where they are not a pack

struct Piece {
    Images<const void> image, flow;
    Resize down, across; // to the field
    unsigned channels, first;
    float gain;
    int pack;
    bool is_float, has_float_flow, is_resized;
};

template <typename T>
struct Problem {
    Piece pieces[PIECES];
    PixelTiles tiles;
    Images<T> output;
    Resize down, across; // from the field
    FastDivmod packs;    // in a pixel of the output
    unsigned channels, filled;
    int count;
    bool is_resized, is_staged;
};

template <typename S, int PACK>
struct Run {
    static constexpr int N = PACK > 1 ? PACK : LOOSE_RUN;
    Pack<S, N> values;

    __device__ void load(const Piece &piece, const S *from, unsigned count) {
        if constexpr (PACK > 1) {
            values = load_pack<N>(from);
        } else {
#pragma unroll
            for (int i = 0; i < N; i++)
                values.at[i] = i < count ? *advance(from, i * piece.image.channel_stride) : S(0);
        }
    }
};

template <typename T>
__device__ __forceinline__ Sample<float> sample_of(const Problem<T> &p, const Piece &piece,
                                                   unsigned n, int y, int x) {
    if (!piece.flow) return {piece.down.axis(y), piece.across.axis(x)};
    const auto load = [&](auto type) {
        using F = const decltype(type);
        const F *from = piece.flow.at<F>(n, 0, y, x);
        return float2{*from, *advance(from, piece.flow.channel_stride)};
    };
    const float2 flow = piece.has_float_flow ? load(float{}) : load(T{});
    return warped_sample(y, x, flow.x, flow.y, p.down.from, p.across.from, /*clamps=*/true);
}

// Adds a run of a piece's channels, at one pixel of the field.
template <typename S, int PACK, typename T>
__device__ __forceinline__ void add_run(const Problem<T> &p, const Piece &piece, unsigned n,
                                        unsigned c, int y, int x, float weight, float *sums) {
    const S *plane = piece.image.plane<const S>(n, c);
    Run<S, PACK> corners[SAMPLE_CORNERS];
    if (!piece.flow && !piece.is_resized) {
        corners[0].load(piece, advance(plane, piece.image.offset(y, x)), piece.channels - c);
#pragma unroll
        for (int i = 0; i < corners[0].N; i++)
            sums[i] = fmaf(weight, corners[0].values.at[i], sums[i]);
        return;
    }
    const Sample<float> sample = sample_of(p, piece, n, y, x);
    const Footprint footprint(piece.image, sample);
#pragma unroll
    for (int k = 0; k < SAMPLE_CORNERS; k++)
        corners[k].load(piece, advance(plane, footprint.offsets[k]), piece.channels - c);
    if (!sample.is_visible) weight = NAN;
#pragma unroll
    for (int k = 0; k < SAMPLE_CORNERS; k++)
#pragma unroll
        for (int i = 0; i < corners[0].N; i++)
            sums[i] = fmaf(weight * sample.share(k), corners[k].values.at[i], sums[i]);
}

template <typename S, int PACK, typename T, typename Put>
__device__ __forceinline__ void do_piece(const Problem<T> &p, const Piece &piece, unsigned n,
                                         const Sample<float> &outer, const Put &put) {
    constexpr int N = Run<S, PACK>::N;
#pragma unroll 1
    for (unsigned c = 0; c < piece.channels; c += N) {
        float sums[N] = {};
#pragma unroll 1
        for (int k = 0; k < (p.is_resized ? SAMPLE_CORNERS : 1); k++) {
            const Axis<float> &down = outer.down, &across = outer.across;
            const float share = (k / 2 ? down.shares[1] : down.shares[0]) *
                                (k % 2 ? across.shares[1] : across.shares[0]);
            add_run<S, PACK>(p, piece, n, c, k / 2 ? down.at[1] : down.at[0],
                             k % 2 ? across.at[1] : across.at[0], piece.gain * share, sums);
        }
#pragma unroll
        for (int i = 0; i < N; i++)
            if (PACK > 1 || c + i < piece.channels) put(piece.first + c + i, sums[i]);
    }
}

template <typename T>
__device__ __forceinline__ void store_staged(const Problem<T> &p, const float *staged) {
    constexpr int PACK = PER_16_BYTES<T>;
    const unsigned pitch = blockDim.x + 1;
    __syncthreads();
    for (unsigned at = threadIdx.y * blockDim.x + threadIdx.x; at < blockDim.x * p.packs.value;
         at += THREADS) {
        unsigned index = at;
        const unsigned c = p.packs.divmod(index) * PACK;
        const auto [n, y, x, exists] = p.tiles.locate(index);
        float values[PACK];
#pragma unroll
        for (int i = 0; i < PACK; i++)
            values[i] = c + i < p.filled ? staged[(c + i) * pitch + index] : 0;
        if (exists) store_global<PACK>(p.output.at(n, c, y, x), values);
    }
}

template <typename T, bool STAGED>
__global__ void __launch_bounds__(THREADS, 8)
    warp_concat_tiles(const __grid_constant__ Problem<T> p) {
    extern __shared__ float staged[];
    const PixelCoord pixel = p.tiles.locate(threadIdx.x);
    const Sample<float> outer{p.down.axis(pixel.y), p.across.axis(pixel.x)};
    const auto put = [&](unsigned c, float value) {
        if constexpr (STAGED)
            staged[c * (blockDim.x + 1) + threadIdx.x] = value;
        else
            *p.output.at(pixel.n, c, pixel.y, pixel.x) = T(value);
    };
    await_previous();
#pragma unroll 1
    for (int i = threadIdx.y; pixel.exists && i < p.count; i += blockDim.y) {
        const Piece &piece = p.pieces[i];
        if (sizeof(T) == sizeof(float) || piece.is_float)
            piece.pack > 1 ? do_piece<float, 4>(p, piece, pixel.n, outer, put)
                           : do_piece<float, 1>(p, piece, pixel.n, outer, put);
        else if (piece.pack == 8)
            do_piece<T, 8>(p, piece, pixel.n, outer, put);
        else
            piece.pack > 1 ? do_piece<T, 4>(p, piece, pixel.n, outer, put)
                           : do_piece<T, 1>(p, piece, pixel.n, outer, put);
    }
    if constexpr (STAGED)
        store_staged(p, staged);
    else
        for (unsigned c = p.filled + threadIdx.y; pixel.exists && c < p.channels; c += blockDim.y)
            put(c, 0);
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_warp_concat_desc>(call);
    const int64_t *field = op.images[0].shape, *to = op.output.shape;
    bool fits = fits_images({&op.output}) && to[2] * to[3] >= TILE_WIDTH &&
                PixelTiles(op.output, WARP, TILE_WIDTH).fit_grid();
    for (int d = 2; d < 4; d++) fits = fits && Resize::fits(field[d], to[d]);
    for (int i = 0; i < PIECES; i++)
        for (int d = 2; d < 4; d++)
            fits = fits && fits_images({&op.images[i], &op.flows[i]}) &&
                   Resize::fits(op.images[i].shape[d], field[d]);
    return fits;
}

Piece piece_of(const avk_warp_concat_desc &op, int i, unsigned first) {
    avk_tensor image = op.images[i];
    const int64_t *field = op.images[0].shape;
    for (int d = 2; d < 4; d++)
        if (image.shape[d] == 1) image.shape[d] = field[d], image.strides[d] = 0;
    return {.image = image,
            .flow = op.flows[i],
            .down = {image.shape[2], field[2]},
            .across = {image.shape[3], field[3]},
            .channels = unsigned(image.shape[1]),
            .first = first,
            .gain = float(op.gains[i]),
            .pack = has_channel_packs(image, 8)   ? 8
                    : has_channel_packs(image, 4) ? 4
                                                  : 1,
            .is_float = image.dtype == AVK_FLOAT32,
            .has_float_flow = op.flows[i].dtype == AVK_FLOAT32,
            .is_resized = image.shape[2] != field[2] || image.shape[3] != field[3]};
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_warp_concat_desc>(call);
    const int64_t *field = op.images[0].shape, *to = op.output.shape;
    const bool is_small = to[0] * to[2] * to[3] < 1024 * int64_t(device_of(call).multiprocessors);
    const unsigned pixels = is_small ? WARP : THREADS;
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        Problem<T> p{.tiles = {op.output, int(pixels), TILE_WIDTH},
                     .output = op.output,
                     .down = {field[2], to[2]},
                     .across = {field[3], to[3]},
                     .packs = FastDivmod(avk_ceil_div(to[1], PER_16_BYTES<T>)),
                     .channels = unsigned(to[1]),
                     .is_resized = field[2] != to[2] || field[3] != to[3],
                     .is_staged =
                         to[1] <= MOST_STAGED && has_channel_packs(op.output, PER_16_BYTES<T>)};
        for (int i = 0; i < PIECES; i++) {
            if (!avk_present(&op.images[i])) continue;
            p.pieces[p.count++] = piece_of(op, i, p.filled);
            p.filled += unsigned(op.images[i].shape[1]);
        }
        const Launch how{.grid = unsigned(p.tiles.count),
                         .block = {pixels, THREADS / pixels},
                         .shared_bytes = p.is_staged ? p.filled * (pixels + 1) * sizeof(float) : 0,
                         .awaits_previous = true};
        return launch(call,
                      p.is_staged ? warp_concat_tiles<T, /*STAGED=*/true>
                                  : warp_concat_tiles<T, /*STAGED=*/false>,
                      how, p);
    });
}

} // namespace tiles

const avk_kernel tiles_kernel{
    .name = "tiles",
    .layout = AVK_ANY_STRIDES,
    .accepts = tiles::accepts,
    .run = tiles::run,
};

} // namespace avk::warp_concat
