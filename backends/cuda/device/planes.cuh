// Images addressed with 32-bit arithmetic, for kernels that load many single elements.
#pragma once

#include "backends/cuda/device/view.cuh"

namespace avk {

// The global address `count` steps of `bytes` after `from`, in one instruction. Written in C++ it
// takes four, as the compiler merges it with the sums that made `from` and widens them all.
template <typename T>
__device__ __forceinline__ T *advance(T *from, unsigned count, unsigned bytes = sizeof(T)) {
    T *to;
    asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(to) : "r"(count), "r"(bytes), "l"(from));
    __builtin_assume(__isGlobal(to));
    return to;
}

// A tensor [N, planes, rows, columns] that fits_planes(). It is false if absent.
template <typename T>
struct Planes {
    T *data;
    int64_t item_stride;
    unsigned plane_bytes, row_bytes;

    Planes(const avk_tensor &tensor)
        : data(static_cast<T *>(tensor.data)), item_stride(tensor.strides[0]),
          plane_bytes(unsigned(tensor.strides[1] * sizeof(T))),
          row_bytes(unsigned(tensor.strides[2] * sizeof(T))) {}
    __host__ __device__ explicit operator bool() const { return data != nullptr; }
    __device__ T *plane(unsigned n, unsigned index) const {
        return advance(data + n * item_stride, index, plane_bytes);
    }
    __device__ T *at(unsigned n, unsigned index, unsigned y, unsigned x) const {
        return advance(advance(plane(n, index), y, row_bytes), x);
    }
};

// Whether a tensor with unit rows can be Planes. True if absent.
inline bool fits_planes(const avk_tensor &tensor) {
    if (!avk_present(&tensor)) return true;
    const int64_t most = UINT32_MAX / avk_dtype_size(avk_dtype(tensor.dtype));
    return tensor.shape[1] <= AVK_MAX_SIDE && tensor.strides[1] <= most &&
           tensor.strides[2] <= most;
}

} // namespace avk
