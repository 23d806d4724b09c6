// PTX for asynchronous copies and tensor cores. All of it needs sm_80, and wgmma needs sm_90a: in
// code for an earlier architecture, a kernel must leave these uninstantiated (see COMPILED_FOR).
#pragma once

#include "backends/cuda/tensor.cuh"

namespace avk::ptx {

enum class Level { EARLIER, AMPERE, HOPPER };

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
constexpr Level COMPILED_FOR = Level::HOPPER;
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
constexpr Level COMPILED_FOR = Level::AMPERE;
#else
constexpr Level COMPILED_FOR = Level::EARLIER;
#endif

inline Level level_of(const avk_cuda_device &device) {
    return device.hopper ? Level::HOPPER : device.arch >= 80 ? Level::AMPERE : Level::EARLIER;
}

__device__ __forceinline__ unsigned shared_address(const void *pointer) {
    return unsigned(__cvta_generic_to_shared(pointer));
}

// Starts a copy of 16 aligned bytes, of which the first `bytes` are read and the rest are zeros.
__device__ __forceinline__ void copy_async(unsigned to, const void *from, int bytes) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(bytes)
                 : "memory");
}

// Waits for this thread's copies.
__device__ __forceinline__ void await_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
}

// Loads four 8 x 8 matrices of 16-bit elements. Lane 8 m + r gives the address of matrix m's row r.
template <bool TRANSPOSED>
__device__ __forceinline__ void load_matrices(unsigned (&to)[4], unsigned row) {
#define AVK_LDMATRIX(how)                                                                          \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"         \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                              \
                 : "r"(row)                                                                        \
                 : "memory")
    if constexpr (TRANSPOSED)
        AVK_LDMATRIX(".trans");
    else
        AVK_LDMATRIX("");
#undef AVK_LDMATRIX
}

// d[16 x 8] += a[16 x K] b[K x 8] in one warp. K is 16 for the half types and 8 for float, which
// stands for TF32.
template <typename Element>
__device__ __forceinline__ void mma(float *d, const unsigned *a, const unsigned *b) {
#define AVK_MMA(shape, type)                                                                       \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                            \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if constexpr (std::is_same_v<Element, __half>)
        AVK_MMA("m16n8k16", "f16");
    else if constexpr (std::is_same_v<Element, __nv_bfloat16>)
        AVK_MMA("m16n8k16", "bf16");
    else
        AVK_MMA("m16n8k8", "tf32");
#undef AVK_MMA
}

// Describes wgmma's b: unswizzled 8 x 8 matrices of 128 bytes each, these many bytes apart. Adding
// 1 to it moves b by 16 bytes.
__device__ __forceinline__ uint64_t describe_matrix(unsigned address, int along_k, int along_n) {
    return (address >> 4 & 0x3fff) | uint64_t(along_k >> 4) << 16 | uint64_t(along_n >> 4) << 32;
}

// Lets wgmma see this thread's stores to shared memory, after the next barrier.
__device__ __forceinline__ void publish_to_wgmma() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Comes between any other use of wgmma's registers and a batch of wgmma.
__device__ __forceinline__ void wgmma_begin() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Waits for the batch, whose results are in `d`.
template <int COUNT>
__device__ __forceinline__ void wgmma_end(float (&d)[COUNT]) {
    asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
    for (float &value : d) asm volatile("" : "+f"(value)::"memory");
}

// Starts d[64 x N] = a[64 x 16] b[16 x N] (+ d) in four warps, N being 2 COUNT. Each warp holds 16
// rows of a and d as it would for mma. A row of b's matrices runs along K, or N if TRANSPOSED.
template <typename Element, bool TRANSPOSED, bool ADD, int COUNT>
__device__ __forceinline__ void wgmma(float (&d)[COUNT], const unsigned *a, uint64_t b) {
    static_assert(COUNT == 16 || COUNT == 24 || COUNT == 32);
#define AVK_D4(mode, i) mode(d[i]), mode(d[i + 1]), mode(d[i + 2]), mode(d[i + 3])
#define AVK_D16(mode) AVK_D4(mode, 0), AVK_D4(mode, 4), AVK_D4(mode, 8), AVK_D4(mode, 12)
#define AVK_D24(mode) AVK_D16(mode), AVK_D4(mode, 16), AVK_D4(mode, 20)
#define AVK_D32(mode) AVK_D24(mode), AVK_D4(mode, 24), AVK_D4(mode, 28)
#define AVK_R16 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define AVK_R24 AVK_R16 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define AVK_R32 AVK_R24 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define AVK_WGMMA(n, type, operands, ...)                                                          \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" n "k16.f32." type "." type " " operands       \
                 : __VA_ARGS__                                                                     \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(ADD)),              \
                   "n"(int(TRANSPOSED)))
#define AVK_WGMMA_OF(type, mode)                                                                   \
    if constexpr (COUNT == 16)                                                                     \
        AVK_WGMMA("32", type, AVK_R16 "}, {%16, %17, %18, %19}, %20, %21, 1, 1, %22;",             \
                  AVK_D16(mode));                                                                  \
    else if constexpr (COUNT == 24)                                                                \
        AVK_WGMMA("48", type, AVK_R24 "}, {%24, %25, %26, %27}, %28, %29, 1, 1, %30;",             \
                  AVK_D24(mode));                                                                  \
    else                                                                                           \
        AVK_WGMMA("64", type, AVK_R32 "}, {%32, %33, %34, %35}, %36, %37, 1, 1, %38;",             \
                  AVK_D32(mode))
    if constexpr (std::is_same_v<Element, __half> && ADD) {
        AVK_WGMMA_OF("f16", "+f");
    } else if constexpr (std::is_same_v<Element, __half>) {
        AVK_WGMMA_OF("f16", "=f");
    } else if constexpr (ADD) {
        AVK_WGMMA_OF("bf16", "+f");
    } else {
        AVK_WGMMA_OF("bf16", "=f");
    }
#undef AVK_WGMMA_OF
#undef AVK_WGMMA
#undef AVK_R32
#undef AVK_R24
#undef AVK_R16
#undef AVK_D32
#undef AVK_D24
#undef AVK_D16
#undef AVK_D4
}

} // namespace avk::ptx
