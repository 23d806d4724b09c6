// output[c,y,x] = sum over i, j of input[c,y+i,x+j] vertical[i,y,x] horizontal[j,y,x], and its
// gradients, for any strides and type, with plain or compensated sums.
//
// Thread: one element of the result, or one in each of GROUP channels, which then share the loads
//         of the taps. Threads share nothing.
//
// Every sum has two levels, so its error grows with I + J and not with I J.
#include "backends/cuda/ops/sepconv/problem.cuh"

namespace avk::sepconv {

namespace general {

constexpr int THREADS = 256;
constexpr int GROUP = 4; // channels

// A sum of products. Kahan's method carries what each addition rounds off into the next.
template <typename T, bool COMPENSATED>
struct Sum {
    using Storage = T;
    using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
    Real value = 0, excess = 0;

    __device__ void add(Real a, Real b) {
        if (COMPENSATED) {
            const Real term = fma(a, b, -excess), next = value + term;
            excess = (next - value) - term;
            value = next;
        } else {
            value = fma(a, b, value);
        }
    }
};

struct Sizes {
    int64_t channels, height, width;
    int tall, wide;

    Sizes(const avk_tensor &input, const avk_tensor &vertical, const avk_tensor &horizontal)
        : channels(input.shape[1]), height(vertical.shape[2]), width(vertical.shape[3]),
          tall(int(vertical.shape[1])), wide(int(horizontal.shape[1])) {}

    __host__ __device__ int64_t groups() const { return (channels + GROUP - 1) / GROUP; }
    // A last group that is short repeats its last channel.
    __device__ int64_t channel(int64_t group, int k) const {
        return min(group * GROUP + k, channels - 1);
    }
    __device__ bool has(int64_t group, int k) const { return group * GROUP + k < channels; }
};

// For each channel of a group, adds the products of a pixel's taps with one row or column of its
// window. `line` is where that starts in channel 0.
template <typename S, typename T>
__device__ void add_line(S (&sums)[GROUP], const Sizes &sizes, int64_t group, const T *line,
                         int64_t channel_step, int64_t step, const T *taps, int64_t tap_step,
                         int count) {
    for (int t = 0; t < count; t++, line += step, taps += tap_step)
#pragma unroll
        for (int k = 0; k < GROUP; k++)
            sums[k].add(line[sizes.channel(group, k) * channel_step], *taps);
}

template <typename S, typename T = S::Storage>
__global__ void __launch_bounds__(THREADS)
    sepconv_gather(View<T> input, View<T> vertical, View<T> horizontal, View<T> output, Sizes sizes,
                   long long count) {
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t n = item;
        const int64_t x = divmod(n, sizes.width), y = divmod(n, sizes.height);
        const int64_t group = divmod(n, sizes.groups());
        S totals[GROUP];
        for (int i = 0; i < sizes.tall; i++) {
            S rows[GROUP];
            add_line(rows, sizes, group, input.at(n, 0, y + i, x), input.stride[1], input.stride[3],
                     horizontal.at(n, 0, y, x), horizontal.stride[1], sizes.wide);
#pragma unroll
            for (int k = 0; k < GROUP; k++) totals[k].add(rows[k].value, *vertical.at(n, i, y, x));
        }
#pragma unroll
        for (int k = 0; k < GROUP; k++)
            if (sizes.has(group, k)) *output.at(n, group * GROUP + k, y, x) = T(totals[k].value);
    }
}

// The gradient of the taps along dimension `axis` of the input, given the `other` ones.
template <typename S, typename T = S::Storage>
__global__ void __launch_bounds__(THREADS)
    sepconv_gather_taps(View<T> input, View<T> other, View<T> grad, View<T> result, Sizes sizes,
                        int axis, long long count) {
    const bool down = axis == 2;
    const int64_t along = down ? input.stride[2] : input.stride[3];
    const int64_t across = down ? input.stride[3] : input.stride[2];
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t n = item;
        const int64_t x = divmod(n, sizes.width);
        const int64_t tap = divmod(n, int64_t(down ? sizes.tall : sizes.wide));
        const int64_t y = divmod(n, sizes.height);
        S total;
        for (int64_t group = 0; group < sizes.groups(); group++) {
            S lines[GROUP];
            add_line(lines, sizes, group, input.at(n, 0, y, x) + tap * along, input.stride[1],
                     across, other.at(n, 0, y, x), other.stride[1], down ? sizes.wide : sizes.tall);
#pragma unroll
            for (int k = 0; k < GROUP; k++)
                if (sizes.has(group, k))
                    total.add(lines[k].value, *grad.at(n, group * GROUP + k, y, x));
        }
        *result.at(n, tap, y, x) = T(total.value);
    }
}

// Each element of the input sums over the pixels whose windows hold it.
template <typename S, typename T = S::Storage>
__global__ void __launch_bounds__(THREADS)
    sepconv_gather_input(View<T> vertical, View<T> horizontal, View<T> grad, View<T> result,
                         Sizes sizes, long long rows, long long columns, long long count) {
    using Real = S::Real;
    AVK_FOR_EACH_ITEM(item, count) {
        int64_t n = item;
        const int64_t column = divmod(n, columns), row = divmod(n, rows);
        const int64_t group = divmod(n, sizes.groups());
        const int64_t top = max(row - sizes.tall + 1, int64_t(0));
        const int64_t left = max(column - sizes.wide + 1, int64_t(0));
        S totals[GROUP];
        for (int64_t y = top; y <= min(row, sizes.height - 1); y++) {
            S lines[GROUP];
            for (int64_t x = left; x <= min(column, sizes.width - 1); x++) {
                const Real down = *vertical.at(n, row - y, y, x);
                const Real right = *horizontal.at(n, column - x, y, x);
#pragma unroll
                for (int k = 0; k < GROUP; k++)
                    lines[k].add(Real(*grad.at(n, sizes.channel(group, k), y, x)) * down, right);
            }
#pragma unroll
            for (int k = 0; k < GROUP; k++) totals[k].add(lines[k].value, 1);
        }
#pragma unroll
        for (int k = 0; k < GROUP; k++)
            if (sizes.has(group, k))
                *result.at(n, group * GROUP + k, row, column) = T(totals[k].value);
    }
}

// Calls `body` with the Sum that the call needs.
template <typename Body>
avk_status with_sum(const avk_call *call, bool compensated, const Body &body) {
    const auto in_type = [&](auto type) {
        using T = decltype(type);
        return compensated ? body(Sum<T, /*COMPENSATED=*/true>{})
                           : body(Sum<T, /*COMPENSATED=*/false>{});
    };
    return call->dtype == AVK_FLOAT64 ? in_type(double{}) : with_storage_type(call->dtype, in_type);
}

int64_t grouped_count(const avk_tensor &tensor, const Sizes &sizes) {
    return tensor.shape[0] * sizes.groups() * tensor.shape[2] * tensor.shape[3];
}

avk_status run_forward(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_desc>(call);
    const Sizes sizes(op.input, op.vertical, op.horizontal);
    const int64_t count = grouped_count(op.output, sizes);
    return with_sum(call, op.compensated, [&](auto sum) {
        return launch(call, sepconv_gather<decltype(sum)>, for_items(count, THREADS), op.input,
                      op.vertical, op.horizontal, op.output, sizes, count);
    });
}

avk_status run_backward(const avk_call *call) {
    const auto &op = desc_of<avk_sepconv_backward_desc>(call);
    const Sizes sizes(op.input, op.vertical, op.horizontal);
    return with_sum(call, op.compensated, [&](auto sum) {
        using S = decltype(sum);
        for (const int axis : {2, 3}) {
            const avk_tensor &result = axis == 2 ? op.grad_vertical : op.grad_horizontal;
            if (!avk_present(&result)) continue;
            const int64_t count = avk_element_count(&result);
            AVK_TRY(launch(call, sepconv_gather_taps<S>, for_items(count, THREADS), op.input,
                           axis == 2 ? op.horizontal : op.vertical, op.grad_output, result, sizes,
                           axis, count));
        }
        if (!avk_present(&op.grad_input)) return AVK_OK;
        const int64_t count = grouped_count(op.input, sizes);
        return launch(call, sepconv_gather_input<S>, for_items(count, THREADS), op.vertical,
                      op.horizontal, op.grad_output, op.grad_input, sizes, op.input.shape[2],
                      op.input.shape[3], count);
    });
}

} // namespace general

const avk_kernel general_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run_forward,
};
const avk_kernel general_backward_kernel{
    .name = "general",
    .layout = AVK_ANY_STRIDES,
    .run = general::run_backward,
};

} // namespace avk::sepconv
