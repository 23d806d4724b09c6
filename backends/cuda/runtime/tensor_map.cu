// The driver's descriptions of tensors for Hopper's bulk copies.
#include "backends/cuda/device/async_copy.cuh"
#include "backends/cuda/runtime/driver.h"

namespace avk::ptx {

static_assert(sizeof(TensorMap) == sizeof(CUtensorMap) &&
              alignof(TensorMap) >= alignof(CUtensorMap));

bool describe_tensor(TensorMap &map, void *data, int dtype, const int64_t (&shape)[MAP_RANK],
                     const int64_t (&strides)[MAP_RANK], const int (&box)[MAP_RANK]) {
    constexpr int ALIGNMENT = 16;
    if (reinterpret_cast<uintptr_t>(data) % ALIGNMENT) return false;

    cuuint64_t sizes[MAP_RANK], bytes[MAP_RANK];
    cuuint32_t extents[MAP_RANK], steps[MAP_RANK];
    for (int d = 0; d < MAP_RANK; d++) {
        sizes[d] = shape[d], extents[d] = box[d], steps[d] = 1;
        bytes[d] = shape[d] == 1 ? ALIGNMENT : strides[d] * avk_dtype_size(avk_dtype(dtype));
        if (d > 0 && (bytes[d] == 0 || bytes[d] % ALIGNMENT)) return false;
    }
    const CUtensorMapDataType type = dtype == AVK_FLOAT32   ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32
                                     : dtype == AVK_FLOAT16 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16
                                                            : CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    return avk_driver.cuTensorMapEncodeTiled(
               reinterpret_cast<CUtensorMap *>(&map), type, MAP_RANK, data, sizes, bytes + 1,
               extents, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

} // namespace avk::ptx
