// softsplat's forward over the index (lists/index.cuh), for channels-last images:
//
//     output[c, t] = sum over sources s of share(s, t) weight(s) input[c, s] / divisor(t)
//
// Block:  a tile of output pixels, whose sources overlap.
// Warp:   a few pixels, with neighbouring lanes on neighbouring packs of channels.
// Thread: two packs of 16 bytes of one pixel. It walks the lists of the four cells around it.
// Shared: none.
#include "backends/cuda/device/images.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/ops/softsplat/lists/index.cuh"

namespace avk::softsplat {
namespace pixels {

using namespace lists;

constexpr int THREADS = 256, PACKS = 2, TILE_WIDTH = 8;

// The channels from `first` on, and the same `apart` later, if there are such.
template <typename T>
struct Sums {
    static constexpr int PACK = PER_16_BYTES<T>;
    unsigned first, apart, channels;
    float of[PACKS][PACK] = {}, weight = 0;

    __device__ bool has(int pack) const { return first + pack * apart < channels; }

    __device__ void add_list(const Index<float> &index, const Images<T> &input, unsigned n,
                             Cell<float> cell, int corner) {
        unsigned name = cell.first;
#pragma unroll 1
        for (int left = int(cell.count); left > 0; left--) {
            const Node<float> node = index.node(n, name);
            const T *from = input.at(n, first, index.row_of(name), index.column_of(name));
            Words<T, PACK> values[PACKS];
#pragma unroll
            for (int i = 0; i < PACKS; i++)
                values[i] = Words<T, PACK>::load(from + (has(i) ? i * apart : 0));
            const float share = node.source.weighted_shares().at[corner];
#pragma unroll
            for (int k = 0; k < PACKS * PACK; k++)
                of[k / PACK][k % PACK] =
                    fmaf(share, values[k / PACK][k % PACK], of[k / PACK][k % PACK]);
            weight += share;
            name = node.next;
        }
    }

    __device__ void add_record(const Corners<float> *record, int corner) {
#pragma unroll
        for (int k = 0; k < PACKS * PACK; k++)
            if (has(k / PACK))
                of[k / PACK][k % PACK] += record[first + k / PACK * apart + k % PACK].at[corner];
        weight += record[channels].at[corner];
    }
};

template <typename T>
__global__ void __launch_bounds__(THREADS, sizeof(T) == sizeof(float) ? 4 : 3)
    gather_pixels(const __grid_constant__ Index<float> index, PixelTiles tiles, int lane_bits,
                  Images<T> input, Images<T> output) {
    constexpr int PACK = PER_16_BYTES<T>;
    const PixelCoord pixel = tiles.locate(threadIdx.x >> lane_bits);
    const auto cell_for = [&](int corner) {
        return index.cell_at(pixel.n, pixel.y + 1 - corner / 2, pixel.x + 1 - corner % 2);
    };
    await_previous();
    if (!pixel.exists) return;
    Cell<float> cells[CORNERS];
#pragma unroll
    for (int k = 0; k < CORNERS; k++) cells[k] = index.cells[cell_for(k)];

    const unsigned apart = PACK << lane_bits;
    for (unsigned first = threadIdx.x * PACK % apart; first < index.channels;
         first += PACKS * apart) {
        Sums<T> sums{.first = first, .apart = apart, .channels = index.channels};
#pragma unroll
        for (int k = 0; k < CORNERS; k++)
            if (cells[k].count > LONGEST_LIST)
                sums.add_record(index.sums + index.record(index.record_of[cell_for(k)]), k);
            else
                sums.add_list(index, input, pixel.n, cells[k], k);
        const Divisor<float> divisor(index, sums.weight);
#pragma unroll
        for (int i = 0; i < PACKS; i++) {
#pragma unroll
            for (float &sum : sums.of[i]) sum = divisor.divide(sum);
            if (sums.has(i))
                Words<T, PACK, Reuse::NONE>::store(
                    output.at(pixel.n, first + i * apart, pixel.y, pixel.x), sums.of[i]);
        }
    }
}

int pack_of(const avk_call *call) {
    return 16 / int(avk_dtype_size(call->dtype));
}

int lane_bits_for(const avk_call *call, const avk_tensor &input) {
    return bits_for(avk_min(avk_ceil_div(input.shape[1], PACKS * pack_of(call)), WARP));
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_desc>(call);
    return fits_words(call, {&op.input}) && fits_images({&op.input, &op.output}) &&
           has_channel_packs(op.input, pack_of(call)) &&
           has_channel_packs(op.output, pack_of(call));
}

size_t workspace(const avk_call *call) {
    return lists_kernel.workspace(call);
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_softsplat_desc>(call);
    Arena arena{call->workspace};
    const Index<float> index(op, op.input.shape[1], arena);
    AVK_TRY(build_lists(call, index));
    AVK_TRY(sum_overflow(call, index, op.input));
    const int lane_bits = lane_bits_for(call, op.input);
    const PixelTiles tiles(op.output, THREADS >> lane_bits, TILE_WIDTH);
    return with_storage_type(call->dtype, [&](auto type) {
        return launch(call, gather_pixels<decltype(type)>,
                      {.grid = unsigned(tiles.count), .block = THREADS, .awaits_previous = true},
                      index, tiles, lane_bits, op.input, op.output);
    });
}

constexpr avk_operand_layout MOTION[] = {
    {"flow", AVK_ANY_STRIDES}, {"metric", AVK_ANY_STRIDES}, {}};

} // namespace pixels

const avk_kernel pixels_kernel{
    .name = "pixels",
    .layout = AVK_UNIT_CHANNELS,
    .accepts = pixels::accepts,
    .workspace = pixels::workspace,
    .run = pixels::run,
    .except = pixels::MOTION,
};

} // namespace avk::softsplat
