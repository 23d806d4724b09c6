// The architecture that is being compiled for, and single instructions that C++ cannot ask for.
// Code for an earlier architecture must leave what it lacks uninstantiated: see COMPILED_FOR.
#pragma once

#include "backends/cuda/device/launch.cuh"

namespace avk::ptx {

enum class Arch { EARLIER, AMPERE, HOPPER };

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
constexpr Arch COMPILED_FOR = Arch::HOPPER;
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
constexpr Arch COMPILED_FOR = Arch::AMPERE;
#else
constexpr Arch COMPILED_FOR = Arch::EARLIER;
#endif

inline Arch arch_of(const avk_cuda_device &device) {
    return device.hopper ? Arch::HOPPER : device.arch >= 80 ? Arch::AMPERE : Arch::EARLIER;
}

__device__ __forceinline__ unsigned shared_address(const void *pointer) {
    return unsigned(__cvta_generic_to_shared(pointer));
}

// Read afresh each time, so that the compiler carries nothing over that follows from it.
__device__ __forceinline__ int lane_id() {
    int lane;
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

// Asks for the address's cache line to be brought to the L2 cache, and does not wait.
__device__ __forceinline__ void prefetch(const void *global) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// Leaves four values in consecutive registers, and so in alternate banks, by passing them through
// 16 bytes of shared memory that are this thread's own.
// NOLINTNEXTLINE(readability-non-const-parameter): the instructions write them
__device__ __forceinline__ void align_registers(float *values, void *own) {
    asm volatile("st.volatile.shared.v4.f32 [%4], {%0, %1, %2, %3};"
                 "ld.volatile.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "+f"(values[0]), "+f"(values[1]), "+f"(values[2]), "+f"(values[3])
                 : "r"(shared_address(own)));
}

// sum += a b, without moving `sum` to another register: the instruction has a predicate, which the
// assembler does not know to be always true.
__device__ __forceinline__ void fma_in_place(float &sum, float a, float b) {
    asm volatile("{.reg .pred p; setp.ne.u32 p, %3, 0; @p fma.rn.f32 %0, %1, %2, %0;}"
                 : "+f"(sum)
                 : "f"(a), "f"(b), "r"(gridDim.y));
}

// if (a >= b) sum += term, as a predicated addition.
__device__ __forceinline__ void add_if_at_least(float &sum, float term, float a, float b) {
    asm("{.reg .pred p; setp.ge.f32 p, %2, %3; @p add.f32 %0, %0, %1;}"
        : "+f"(sum)
        : "f"(term), "f"(a), "f"(b));
}

} // namespace avk::ptx
