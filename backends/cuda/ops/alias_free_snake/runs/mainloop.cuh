// The main loop of the Snake's `runs` kernels, which keep every intermediate value in registers.
//
// Each row is cut into runs of RUN samples, which start on the output's 16-byte boundaries, so a
// row's first and last run may be partial. The runs are numbered through all the rows, channel by
// channel. In one iteration a warp takes 32 consecutive runs, one a lane, whatever rows they belong
// to: short rows fill a warp as long ones do. A lane gets the filters' halos from its neighbours by
// shuffle. Two or three outer lanes only feed halos, so iterations overlap by as many runs. A warp
// loads for its next iteration before it computes this one.
#pragma once

#include "backends/cuda/device/divmod.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/ops/alias_free_snake/problem.cuh"

namespace avk::alias_free_snake {

constexpr int WARPS = 4, THREADS = WARPS * WARP;

// An avk_causal, in one direction. With both filters causal, the halos reach two runs to one side.
template <int CAUSAL, bool IS_BACKWARD>
struct Form {
    static constexpr int UP = AVK_UP_CENTRE(CAUSAL), DOWN = AVK_DOWN_CENTRE(CAUSAL);
    static constexpr bool PADS_WITH_ZEROS = CAUSAL == AVK_CAUSAL_BOTH;
    static constexpr int FIRST_LANE = PADS_WITH_ZEROS && !IS_BACKWARD ? 2 : 1;
    static constexpr int ITERATION_RUNS = WARP - (PADS_WITH_ZEROS && IS_BACKWARD ? 3 : 2);
};

// Calls `body` with a value of the Form.
template <bool IS_BACKWARD, typename Body>
auto with_form(int64_t causal, const Body &body) {
    if (causal == AVK_CAUSAL_DOWN) return body(Form<AVK_CAUSAL_DOWN, IS_BACKWARD>{});
    if (causal == AVK_CAUSAL_BOTH) return body(Form<AVK_CAUSAL_BOTH, IS_BACKWARD>{});
    return body(Form<AVK_CAUSAL_NONE, IS_BACKWARD>{});
}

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
};

// Where a lane's run is.
template <typename T, typename Form, int RUN, int INPUTS>
struct ThreadCoord : Ends<RUN> {
    const T *inputs[INPUTS];
    T *output;
    unsigned index, channel;

    __device__ bool starts_row() const { return this->first >= 0; }
    __device__ bool ends_row() const { return this->last < RUN; }
    // Whether the lane's results count.
    __device__ bool is_inner() const {
        return threadIdx.x % WARP - Form::FIRST_LANE < Form::ITERATION_RUNS && !this->is_empty();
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
template <int N, int LEFT, int RIGHT>
struct Window {
    float values[LEFT + N + RIGHT];

    Window() = default;
    template <typename T>
    __device__ explicit Window(const Words<T, N> &run) {
#pragma unroll
        for (int i = 0; i < N; i++) (*this)[i] = run[i];
    }
    __device__ float &operator[](int i) { return values[LEFT + i]; }
    __device__ float operator[](int i) const { return values[LEFT + i]; }
    __device__ static constexpr bool holds(int i) { return i >= -LEFT && i < N + RIGHT; }

    __device__ void fill_outside(const Ends<N> &ends, float value) {
#pragma unroll
        for (int i = 0; i < N; i++)
            if (!ends.holds(i)) (*this)[i] = value;
    }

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
        for (int i = 0; i < LEFT; i++) {
            const float left = __shfl_up_sync(ALL_LANES, (*this)[N - LEFT + i], 1);
            (*this)[i - LEFT] = coord.starts_row() ? before : left;
        }
#pragma unroll
        for (int i = 0; i < RIGHT; i++) {
            const float right = __shfl_down_sync(ALL_LANES, (*this)[i], 1);
            (*this)[N + i] = coord.ends_row() ? after : right;
        }
    }
    template <typename ThreadCoord>
    __device__ void fetch_clamped_halos(const ThreadCoord &coord) {
        fetch_halos(coord, (*this)[0], (*this)[N - 1]);
    }
};

// What a filter with this centre reads, as it upsamples and as it downsamples.
template <int RUN, int CENTRE>
using Samples = Window<RUN, (TAPS - 1 - CENTRE) / 2, (CENTRE + 1) / 2>;
template <int RUN, int CENTRE>
using Upsampled = Window<2 * RUN, CENTRE, (CENTRE < TAPS - 2 ? TAPS - 2 - CENTRE : 0)>;

// Its two methods are each other's transposes. Both take 0 for what lies outside the window.
template <int CENTRE>
struct Filter {
    float taps[TAPS];

    // Lane k brings tap k.
    __device__ explicit Filter(float tap) {
#pragma unroll
        for (int k = 0; k < TAPS; k++) taps[k] = __shfl_sync(ALL_LANES, tap, k);
    }

    template <typename Window>
    __device__ float upsample(const Window &samples, int m, float sum = 0) const {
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
template <typename Form>
struct Activation {
    Filter<Form::UP> up;
    Filter<Form::DOWN> down;
    float a, inverse_b, bias;
    float starts[2]; // the bias through the even and the odd taps, so that it costs no addition

    __device__ void set_channel(const Parameters<float> &parameters, const Stored (&stored)[3]) {
        a = parameters.scale(stored[0].value());
        inverse_b = __fdividef(1, parameters.b_from(stored[1].value()));
        bias = stored[2].value(), starts[0] = starts[1] = 0;
#pragma unroll
        for (int k = 0; k < TAPS; k++) starts[k % 2] += bias * up.taps[k];
    }

    // The input's run with its halos, before the bias.
    template <typename T, int RUN, typename ThreadCoord>
    __device__ Samples<RUN, Form::UP> padded(const Words<T, RUN> &run,
                                             const ThreadCoord &coord) const {
        Samples<RUN, Form::UP> x(run);
        if constexpr (Form::PADS_WITH_ZEROS) {
            if (coord.is_partial()) x.fill_outside(coord, -bias);
            x.fetch_halos(coord, -bias, -bias);
        } else {
            if (coord.is_partial())
                x.template repeat_ends<PER_16_BYTES<T>>(coord.first, coord.last);
            x.fetch_clamped_halos(coord);
        }
        return x;
    }

    template <typename Window>
    __device__ float upsampled(const Window &x, int m) const {
        return up.upsample(x, m, starts[(m + Form::UP) % 2]);
    }
};

template <typename T, typename Form, int RUN, int INPUTS>
struct Mainloop {
    using ThreadCoord = alias_free_snake::ThreadCoord<T, Form, RUN, INPUTS>;
    static constexpr int ITERATION_RUNS = Form::ITERATION_RUNS;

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

    __device__ void load_channel(Stored (&stored)[3], unsigned c) const {
        stored[0] = Stored::load(parameters.alpha, c), stored[1] = Stored::load(parameters.beta, c);
        stored[2] = parameters.bias ? Stored::load(parameters.bias, c) : Stored{};
    }

    // Calls body(coord, run of each input, activation) in each of this warp's iterations.
    template <typename Body>
    __device__ void for_each_iteration(const Body &body) const {
        const unsigned lane = threadIdx.x % WARP;
        // The shuffle shows the compiler that a warp's lanes loop together.
        const unsigned warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
        const unsigned start = blockIdx.x * block_runs + warp * warp_iterations * ITERATION_RUNS;
        const unsigned end = min(start + warp_iterations * ITERATION_RUNS, limit());
        ThreadCoord coord = locate(start + lane - Form::FIRST_LANE);
        await_previous();
        Words<T, RUN> loaded[INPUTS];
        coord.load(inputs, loaded);
        const Stored up = Stored::load_tap(parameters.up, lane % TAPS),
                     down = Stored::load_tap(parameters.down, lane % TAPS);
        Stored stored[3];
        load_channel(stored, coord.channel);
        Activation<Form> activation{Filter<Form::UP>(UPSAMPLING_GAIN * up.value()),
                                    Filter<Form::DOWN>(down.value())};
        activation.set_channel(parameters, stored);

        for (unsigned next = start + ITERATION_RUNS; next < end + ITERATION_RUNS;
             next += ITERATION_RUNS) {
            Words<T, RUN> samples[INPUTS];
#pragma unroll
            for (int i = 0; i < INPUTS; i++) samples[i] = loaded[i];
            const ThreadCoord present = coord;
            if (next < end) {
                coord = advance(coord);
                coord.load(inputs, loaded);
            }
            body(present, samples, activation);
            if (coord.channel == present.channel) continue;
            load_channel(stored, coord.channel);
            activation.set_channel(parameters, stored);
        }
    }
};

// More iterations spread a warp's set-up over more work, but leave a longer tail. Up to `most`,
// this takes as many as fill whole waves of `blocks` blocks on each multiprocessor.
inline int warp_iterations_for(const avk_call *call, int64_t iterations, int blocks, int most) {
    const int64_t each = avk_ceil_div(iterations, device_of(call).multiprocessors * blocks * WARPS);
    return int(avk_ceil_div(each, avk_ceil_div(each, most)));
}

} // namespace avk::alias_free_snake
