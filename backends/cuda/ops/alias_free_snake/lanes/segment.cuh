// What the Snake's `lanes` kernels share. They serve channels-last data, so neighbouring lanes have
// neighbouring channels, and each walks a segment of its row with the filters' windows in
// registers.
//
// The step that takes in sample i gives the upsampled values 2i - U and 2i - U + 1, where U is the
// up filter's centre. A segment begins with a few steps that only fill the windows.
#pragma once

#include <initializer_list>

#include "backends/cuda/device/planes.cuh"
#include "backends/cuda/ops/alias_free_snake/problem.cuh"

namespace avk::alias_free_snake::lanes {

constexpr int THREADS = 128, HALF = TAPS / 2;

// The numbering of the threads: channels, then segments, then the batch.
struct Segments {
    int length, each;
    FastDivmod channels, per_row;
    int64_t count;

    // A segment with its `warm_up` is whole iterations of `steps`. Segments fill whole waves of
    // `blocks` on each multiprocessor.
    Segments(const avk_call *call, const avk_tensor &x, int steps, int warm_up, int blocks)
        : length(int(x.shape[2])), each(choose(call, x, steps, warm_up, blocks)),
          channels(x.shape[1]), per_row(avk_ceil_div(length, each)),
          count(x.shape[0] * x.shape[1] * per_row.value) {}

    static int choose(const avk_call *call, const avk_tensor &x, int steps, int warm_up,
                      int blocks) {
        constexpr int SHORTEST = 16, LONGEST = 300;
        const int64_t all =
            avk_ceil_div(avk_element_count(&x), device_of(call).multiprocessors * blocks * THREADS);
        const int64_t even = avk_ceil_div(all, avk_ceil_div(all, LONGEST));
        return int(avk_round_up(avk_max(even, SHORTEST) + warm_up, steps) - warm_up);
    }

    Launch launch() const {
        return {.grid = unsigned(avk_ceil_div(count, THREADS)),
                .block = THREADS,
                .awaits_previous = true};
    }
};

inline bool fits_segments(const avk_call *call, std::initializer_list<const avk_tensor *> tensors) {
    for (const avk_tensor *t : tensors)
        if (avk_present(t) &&
            (t->shape[2] > INT32_MAX / 4 || t->strides[2] > INT32_MAX / 4 ||
             t->shape[0] * t->shape[1] * avk_ceil_div(t->shape[2], 16) > INT32_MAX))
            return false;
    return call->dtype != AVK_FLOAT64;
}

// A thread's samples, from `first` up to `end`. Threads past the last repeat it.
struct Segment {
    unsigned index, n, c;
    int first, end, length;

    __device__ explicit Segment(const Segments &all)
        : index(blockIdx.x * THREADS + threadIdx.x), n(min(index, unsigned(all.count) - 1)),
          length(all.length) {
        c = all.channels.divmod(n);
        first = int(all.per_row.divmod(n)) * all.each;
        end = min(first + all.each, length);
    }
};

template <typename T>
struct Row {
    T *start;
    unsigned step_bytes;
    int last;

    __device__ Row(const View<T> &tensor, const Segment &segment)
        : start(tensor.at(segment.n, segment.c)),
          step_bytes(unsigned(tensor.stride[2]) * sizeof(T)), last(segment.length - 1) {}
    __device__ T &operator[](int t) const { return *advance(start, t, step_bytes); }
    __device__ Row from(int t) const {
        Row rest = *this;
        rest.start = &(*this)[t], rest.last -= t;
        return rest;
    }
    __device__ T clamped(int t) const { return (*this)[min(max(t, 0), last)]; }
};

// The last N values, of which 0 is the newest.
template <int N>
struct History {
    float at[N] = {};

    __device__ void push(float value) {
#pragma unroll
        for (int i = N - 1; i > 0; i--) at[i] = at[i - 1];
        at[0] = value;
    }
    // Through a filter's even or odd taps, from value `skipped` on.
    __device__ float upsample(const float (&taps)[TAPS], int parity, int skipped = 0) const {
        float sum = taps[parity] * at[skipped];
#pragma unroll
        for (int i = 1; i < HALF; i++) sum = fmaf(taps[2 * i + parity], at[skipped + i], sum);
        return sum;
    }
    __device__ float downsample(const float (&taps)[TAPS]) const {
        float sum = taps[0] * at[TAPS - 1];
#pragma unroll
        for (int k = 1; k < TAPS; k++) sum = fmaf(taps[k], at[TAPS - 1 - k], sum);
        return sum;
    }
};

// A channel's parameters. With ZEROS, both filters are causal, and the input is 0 before the row.
template <bool ZEROS>
struct Channel {
    static constexpr int UP = AVK_UP_CENTRE(ZEROS ? AVK_CAUSAL_BOTH : AVK_CAUSAL_NONE);
    float up[TAPS], down[TAPS], a, inverse_b, bias;

    // The whole warp calls it.
    __device__ Channel(const Parameters<float> &p, unsigned c)
        : a(p.a(c)), inverse_b(1 / p.b(c)), bias(p.bias ? p.bias(c) : 0) {
        const int own = threadIdx.x % WARP % TAPS;
        const float up_tap = p.up_tap(own), down_tap = p.down_tap(own);
#pragma unroll
        for (int k = 0; k < TAPS; k++)
            up[k] = __shfl_sync(ALL_LANES, up_tap, k),
            down[k] = __shfl_sync(ALL_LANES, down_tap, k);
    }

    __device__ float padded(float sample, int t) const {
        return ZEROS && t < 0 ? 0 : sample + bias;
    }

    // The window that precedes the step for sample `next`.
    template <typename T>
    __device__ History<HALF> window_before(const Row<T> &x, int next) const {
        History<HALF> window;
#pragma unroll
        for (int t = -HALF; t < 0; t++) window.push(padded(x.clamped(next + t), next + t));
        return window;
    }
};

} // namespace avk::alias_free_snake::lanes
