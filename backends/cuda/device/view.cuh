// Tensors and their element types, as kernels see them.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

#include "backends/cuda/device/launch.cuh"

namespace avk {

// A tensor of rank 4 or less whose type the kernel is compiled for. It is false if absent.
template <typename T>
struct View {
    T *data;
    int64_t stride[4];

    View() = default;
    View(const avk_tensor &tensor) : data(static_cast<T *>(tensor.data)) {
        for (int d = 0; d < 4; d++) stride[d] = d < tensor.rank ? tensor.strides[d] : 0;
    }
    __host__ __device__ explicit operator bool() const { return data != nullptr; }
    __device__ int64_t offset(int64_t a, int64_t b = 0, int64_t c = 0, int64_t d = 0) const {
        return a * stride[0] + b * stride[1] + c * stride[2] + d * stride[3];
    }
    template <typename... Index>
    __device__ T *at(Index... index) const {
        return data + offset(index...);
    }
};

// The same with the type chosen at run time: for parameters and for the general kernels. Elements
// are read as Real, which is float or double.
template <typename Real>
struct AnyView : View<void> {
    int dtype;

    AnyView() = default;
    AnyView(const avk_tensor &tensor) : View<void>(tensor), dtype(tensor.dtype) {}

    template <typename... Index>
    __device__ Real operator()(Index... index) const {
        const int64_t at = offset(index...);
        if (dtype == AVK_FLOAT32) return static_cast<const float *>(data)[at];
        if (dtype == AVK_FLOAT16) return float(static_cast<const __half *>(data)[at]);
        if (sizeof(Real) == sizeof(double) && dtype == AVK_FLOAT64)
            return Real(static_cast<const double *>(data)[at]);
        return float(static_cast<const __nv_bfloat16 *>(data)[at]);
    }

    // Does nothing if the tensor is absent.
    template <typename... Index>
    __device__ void store(Real value, Index... index) const {
        const int64_t at = offset(index...);
        if (dtype == AVK_FLOAT32)
            static_cast<float *>(data)[at] = float(value);
        else if (dtype == AVK_FLOAT16)
            static_cast<__half *>(data)[at] = __half(value);
        else if (dtype == AVK_BFLOAT16)
            static_cast<__nv_bfloat16 *>(data)[at] = __nv_bfloat16(value);
        else if (dtype == AVK_FLOAT64)
            static_cast<double *>(data)[at] = value;
    }
};

// N elements that move in one access, or in several of 16 bytes.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T at[N];
};

template <typename T>
constexpr int PER_16_BYTES = 16 / sizeof(T);

template <int N, typename T>
__device__ __forceinline__ Pack<T, N> load_pack(const T *from) {
    return *reinterpret_cast<const Pack<T, N> *>(from);
}

// Rounds N floats. Half types convert two at a time.
template <int N, typename T>
__device__ __forceinline__ Pack<T, N> round_pack(const float *values) {
    Pack<T, N> pack;
    if constexpr (sizeof(T) == 2 && N % 2 == 0) {
#pragma unroll
        for (int i = 0; i < N; i += 2)
            if constexpr (std::is_same_v<T, __half>)
                *reinterpret_cast<__half2 *>(&pack.at[i]) =
                    __floats2half2_rn(values[i], values[i + 1]);
            else
                *reinterpret_cast<__nv_bfloat162 *>(&pack.at[i]) =
                    __floats2bfloat162_rn(values[i], values[i + 1]);
    } else {
#pragma unroll
        for (int i = 0; i < N; i++) pack.at[i] = T(values[i]);
    }
    return pack;
}

template <int N, typename T>
__device__ __forceinline__ void store_pack(T *to, const float *values) {
    *reinterpret_cast<Pack<T, N> *>(to) = round_pack<N, T>(values);
}

// The same for global memory alone, where the compiler may split an assignment into narrow stores.
// It is not ordered against the thread's own later loads of that address.
template <int N, typename T>
__device__ __forceinline__ void store_global(T *to, const float *values) {
    const Pack<T, N> pack = round_pack<N, T>(values);
    if constexpr (sizeof pack % 16 == 0) {
#pragma unroll
        for (int i = 0; i < N; i += PER_16_BYTES<T>) {
            const uint4 words = reinterpret_cast<const uint4 &>(pack.at[i]);
            asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to + i), "r"(words.x),
                         "r"(words.y), "r"(words.z), "r"(words.w));
        }
    } else if constexpr (sizeof pack == 8) {
        const uint2 words = reinterpret_cast<const uint2 &>(pack);
        asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(words.x), "r"(words.y));
    } else {
        *reinterpret_cast<Pack<T, N> *>(to) = pack;
    }
}

// Calls `body` with a value of the storage type, which is not float64.
template <typename Body>
auto with_storage_type(int dtype, const Body &body) {
    if (dtype == AVK_FLOAT16) return body(__half{});
    if (dtype == AVK_BFLOAT16) return body(__nv_bfloat16{});
    return body(float{});
}

// Calls `body` with a value of the type that `dtype` is computed in.
template <typename Body>
auto with_real_type(int dtype, const Body &body) {
    return dtype == AVK_FLOAT64 ? body(double{}) : body(float{});
}

} // namespace avk
