// Taps on their way between global memory and registers: a few rows of a strip, in shared memory as
// [row][tap][x]. A run of pixels has 16 spare bytes, which keep the band's accesses free of bank
// conflicts, and a row has room for more taps than there are, which read as zeros.
//
// On Hopper, a tensor whose runs are aligned moves by one bulk copy. Otherwise the threads copy the
// aligned 16-byte chunks that cover each run, so a run may start anywhere in its first chunk. Taps
// that are 8 apart start at the same place, whatever the strides, and those are the ones that one
// thread copies or reads. Where a run's pixels lie apart, as channels-last ones do, elements move
// one by one, 8 taps of 4 pixels to a warp. Pixels outside the image may have any taps.
#pragma once

#include "backends/cuda/ops/sepconv/mma/traits.cuh"

namespace avk::sepconv::mma {

constexpr int CHUNK = 16;

// A tensor of taps, and how it is staged.
template <typename T>
struct Taps : View<T> {
    int count, room, height, width;
    bool bulk;
    // These see the tensor as [n][y][tap][strip][x], so that the spare bytes lie outside it and do
    // not move. A narrower last strip has a map of its own.
    ptx::TensorMap whole_strips{}, last_strip{};

    Taps(const avk_tensor &tensor, int room, int strip_width, int rows, bool may_be_bulk)
        : View<T>(tensor), count(int(tensor.shape[1])), room(room), height(int(tensor.shape[2])),
          width(int(tensor.shape[3])) {
        const int64_t strips = width / strip_width;
        const auto describe = [&](ptx::TensorMap &map, int64_t first, int64_t many, int64_t each) {
            const int64_t shape[] = {each, many, count, height, tensor.shape[0]};
            const int64_t strides[] = {1, strip_width, this->stride[1], this->stride[2],
                                       this->stride[0]};
            const int box[] = {strip_width + CHUNK / int(sizeof(T)), 1, room, rows, 1};
            return each == 0 || many == 0 ||
                   ptx::describe_tensor(map, this->data + first * strip_width, tensor.dtype, shape,
                                        strides, box);
        };
        bulk = may_be_bulk && this->stride[3] == 1 &&
               describe(whole_strips, 0, strips, strip_width) &&
               describe(last_strip, strips, 1, width % strip_width);
    }
};

template <typename T>
__device__ __forceinline__ T *moved(T *pointer, int bytes) {
    return reinterpret_cast<T *>(reinterpret_cast<char *>(pointer) + bytes);
}

template <typename Traits, int ROWS = PATCH>
struct Stage {
    using T = Traits::T;
    static constexpr int PITCH = Traits::WIDTH * sizeof(T) + CHUNK, STRIDE = PITCH / sizeof(T);

    __host__ __device__ static constexpr int bytes(int room) { return ROWS * room * PITCH; }

    static Taps<T> describe(const avk_tensor &tensor, int room, bool may_be_bulk) {
        return {tensor, room, Traits::WIDTH, ROWS, may_be_bulk};
    }

    const Taps<T> &taps;
    const Strip &strip;
    char *shared;
    uint64_t *arrival; // a barrier: the taps have come, or have gone

    __device__ bool bulk() const { return Traits::MAY_BE_BULK && taps.bulk; }
    __device__ bool has_runs() const { return !Traits::BY_PIXEL || taps.stride[3] == 1; }

    // One of these comes first, and a barrier after it.
    __device__ void prepare_to_read() const {
        if (threadIdx.x == 0) ptx::mbarrier_init(arrival, bulk() ? 1 : Traits::THREADS);
        if (bulk()) return;
        for (int i = threadIdx.x; i < bytes(taps.room) / CHUNK; i += Traits::THREADS)
            reinterpret_cast<uint4 *>(shared)[i] = {};
    }

    __device__ void prepare_to_write() const {
        if (threadIdx.x == 0) ptx::mbarrier_init(arrival, 1);
    }

    // Starts copying in the rows from y on, if the strip has them. A barrier must come
    // before they are read.
    __device__ void request(int y) const {
        if (y >= strip.bottom) return;
        if (!bulk()) {
            has_runs() ? request_chunks(y) : request_apart(y);
            ptx::mbarrier_arrive_after_cp_async(arrival);
        } else if constexpr (Traits::MAY_BE_BULK) {
            if (threadIdx.x == 0) ptx::tma_load(shared, box_at(y), arrival, bytes(taps.room));
        }
    }

    // Waits for the n-th request.
    __device__ void await(int n) const { ptx::mbarrier_wait(arrival, n); }

    // How many bytes into its place the requested run of a tap in row y starts; tap + 8 k's is
    // alike.
    __device__ int shift(int y, int tap) const {
        if (!has_runs()) return 0;
        const unsigned elements = unsigned(taps.stride[1]) * tap + unsigned(taps.stride[2]) * y;
        return (unsigned(reinterpret_cast<uintptr_t>(taps.at(strip.n))) +
                elements * unsigned(sizeof(T))) %
               CHUNK;
    }

    __device__ const T *run(int y, int row, int tap) const {
        return moved(place(row, tap), shift(y + row, tap));
    }

    // The space for a run.
    __device__ T *place(int row, int tap) const {
        return reinterpret_cast<T *>(shared + (row * taps.room + tap) * PITCH);
    }

    // Writing out: the threads fill the places and call `seal`. After a barrier, `write` stores
    // them in the rows from y on, or adds them. After another, the n-th `reclaim` frees the places.
    __device__ void seal() const {
        if constexpr (Traits::MAY_BE_BULK)
            if (bulk()) ptx::fence_proxy_async();
    }

    __device__ void write(int y, bool adds) const {
        if (!bulk()) {
            has_runs() ? write_elements(y, adds) : write_apart(y, adds);
        } else if constexpr (Traits::MAY_BE_BULK) {
            if (threadIdx.x == 0) ptx::tma_store(box_at(y), shared, adds);
        }
    }

    __device__ void reclaim(int n) const {
        if constexpr (Traits::MAY_BE_BULK)
            if (bulk()) {
                if (threadIdx.x == 0) ptx::tma_store_wait(), ptx::mbarrier_arrive(arrival);
                await(n);
            }
    }

  private:
    __device__ ptx::Box box_at(int y) const {
        const bool whole = strip.width == Traits::WIDTH;
        return {whole ? &taps.whole_strips : &taps.last_strip,
                {0, whole ? strip.x / Traits::WIDTH : 0, 0, y, int(strip.n)}};
    }

    __device__ void request_chunks(int y) const {
        constexpr int LANES = Traits::THREADS / (ROWS * PATCH);
        const int row = threadIdx.x / (PATCH * LANES), tap = threadIdx.x / LANES % PATCH;
        if (y + row >= strip.bottom) return;
        // A chunk may reach past its row, but not before a plane's first or after its last.
        constexpr int EACH = PER_16_BYTES<T>;
        const int adjacent = int(min(taps.stride[2], int64_t(EACH)));
        const int least = -strip.x - (y + row > 0 ? adjacent : 0);
        const int most = taps.width - strip.x + (y + row + 1 < taps.height ? adjacent : 0);
        const int skipped = shift(y + row, tap) / sizeof(T);
        const T *from = taps.at(strip.n, tap, y + row) + strip.x;
        T *to = place(row, tap) + skipped;
        const auto for_each_tap = [&](int x, const auto &copy) {
            const T *source = from + x;
#pragma unroll
            for (int b = 0; b < Traits::BLOCKS; b++, source += PATCH * taps.stride[1])
                if (tap + b * PATCH < taps.count) copy(b, to + x + b * PATCH * STRIDE, source);
        };
#pragma unroll 1
        for (int x = threadIdx.x % LANES * EACH - skipped; x < strip.width; x += LANES * EACH) {
            if (x >= least && x + EACH <= most) {
                for_each_tap(x, [](int, T *target, const T *source) {
                    ptx::cp_async(ptx::shared_address(target), source);
                });
                continue;
            }
#pragma unroll 1
            for (int i = max(x, 0); i < min(x + EACH, strip.width); i++) {
                T values[Traits::BLOCKS] = {};
                for_each_tap(i, [&](int b, T *, const T *source) { values[b] = *source; });
                for_each_tap(i, [&](int b, T *target, const T *) { *target = values[b]; });
            }
        }
    }

    // Calls body(place, element, count) for each of the thread's pixels. Its taps are every 8th.
    template <typename Body>
    __device__ void for_each_pixel(int y, const Body &body) const {
        const int tap = threadIdx.x % PATCH, count = (taps.count - tap + PATCH - 1) / PATCH;
#pragma unroll 1
        for (unsigned pixel = threadIdx.x / PATCH; pixel < ROWS * Traits::WIDTH;
             pixel += Traits::THREADS / PATCH) {
            const int row = pixel / Traits::WIDTH, x = pixel % Traits::WIDTH;
            if (x < strip.width && y + row < strip.bottom)
                body(place(row, tap) + x, taps.at(strip.n, tap, y + row, strip.x + x), count);
        }
    }

    __device__ void request_apart(int y) const {
        for_each_pixel(y, [&](T *to, const T *from, int count) {
            T values[Traits::BLOCKS] = {};
#pragma unroll
            for (int b = 0; b < Traits::BLOCKS; b++, from += PATCH * taps.stride[1]) {
                if (b >= count) break;
                if constexpr (sizeof(T) == sizeof(float))
                    ptx::cp_async_zfill<sizeof(T)>(ptx::shared_address(to + b * PATCH * STRIDE),
                                                   from, sizeof(T));
                else
                    values[b] = *from;
            }
#pragma unroll
            for (int b = 0; b < Traits::BLOCKS; b++)
                if (sizeof(T) < sizeof(float) && b < count) to[b * PATCH * STRIDE] = values[b];
        });
    }

    __device__ void write_apart(int y, bool adds) const {
        for_each_pixel(y, [&](const T *from, T *to, int count) {
#pragma unroll 4
            for (; count > 0; count--, from += PATCH * STRIDE, to += PATCH * taps.stride[1])
                *to = adds ? T(float(*to) + float(*from)) : *from;
        });
    }

    __device__ void write_elements(int y, bool adds) const {
        constexpr int APART = Traits::THREADS / (ROWS * Traits::WIDTH);
        unsigned first = threadIdx.x;
        const int x = divmod(first, unsigned(Traits::WIDTH)), row = divmod(first, unsigned(ROWS));
        if (x >= strip.width || y + row >= strip.bottom) return;
        const T *from = place(row, 0) + x;
        T *to = taps.at(strip.n, first, y + row) + strip.x + x;
#pragma unroll 4
        for (int tap = first; tap < taps.count; tap += APART, to += APART * taps.stride[1])
            *to = adds ? T(float(*to) + float(from[tap * STRIDE])) : from[tap * STRIDE];
    }
};

} // namespace avk::sepconv::mma
