// The stage of mma/stage.cuh for taps that are channels last: 8 rows of a strip, in shared memory
// as they lie in global memory, [row][x][tap].
//
// On Hopper, aligned rows move by a bulk copy each. Otherwise the threads copy the 16-byte chunks
// that lie within a row, and its ends one element at a time.
#pragma once

#include "backends/cuda/device/words.cuh"
#include "backends/cuda/ops/sepconv/mma/band.cuh"

namespace avk::sepconv::mma {

template <typename T>
struct PixelTaps : View<T> {
    int count;
    bool bulk;

    explicit PixelTaps(const avk_tensor &tensor)
        : View<T>(tensor), count(int(tensor.shape[1])),
          bulk((uintptr_t(tensor.data) | tensor.strides[0] * sizeof(T) |
                tensor.strides[2] * sizeof(T) | tensor.shape[3] * count * sizeof(T)) %
                   CHUNK ==
               0) {}
};

// Whether each row's taps lie together.
inline bool has_pixel_rows(const avk_tensor &taps) {
    return taps.shape[3] == 1 || taps.strides[3] == taps.shape[1];
}

template <typename Traits>
struct PixelStage {
    using T = Traits::T;
    static constexpr int EACH = PER_16_BYTES<T>;

    const PixelTaps<T> &taps;
    const Strip &strip;
    char *shared;
    uint64_t *arrival;

    __device__ bool bulk() const { return Traits::MAY_BE_BULK && taps.bulk; }
    __device__ const T *source(int y) const {
        return taps.at(strip.n, 0, y) + int64_t(strip.x) * taps.count;
    }

    // A row starts as far into a chunk as it does in global memory, which is alike in every step.
    __device__ T *place(int row) const {
        const int shift = bulk() ? 0 : lead_of<EACH>(source(row));
        return reinterpret_cast<T *>(shared) + row * (Traits::WIDTH * taps.count + EACH) + shift;
    }

    __device__ void prepare_to_read() const {
        if (threadIdx.x == 0) ptx::mbarrier_init(arrival, bulk() ? PATCH : Traits::THREADS);
    }

    __device__ void request(int y) const {
        if (y >= strip.bottom) return;
        const int length = strip.width * taps.count;
        if (!bulk()) {
            request_chunks(y, length);
            ptx::mbarrier_arrive_after_cp_async(arrival);
        } else if constexpr (Traits::MAY_BE_BULK) {
            const int row = threadIdx.x / WARP;
            if (threadIdx.x % WARP || row >= PATCH) return;
            if (y + row < strip.bottom)
                ptx::bulk_load(place(row), source(y + row), arrival, length * int(sizeof(T)));
            ptx::mbarrier_arrive(arrival);
        }
    }

    __device__ void await(int n) const { ptx::mbarrier_wait(arrival, n); }

    // The thread's part of the band, with zeros around the taps.
    template <bool VERTICAL>
    __device__ void read(T (&band)[4 * Traits::BLOCKS],
                         const Lines<Traits, VERTICAL> &lines) const {
#pragma unroll
        for (int h = 0; h < 2; h++) {
            const T *pixel = place(lines.coord.row(h)) + lines.coord.x * taps.count;
#pragma unroll
            for (int i = 0; i < 2 * Traits::BLOCKS; i++) {
                const int tap = lines.first(h, i % 2) + lines.block(i / 2);
                band[slot(i / 2, h, i % 2)] =
                    unsigned(tap) < unsigned(taps.count) ? pixel[tap] : T{};
            }
        }
    }

  private:
    __device__ void request_chunks(int y, int length) const {
        constexpr int LANES = Traits::THREADS / PATCH;
        const int row = threadIdx.x / LANES, lane = threadIdx.x % LANES;
        if (y + row >= strip.bottom) return;
        const T *from = source(y + row);
        T *to = place(row);
        const int head = min((EACH - lead_of<EACH>(from)) % EACH, length);
        const int tail = length - (length - head) % EACH;
        for (int at = head + lane * EACH; at < tail; at += LANES * EACH)
            ptx::cp_async(ptx::shared_address(to + at), from + at);
        if (const int at = lane < head ? lane : tail + lane - head; at < length) to[at] = from[at];
    }
};

} // namespace avk::sepconv::mma
