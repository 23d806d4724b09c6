// output = activation((input + bias[c]) gain[c] + skip). Memory is the only cost.
//
// Block:  512 consecutive packs, in the output's memory order.
// Thread: two packs of up to 16 bytes, a block's width apart. A pack's elements are neighbouring
//         channels in channels-last, and otherwise of one channel.
// Shared: none.
#include "backends/cuda/ops/conv_epilogue/problem.cuh"

namespace avk::conv_epilogue {
namespace packs {

constexpr int THREADS = 256, EACH = 2;

// The tensors with their channels last if the output's are, and with rows joined where they can be.
struct Ordered {
    avk_tensor input, skip, output;
    bool channels_last;

    explicit Ordered(const avk_conv_epilogue_desc &op)
        : input(op.input), skip(avk_present(&op.skip) ? op.skip : op.input), output(op.output),
          channels_last(is_channels_last(op.output)) {
        bool joins = !channels_last;
        for (const avk_tensor *t : {&input, &skip, &output})
            joins = joins && t->strides[2] == t->shape[3] * t->strides[3];
        for (avk_tensor *t : {&input, &skip, &output}) {
            if (channels_last) avk_move_dim(t, 1, 3);
            if (joins) t->shape[3] *= t->shape[2], t->shape[2] = 1, t->strides[2] = 0;
        }
    }

    bool has_packs(const avk_conv_epilogue_desc &op, int pack) const {
        const int bytes = pack * int(avk_dtype_size(avk_dtype(output.dtype)));
        bool has = output.shape[3] % pack == 0;
        for (const avk_tensor *t : {&input, &skip, &output})
            has = has && t->strides[3] == 1 && avk_rows_aligned(t, bytes);
        for (const avk_tensor *t : {&op.bias, &op.gain, &op.slopes})
            if (channels_last && avk_present(t))
                has = has && t->strides[0] == 1 &&
                      avk_rows_aligned(
                          t, int(avk_min(16, pack * int64_t(avk_dtype_size(avk_dtype(t->dtype))))));
        return has;
    }
};

template <typename T, typename P>
struct Problem {
    Images<const T> input, skip; // in the order of Ordered
    Images<T> output;
    View<const P> bias, gain, slopes;
    FastDivmod second, third, fourth; // the last counts packs
    unsigned count;
    float slope;
    bool channels_last, has_skip, is_relu;

    template <int PACK>
    __device__ Pack<P, PACK> parameter(const View<const P> &view, unsigned c,
                                       float otherwise) const {
        if (PACK > 1 && view && channels_last) return load_pack<PACK>(view.data + c);
        Pack<P, PACK> pack;
        const P value = view ? *view.at(c) : P(otherwise);
#pragma unroll
        for (P &element : pack.at) element = value;
        return pack;
    }
};

template <typename T, typename P, int PACK>
__global__ void __launch_bounds__(THREADS) conv_epilogue_packs(Problem<T, P> p) {
    const unsigned block = blockIdx.x, thread = threadIdx.x;
    const auto index = [=](int i) { return (block * EACH + i) * THREADS + thread; };
    Pack<T, PACK> inputs[EACH], skips[EACH] = {};
    T *outputs[EACH];
    unsigned channels[EACH] = {};
    await_previous();
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        if (index(i) >= p.count) break;
        unsigned n = index(i);
        const unsigned d = p.fourth.divmod(n) * PACK, c = p.third.divmod(n), b = p.second.divmod(n);
        inputs[i] = load_pack<PACK>(p.input.at(n, b, c, d));
        if (p.has_skip) skips[i] = load_pack<PACK>(p.skip.at(n, b, c, d));
        outputs[i] = p.output.at(n, b, c, d);
        channels[i] = p.channels_last ? d : b;
    }
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        if (index(i) >= p.count) break;
        const auto bias = p.template parameter<PACK>(p.bias, channels[i], 0),
                   gain = p.template parameter<PACK>(p.gain, channels[i], 1),
                   slopes = p.template parameter<PACK>(p.slopes, channels[i], 0);
        float values[PACK];
#pragma unroll
        for (int j = 0; j < PACK; j++) {
            const float v =
                fmaf(float(inputs[i].at[j]) + float(bias.at[j]), gain.at[j], skips[i].at[j]);
            values[j] = activated(v, p.slope + float(slopes.at[j]), p.is_relu);
        }
        store_global<PACK>(outputs[i], values);
    }
}

// The type that the parameters share; AVK_ABSENT if they differ.
int parameter_type(const avk_conv_epilogue_desc &op) {
    int type = AVK_ABSENT;
    for (const avk_tensor *t : {&op.bias, &op.gain, &op.slopes}) {
        if (type && avk_present(t) && t->dtype != type) return AVK_ABSENT;
        if (avk_present(t)) type = t->dtype;
    }
    return type ? type : op.input.dtype;
}

bool accepts(const avk_call *call) {
    const auto &op = desc_of<avk_conv_epilogue_desc>(call);
    return fits_images({&op.input, &op.skip, &op.output}) && parameter_type(op) &&
           avk_element_count(&op.output) <= INT32_MAX;
}

avk_status run(const avk_call *call) {
    const auto &op = desc_of<avk_conv_epilogue_desc>(call);
    const Ordered o(op);
    return with_storage_types(call->dtype, parameter_type(op), [&](auto type, auto parameter) {
        using T = decltype(type);
        using P = decltype(parameter);
        constexpr int WIDE = PER_16_BYTES<T>, QUAD = 4;
        const int pack = o.has_packs(op, WIDE) ? WIDE : o.has_packs(op, QUAD) ? QUAD : 1;
        const Problem<T, P> p{.input = o.input,
                              .skip = o.skip,
                              .output = o.output,
                              .bias = op.bias,
                              .gain = op.gain,
                              .slopes = op.slopes,
                              .second = FastDivmod(o.output.shape[1]),
                              .third = FastDivmod(o.output.shape[2]),
                              .fourth = FastDivmod(o.output.shape[3] / pack),
                              .count = unsigned(avk_element_count(&op.output) / pack),
                              .slope = float(op.slope),
                              .channels_last = o.channels_last,
                              .has_skip = avk_present(&op.skip),
                              .is_relu = is_relu(op)};
        const auto kernel = pack == WIDE   ? conv_epilogue_packs<T, P, WIDE>
                            : pack == QUAD ? conv_epilogue_packs<T, P, QUAD>
                                           : conv_epilogue_packs<T, P, 1>;
        return launch(call, kernel,
                      {.grid = unsigned(avk_ceil_div(p.count, EACH * THREADS)),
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

} // namespace avk::conv_epilogue
