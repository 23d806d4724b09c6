// Runs of elements that are loaded long before they are used, and may be cut short by a row's ends.
#pragma once

#include "backends/cuda/device/view.cuh"

namespace avk {

// Whether data will be wanted again. What is used once leaves the caches first.
enum class Reuse { LIKELY, NONE };

// The type in which BYTES bytes move, up to 16 at a time.
template <int BYTES>
using Unit = std::conditional_t<
    BYTES >= 16, uint4,
    std::conditional_t<BYTES == 8, uint2, std::conditional_t<BYTES == 4, unsigned, uint16_t>>>;

// A row's first and last element, counted from the start of a run of N. last < 0: an empty run.
template <int N>
struct Ends {
    int first, last;

    // For the run that starts at element `at`, which may be negative, of a row of `length`.
    __device__ static Ends of(int64_t at, int64_t length) {
        constexpr int64_t FAR = 1 << 30;
        return {-int(min(at, FAR)), int(min(length - 1 - at, FAR))};
    }
    __device__ bool is_partial() const { return first > 0 || last < N - 1; }
    __device__ bool is_empty() const { return last < 0; }
    __device__ bool holds(int i) const { return i >= first && i <= last; }
};

// The elements by which `at` is past a boundary of N elements.
template <int N, typename T>
__device__ __forceinline__ int lead_of(const T *at) {
    return int(reinterpret_cast<uintptr_t>(at) / sizeof(T) % N);
}

// An input that knows where its memory ends, so that a partial run can be loaded whole.
template <typename T>
struct Source : View<const T> {
    const T *end;

    Source(const avk_tensor &tensor)
        : View<const T>(tensor), end(&this->data[avk_span_bytes(&tensor) / int64_t(sizeof(T))]) {}
    __device__ bool holds(const T *from, int count) const {
        return from >= this->data && from + count <= end;
    }
};

// N elements as they lie in memory. The compiler splits a Pack of halves right behind its load, and
// so waits for it there; these words it leaves alone until an element is read.
template <typename T, int N, Reuse REUSE = Reuse::LIKELY>
struct Words {
    using Access = Unit<sizeof(T) * N>;
    static constexpr int PER_ACCESS = sizeof(Access) / sizeof(T), PER_WORD = 4 / sizeof(T);

    unsigned words[(N + PER_WORD - 1) / PER_WORD];

    __device__ float operator[](int i) const {
        const unsigned word = words[i / PER_WORD];
        if constexpr (std::is_same_v<T, float>) {
            return __uint_as_float(word);
        } else if constexpr (std::is_same_v<T, __half>) {
            const __half2 pair = *reinterpret_cast<const __half2 *>(&word);
            return i % 2 ? __high2float(pair) : __low2float(pair);
        } else {
            return __uint_as_float(i % 2 ? word & 0xffff0000 : word << 16);
        }
    }

    // From an address that is aligned for Access.
    __device__ static Words load(const T *from) {
        Words run;
#pragma unroll
        for (int i = 0; i < N; i += PER_ACCESS) {
            const Access part = read<Access>(from + i);
            if constexpr (sizeof part < sizeof(unsigned))
                run.words[0] = part;
            else
                memcpy(&run.words[i / PER_WORD], &part, sizeof part);
        }
        return run;
    }

    // From anywhere in a row of `source`. What lies beyond the row's ends is rubbish.
    __device__ static Words load(const Source<T> &source, const T *from, Ends<N> ends) {
        if (ends.is_partial() && !source.holds(from, N))
            return gather([&](int i) { return ends.holds(i) ? from + i : source.data; });
        if (lead_of<PER_ACCESS>(from) == 0) return load(from);
        return gather([&](int i) { return from + i; });
    }

    // Rounds N floats, and stores them at an address that is aligned for Access.
    __device__ static void store(T *to, const float *values) {
        const Pack<T, N> pack = round_pack<N, T>(values);
#pragma unroll
        for (int i = 0; i < N; i += PER_ACCESS) write<Access>(to + i, pack.at + i);
    }

    // The same for those within the row.
    __device__ static void store(T *to, const float *values, Ends<N> ends) {
        if (!ends.is_partial()) return store(to, values);
        if (ends.is_empty()) return;
        const unsigned wanted = (2u << min(ends.last, N - 1)) - (1u << max(ends.first, 0));
        store_pieces<PER_ACCESS>(to, round_pack<N, T>(values), wanted);
    }

  private:
    template <typename U>
    __device__ static U read(const T *from) {
        const U *at = reinterpret_cast<const U *>(from);
        __builtin_assume(__isGlobal(at));
        return REUSE == Reuse::NONE ? __ldcs(at) : *at;
    }

    // As intrinsics, stores are safe from being split.
    template <typename U>
    __device__ static void write(T *to, const T *from) {
        U part;
        memcpy(&part, from, sizeof part);
        if (REUSE == Reuse::NONE)
            __stcs(reinterpret_cast<U *>(to), part);
        else
            __stwb(reinterpret_cast<U *>(to), part);
    }

    // Stores the elements whose bits are set, in the widest pieces that it can: to L2 a narrow
    // store costs as much as a wide one.
    template <int WIDTH>
    __device__ static void store_pieces(T *to, const Pack<T, N> &pack, unsigned wanted) {
#pragma unroll
        for (int i = 0; i < N; i += WIDTH) {
            const unsigned piece = ((1u << WIDTH) - 1) << i;
            if (~wanted & piece) continue;
            write<Unit<sizeof(T) * WIDTH>>(to + i, pack.at + i);
            wanted &= ~piece;
        }
        if constexpr (WIDTH > 1) store_pieces<WIDTH / 2>(to, pack, wanted);
    }

    template <typename Address>
    __device__ static Words gather(const Address &address) {
        Words run{};
#pragma unroll
        for (int i = 0; i < N; i++)
            run.words[i / PER_WORD] |= unsigned(read<Unit<sizeof(T)>>(address(i)))
                                       << i % PER_WORD * 16;
        return run;
    }
};

} // namespace avk
