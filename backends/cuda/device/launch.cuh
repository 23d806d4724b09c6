// Launching kernels.
//
// For Windows, one compiler builds the device code and another the host code, and the two must give
// each kernel the same name and its parameters the same layout. So a kernel and the types in its
// signature are in named namespaces; its signature and template arguments say `long long`, never
// int64_t or size_t; and its parameters hold no `long` and no bit-fields.
#pragma once

#include "backends/cuda/runtime/device.h"

namespace avk {

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = ~0u;
constexpr int64_t MAX_GRID_X = INT32_MAX, MAX_GRID_YZ = 65535;

inline const avk_cuda_device &device_of(const avk_call *call) {
    return *reinterpret_cast<const avk_cuda_device *>(call->device);
}

template <typename Desc>
const Desc &desc_of(const avk_call *call) {
    return *static_cast<const Desc *>(call->desc);
}

struct Launch {
    dim3 grid, block;
    size_t shared_bytes = 0;
    // The kernel calls await_previous() before it touches global memory, so from sm_90 on it may be
    // set up while the stream's previous kernel drains.
    bool awaits_previous = false;
};

// Waits for the stream's earlier work, and lets the next kernel's blocks take places as ours end.
__device__ __forceinline__ void await_previous() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Lets the next kernel start before this one has waited for the previous.
__device__ __forceinline__ void launch_dependents() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

template <typename... Parameters, typename... Arguments>
avk_status launch(const avk_call *call, void (*kernel)(Parameters...), const Launch &how,
                  const Arguments &...arguments) {
    const avk_cuda_grid grid{.blocks = {how.grid.x, how.grid.y, how.grid.z},
                             .threads = {how.block.x, how.block.y, how.block.z},
                             .shared_bytes = how.shared_bytes,
                             .awaits_previous = how.awaits_previous};
    const auto converted = [&](Parameters... values) {
        void *parameters[] = {&values..., nullptr};
        return avk_cuda_launch(call, reinterpret_cast<const void *>(kernel), &grid, parameters);
    };
    return converted(arguments...);
}

// A grid for a kernel that walks `count` items with AVK_FOR_EACH_ITEM.
inline Launch for_items(int64_t count, int threads = 256) {
    return {.grid = unsigned(avk_min(avk_ceil_div(count, threads), MAX_GRID_X)),
            .block = unsigned(threads)};
}

#define AVK_FOR_EACH_ITEM(item, count)                                                             \
    for (int64_t item = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; (item) < (count);          \
         (item) += int64_t(gridDim.x) * blockDim.x)

} // namespace avk
