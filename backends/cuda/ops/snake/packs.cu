// output = u + sin^2(a u) / b, for u = input + bias. Memory is the only cost.
//
// Block:  consecutive packs, through as many lines as they reach. A line runs along time, or across
//         the channels where those are last.
// Thread: a few packs of 16 bytes, a block's width apart, all loaded before it computes.
// Shared: none.
#include "backends/cuda/ops/snake/problem.cuh"

namespace avk::snake {
namespace packs {

// Of a thread. Along a row they share one channel's constants.
constexpr int packs_each(bool channels_last) {
    return channels_last ? 1 : 2;
}

// The tensors with their lines last.
struct Lines {
    avk_tensor input, output;
    bool channels_last;
    int64_t count; // of packs

    explicit Lines(const avk_snake_desc &op)
        : input(op.input), output(op.output),
          channels_last(op.output.strides[1] == 1 && op.output.shape[1] > 1) {
        if (channels_last) avk_move_dim(&input, 1, 2), avk_move_dim(&output, 1, 2);
        count = packs_per_line(output) * output.shape[0] * output.shape[1];
    }
};

template <typename T>
struct Problem {
    Source<T> input;
    View<T> output;
    Parameters<float> parameters;
    FastDivmod per_line, lines;
    int64_t length;
    unsigned count;
};

template <typename T, bool CHANNELS_LAST, int EACH = packs_each(CHANNELS_LAST)>
__global__ void __launch_bounds__(THREADS) snake_packs(const __grid_constant__ Problem<T> p) {
    constexpr int PACK = PER_16_BYTES<T>;
    Words<T, PACK> inputs[EACH];
    Ends<PACK> ends[EACH];
    T *outputs[EACH];
    int channels[EACH];
    await_previous();
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const unsigned index = (blockIdx.x * EACH + i) * THREADS + threadIdx.x;
        unsigned n = min(index, p.count - 1);
        const unsigned pack = p.per_line.divmod(n), line = p.lines.divmod(n);
        const int64_t at = int64_t(pack) * PACK - lead_of<PACK>(p.output.at(n, line));
        ends[i] = Ends<PACK>::of(at, index < p.count ? p.length : 0);
        outputs[i] = p.output.at(n, line) + at, channels[i] = CHANNELS_LAST ? int(at) : int(line);
        if (index >= p.count) ends[i].last = -1;
        inputs[i] = Words<T, PACK>::load(p.input, p.input.at(n, line) + at, ends[i]);
    }
    Channel<float> channel{};
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        if (!CHANNELS_LAST && (i == 0 || channels[i] != channels[i - 1]))
            channel = p.parameters.channel(channels[i]);
        float values[PACK];
#pragma unroll
        for (int k = 0; k < PACK; k++) {
            if (CHANNELS_LAST && ends[i].holds(k)) channel = p.parameters.channel(channels[i] + k);
            values[k] = channel.forward(inputs[i][k]);
        }
        Words<T, PACK>::store(outputs[i], values, ends[i]);
    }
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_snake_desc>(call);
    const Lines lines(op);
    return call->dtype != AVK_FLOAT64 && lines.input.strides[2] == 1 &&
           lines.output.strides[2] == 1 && avk_max(lines.count, op.input.shape[1]) <= INT32_MAX / 2;
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_snake_desc>(call);
    const Lines lines(op);
    return with_storage_type(call->dtype, [&](auto type) {
        using T = decltype(type);
        const Problem<T> p{.input = lines.input,
                           .output = lines.output,
                           .parameters = Parameters<float>(op),
                           .per_line = FastDivmod(packs_per_line(lines.output)),
                           .lines = FastDivmod(lines.output.shape[1]),
                           .length = lines.output.shape[2],
                           .count = unsigned(lines.count)};
        const int each = packs_each(lines.channels_last);
        const auto kernel = lines.channels_last ? snake_packs<T, true> : snake_packs<T, false>;
        return launch(call, kernel,
                      {.grid = unsigned(avk_ceil_div(lines.count, each * THREADS)),
                       .block = THREADS,
                       .awaits_previous = true},
                      p);
    });
}

} // namespace packs

const avk_kernel packs_kernel{
    .name = "packs",
    .layout = AVK_ANY_STRIDES,
    .accepts = packs::accepts,
    .run = packs::run,
};

} // namespace avk::snake
