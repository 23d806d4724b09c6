// The main loop of the Snake's `runs` kernels, which keep every intermediate value in registers.
//
// Each row is cut into runs of RUN samples, which start on the output's 16-byte boundaries, so a
// row's first and last run may be partial. The runs are numbered through all the rows, channel by
// channel. In one iteration a warp takes 32 consecutive runs, one a lane, whatever rows they belong
// to: short rows fill a warp as long ones do. A lane gets the filters' halos from its neighbours by
// shuffle. The outer two lanes only feed halos, so iterations overlap by two runs. A warp loads for
// its next iteration before it computes this one.
#pragma once

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/ops/alias_free_snake/problem.cuh"

namespace avk::alias_free_snake {

constexpr int WARPS = 4, THREADS = WARPS * WARP;
constexpr int ITERATION_RUNS = WARP - 2;
constexpr int SAMPLE_HALO = 3, UPSAMPLED_HALO = 5;

// The numbering of a problem's runs.
struct Runs {
    int64_t length, per_row, per_channel, count;

    // `anchor` is the tensor whose boundaries the runs follow.
    Runs(const avk_tensor &anchor, int run) : length(anchor.shape[2]) {
        const int per_16_bytes = 16 / int(avk_dtype_size(avk_dtype(anchor.dtype)));
        const int most_lead = avk_rows_aligned(&anchor, 16) ? 0 : per_16_bytes - 1;
        per_row = avk_ceil_div(most_lead + length, run);
        per_channel = per_row * anchor.shape[0];
        count = per_channel * anchor.shape[1];
    }
    bool fit_kernel() const { return count <= INT32_MAX; }
    int64_t iterations() const { return avk_ceil_div(count, ITERATION_RUNS); }
};

// Where a lane's run is.
template <typename T, int RUN, int INPUTS>
struct ThreadCoord : Ends<RUN> {
    const T *inputs[INPUTS];
    T *output;
    unsigned index, channel;

    __device__ bool starts_row() const { return this->first >= 0; }
    __device__ bool ends_row() const { return this->last < RUN; }
    // Whether the lane's results count.
    __device__ bool is_inner() const {
        return threadIdx.x % WARP - 1 < ITERATION_RUNS && !this->is_empty();
    }

    __device__ void load(const Source<T> *sources, Words<T, RUN> *runs) const {
#pragma unroll
        for (int i = 0; i < INPUTS; i++)
            runs[i] = Words<T, RUN>::load(sources[i], inputs[i], *this);
    }
    __device__ void store(const float *values) const {
        if (is_inner()) Words<T, RUN>::store(output, values, *this);
    }
};

// A lane's N values, at 0 to N - 1, between those of its neighbours.
template <int N, int HALO>
struct Window {
    float values[HALO + N + HALO];

    __device__ float &operator[](int i) { return values[HALO + i]; }
    __device__ float operator[](int i) const { return values[HALO + i]; }
    __device__ static constexpr bool holds(int i) { return i >= -HALO && i < N + HALO; }

    // Repeats the values at `first`, which is below LEAD, and at `last` out to the lane's ends.
    template <int LEAD>
    __device__ void repeat_ends(int first, int last) {
#pragma unroll
        for (int i = 1; i < N; i++)
            if (i > last) (*this)[i] = (*this)[i - 1];
#pragma unroll
        for (int i = LEAD - 2; i >= 0; i--)
            if (i < first) (*this)[i] = (*this)[i + 1];
    }

    // Where the row has no such neighbour, the halo is `before` or `after`.
    template <typename ThreadCoord>
    __device__ void fetch_halos(const ThreadCoord &coord, float before, float after) {
#pragma unroll
        for (int i = 0; i < HALO; i++) {
            const float left = __shfl_up_sync(ALL_LANES, (*this)[N - HALO + i], 1);
            const float right = __shfl_down_sync(ALL_LANES, (*this)[i], 1);
            (*this)[i - HALO] = coord.starts_row() ? before : left;
            (*this)[N + i] = coord.ends_row() ? after : right;
        }
    }
    template <typename ThreadCoord>
    __device__ void fetch_clamped_halos(const ThreadCoord &coord) {
        fetch_halos(coord, (*this)[0], (*this)[N - 1]);
    }
};

template <int RUN>
using Samples = Window<RUN, SAMPLE_HALO>;
template <int RUN>
using Upsampled = Window<2 * RUN, UPSAMPLED_HALO>;

template <typename T, int RUN>
__device__ __forceinline__ Samples<RUN> widen(const Words<T, RUN> &run) {
    Samples<RUN> samples;
#pragma unroll
    for (int i = 0; i < RUN; i++) samples[i] = run[i];
    return samples;
}

// Its two methods are each other's transposes. Both take 0 for what lies outside the window.
struct Filter {
    float taps[TAPS];

    // Lane k brings tap k.
    __device__ explicit Filter(float tap) {
#pragma unroll
        for (int k = 0; k < TAPS; k++) taps[k] = __shfl_sync(ALL_LANES, tap, k);
    }

    template <typename Window>
    __device__ float upsample(const Window &samples, int m) const {
        float sum = 0;
#pragma unroll
        for (int k = 0; k < TAPS; k++)
            if ((m + CENTRE - k) % 2 == 0 && samples.holds((m + CENTRE - k) / 2))
                sum += taps[k] * samples[(m + CENTRE - k) / 2];
        return sum;
    }

    template <typename Window>
    __device__ float downsample(const Window &upsampled, int t) const {
        float sum = 0;
#pragma unroll
        for (int k = 0; k < TAPS; k++)
            if (upsampled.holds(2 * t + k - CENTRE)) sum += taps[k] * upsampled[2 * t + k - CENTRE];
        return sum;
    }
};

// A parameter's bits. Converting them waits for their load, so a lane asks for all of its own
// first.
struct Stored {
    unsigned bits;
    int dtype;

    __device__ static Stored load(const AnyView<float> &view, unsigned i) {
        const int64_t at = view.offset(i);
        return {view.dtype == AVK_FLOAT32 ? static_cast<const unsigned *>(view.data)[at]
                                          : static_cast<const uint16_t *>(view.data)[at],
                view.dtype};
    }
    __device__ static Stored load_tap(const AnyView<float> &filter, int k) {
        if (filter) return load(filter, k);
        return {__float_as_uint(Parameters<float>::default_tap(k)), AVK_FLOAT32};
    }
    __device__ float value() const {
        if (dtype == AVK_FLOAT16) return __half2float(__ushort_as_half(bits));
        return __uint_as_float(dtype == AVK_BFLOAT16 ? bits << 16 : bits);
    }
};

// The parameters, as a lane holds them for its present channel.
struct Activation {
    Filter up, down;
    float a, inverse_b;

    __device__ void set_channel(const Parameters<float> &parameters, Stored alpha, Stored beta) {
        a = parameters.scale(alpha.value());
        inverse_b = __fdividef(1, parameters.b_from(beta.value()));
    }
};

template <typename T, int RUN, int INPUTS>
struct Mainloop {
    using ThreadCoord = alias_free_snake::ThreadCoord<T, RUN, INPUTS>;

    Source<T> inputs[INPUTS];
    View<T> anchor; // the output, if there is one
    Parameters<float> parameters;
    Runs runs;
    int warp_iterations;
    int block_channels = 0; // if each block keeps to so many whole channels
    unsigned block_runs = block_channels ? block_channels * unsigned(runs.per_channel)
                                         : WARPS * warp_iterations * ITERATION_RUNS;
    FastDivmod per_row{runs.per_row}, per_channel{runs.per_channel};

    Launch grid() const {
        return {.grid = unsigned(avk_ceil_div(runs.count, block_runs)),
                .block = THREADS,
                .awaits_previous = true};
    }

    // The end of the runs that this block sees.
    __device__ unsigned limit() const {
        return min(block_channels ? (blockIdx.x + 1) * block_runs : ~0u, unsigned(runs.count));
    }

    __device__ ThreadCoord locate(unsigned index) const {
        const bool exists = index < limit();
        unsigned c = exists ? index : 0;
        unsigned n = per_channel.divmod(c);
        const unsigned run = per_row.divmod(n);
        T *row = anchor.at(n, c);
        const int64_t t = int64_t(run) * RUN - lead_of<PER_16_BYTES<T>>(row);
        ThreadCoord coord{Ends<RUN>::of(t, runs.length), {}, row + t, index, c};
#pragma unroll
        for (int i = 0; i < INPUTS; i++) coord.inputs[i] = inputs[i].at(n, c) + t;
        if (!exists) coord.last = -1;
        return coord;
    }

    __device__ ThreadCoord advance(ThreadCoord coord) const {
        constexpr int STEP = ITERATION_RUNS * RUN;
        coord.index += ITERATION_RUNS;
        if (coord.last < STEP) return locate(coord.index);
        coord.first -= STEP, coord.last -= STEP, coord.output += STEP;
#pragma unroll
        for (const T *&input : coord.inputs) input += STEP;
        return coord;
    }

    // Calls body(coord, samples of each input, activation) in each of this warp's iterations.
    template <typename Body>
    __device__ void for_each_iteration(const Body &body) const {
        const unsigned lane = threadIdx.x % WARP;
        // The shuffle shows the compiler that a warp's lanes loop together.
        const unsigned warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
        const unsigned start = blockIdx.x * block_runs + warp * warp_iterations * ITERATION_RUNS;
        const unsigned end = min(start + warp_iterations * ITERATION_RUNS, limit());
        ThreadCoord coord = locate(start + lane - 1);
        await_previous();
        Words<T, RUN> loaded[INPUTS];
        coord.load(inputs, loaded);
        const Stored up = Stored::load_tap(parameters.up, lane % TAPS),
                     down = Stored::load_tap(parameters.down, lane % TAPS),
                     alpha = Stored::load(parameters.alpha, coord.channel),
                     beta = Stored::load(parameters.beta, coord.channel);
        Activation activation{Filter(UPSAMPLING_GAIN * up.value()), Filter(down.value())};
        activation.set_channel(parameters, alpha, beta);

        for (unsigned next = start + ITERATION_RUNS; next < end + ITERATION_RUNS;
             next += ITERATION_RUNS) {
            Samples<RUN> samples[INPUTS];
#pragma unroll
            for (int i = 0; i < INPUTS; i++) samples[i] = widen(loaded[i]);
            const ThreadCoord present = coord;
            if (next < end) {
                coord = advance(coord);
                coord.load(inputs, loaded);
            }
            body(present, samples, activation);
            if (coord.channel != present.channel)
                activation.set_channel(parameters, Stored::load(parameters.alpha, coord.channel),
                                       Stored::load(parameters.beta, coord.channel));
        }
    }
};

// More iterations spread a warp's set-up over more work, but leave a longer tail. Up to `most`,
// this takes as many as fill whole waves of `blocks` blocks on each multiprocessor.
inline int warp_iterations_for(const avk_call *call, const Runs &runs, int blocks, int most) {
    const int64_t each =
        avk_ceil_div(runs.iterations(), device_of(call).multiprocessors * blocks * WARPS);
    return int(avk_ceil_div(each, avk_ceil_div(each, most)));
}

} // namespace avk::alias_free_snake
