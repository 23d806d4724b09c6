// Planes whose columns may have any stride, as those of channels-last tensors do.
#pragma once

#include "backends/cuda/device/planes.cuh"

namespace avk {

// A tensor that fits_strided_planes().
template <typename T>
struct StridedPlanes {
    T *data;
    int64_t item_stride;
    unsigned plane_bytes, row_bytes, column_bytes;

    StridedPlanes(const avk_tensor &tensor)
        : data(static_cast<T *>(tensor.data)), item_stride(tensor.strides[0]),
          plane_bytes(unsigned(tensor.strides[1] * sizeof(T))),
          row_bytes(unsigned(tensor.strides[2] * sizeof(T))),
          column_bytes(unsigned(tensor.strides[3] * sizeof(T))) {}
    __host__ __device__ explicit operator bool() const { return data != nullptr; }
    __device__ T *at(unsigned n, unsigned plane, unsigned y, unsigned x) const {
        T *start = advance(data + n * item_stride, plane, plane_bytes);
        return advance(advance(start, y, row_bytes), x, column_bytes);
    }
};

// True if absent.
inline bool fits_strided_planes(const avk_tensor &tensor) {
    return !avk_present(&tensor) || (fits_planes(tensor) && tensor.strides[3] <= INT32_MAX / 2);
}

} // namespace avk
