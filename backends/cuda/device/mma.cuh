// Tensor cores: ldmatrix and mma need sm_80, and wgmma needs sm_90a.
#pragma once

#include "backends/cuda/device/ptx.cuh"
#include "backends/cuda/device/view.cuh"

// These checks do not see what an asm statement writes, or that two of them differ.
// NOLINTBEGIN(bugprone-branch-clone,bugprone-infinite-loop,readability-non-const-parameter)
namespace avk::ptx {

// Loads four 8 x 8 matrices of 16-bit elements. Lane 8 m + r gives the address of matrix m's row r.
template <bool TRANSPOSED>
__device__ __forceinline__ void ldmatrix(unsigned (&to)[4], unsigned row) {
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

// Describes wgmma's b: unswizzled matrices of 8 rows of 16 bytes, these many bytes apart. `start`
// is the first one's address divided by 16.
__device__ __forceinline__ uint64_t wgmma_descriptor(unsigned start, int along_k, int along_n) {
    return (start + (along_k / 16 << 16)) | uint64_t(along_n / 16) << 32;
}

// Comes between any other use of wgmma's registers and a batch of wgmma.
__device__ __forceinline__ void wgmma_fence() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Waits for the batch, whose results are in `d`.
template <int COUNT>
__device__ __forceinline__ void wgmma_commit_and_wait(float (&d)[COUNT]) {
    asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
    for (float &value : d) asm volatile("" : "+f"(value)::"memory");
}

// Starts d[64 x N] = a[64 x K] b[K x N] (+ d) in four warps, N being 2 COUNT and K as for mma. Each
// warp holds 16 rows of a and d as it would for mma. A row of b's matrices runs along K, or for the
// half types along N if TRANSPOSED.
template <typename Element, bool TRANSPOSED, bool ADD, int COUNT>
__device__ __forceinline__ void wgmma(float (&d)[COUNT], const unsigned *a, uint64_t b) {
    static_assert(COUNT == 16 || COUNT == 24 || COUNT == 32);
    static_assert(sizeof(Element) == 2 || !TRANSPOSED);
#define AVK_D4(mode, i) mode(d[i]), mode(d[(i) + 1]), mode(d[(i) + 2]), mode(d[(i) + 3])
#define AVK_D16(mode) AVK_D4(mode, 0), AVK_D4(mode, 4), AVK_D4(mode, 8), AVK_D4(mode, 12)
#define AVK_D24(mode) AVK_D16(mode), AVK_D4(mode, 16), AVK_D4(mode, 20)
#define AVK_D32(mode) AVK_D24(mode), AVK_D4(mode, 24), AVK_D4(mode, 28)
#define AVK_R16 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define AVK_R24 AVK_R16 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define AVK_R32 AVK_R24 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define AVK_WGMMA(n, types, operands, ...)                                                         \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" n types " " operands ";"                      \
                 : __VA_ARGS__                                                                     \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(ADD)))
#define AVK_WGMMA_OF(types, end, mode)                                                             \
    if constexpr (COUNT == 16)                                                                     \
        AVK_WGMMA("32", types, AVK_R16 "}, {%16, %17, %18, %19}, %20, %21, 1, 1" end,              \
                  AVK_D16(mode));                                                                  \
    else if constexpr (COUNT == 24)                                                                \
        AVK_WGMMA("48", types, AVK_R24 "}, {%24, %25, %26, %27}, %28, %29, 1, 1" end,              \
                  AVK_D24(mode));                                                                  \
    else                                                                                           \
        AVK_WGMMA("64", types, AVK_R32 "}, {%32, %33, %34, %35}, %36, %37, 1, 1" end, AVK_D32(mode))
#define AVK_WGMMA_IF(type, transposed, types, end)                                                 \
    if constexpr (std::is_same_v<Element, type> && TRANSPOSED == (transposed)) {                   \
        if constexpr (ADD) {                                                                       \
            AVK_WGMMA_OF(types, end, "+f");                                                        \
        } else {                                                                                   \
            AVK_WGMMA_OF(types, end, "=f");                                                        \
        }                                                                                          \
    }
    AVK_WGMMA_IF(__half, false, "k16.f32.f16.f16", ", 0")
    AVK_WGMMA_IF(__half, true, "k16.f32.f16.f16", ", 1")
    AVK_WGMMA_IF(__nv_bfloat16, false, "k16.f32.bf16.bf16", ", 0")
    AVK_WGMMA_IF(__nv_bfloat16, true, "k16.f32.bf16.bf16", ", 1")
    AVK_WGMMA_IF(float, false, "k8.f32.tf32.tf32", "")
#undef AVK_WGMMA_IF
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
// NOLINTEND(bugprone-branch-clone,bugprone-infinite-loop,readability-non-const-parameter)
