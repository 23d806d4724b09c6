// Asynchronous copies and their barriers. All of it needs sm_80, and bulk copies (TMA) need sm_90a.
#pragma once

#include "backends/cuda/device/ptx.cuh"

// These checks do not see what an asm statement writes, or that two of them differ.
// NOLINTBEGIN(bugprone-branch-clone,bugprone-infinite-loop,readability-non-const-parameter)
namespace avk::ptx {

// Starts a copy of 16 aligned bytes.
__device__ __forceinline__ void cp_async(unsigned to, const void *from) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(from)
                 : "memory");
}

// Starts a copy of 4 or 16 aligned bytes, of which the first `read` are read and the rest are
// zeros.
template <int BYTES>
__device__ __forceinline__ void cp_async_zfill(unsigned to, const void *from, unsigned read) {
    static_assert(BYTES == 4 || BYTES == 16);
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                     "r"(read));
    else
        asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 4, %2;" ::"r"(to), "l"(from),
                     "r"(read));
}

// Makes a group of the thread's copies since the last group, even if there were none.
__device__ __forceinline__ void cp_async_commit() {
    asm volatile("cp.async.commit_group;");
}

// Waits until at most PENDING of the thread's groups are under way.
template <int PENDING>
__device__ __forceinline__ void cp_async_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

__device__ __forceinline__ void cp_async_wait_all() {
    asm volatile("cp.async.wait_all;" ::: "memory");
}

// Lets wgmma and bulk copies see this thread's stores to shared memory, after the next barrier.
__device__ __forceinline__ void fence_proxy_async() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A barrier in shared memory, which completes each time that it has had `arrivals`.
__device__ __forceinline__ void mbarrier_init(uint64_t *barrier, int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals)
                 : "memory");
    if constexpr (COMPILED_FOR == Arch::HOPPER) fence_proxy_async();
}

__device__ __forceinline__ void mbarrier_arrive(uint64_t *barrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

// The thread arrives when its cp_async so far are done.
__device__ __forceinline__ void mbarrier_arrive_after_cp_async(uint64_t *barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(barrier))
                 : "memory");
}

// Waits for the barrier's n-th completion, counting from 0, which must not be followed by another.
__device__ __forceinline__ void mbarrier_wait(uint64_t *barrier, int n) {
#define AVK_WAIT(how)                                                                              \
    asm volatile("{ .reg .pred p; mbarrier." how ".parity.shared.b64 p, [%1], %2;"                 \
                 "selp.b32 %0, 1, 0, p; }"                                                         \
                 : "=r"(done)                                                                      \
                 : "r"(shared_address(barrier)), "r"(n & 1)                                        \
                 : "memory")
    for (int done = 0; !done;)
        if constexpr (COMPILED_FOR == Arch::HOPPER)
            AVK_WAIT("try_wait");
        else
            AVK_WAIT("test_wait");
#undef AVK_WAIT
}

// A tensor as Hopper's bulk copies see it. It is a kernel's __grid_constant__ parameter.
constexpr int MAP_RANK = 5;
struct alignas(128) TensorMap {
    uint64_t opaque[16];
};

// Describes a tensor, fastest dimension first, and the box that one copy moves. What a box holds
// outside the tensor is loaded as zeros and is not stored. False if the rows are not aligned to 16
// bytes, or the driver refuses.
bool describe_tensor(TensorMap &map, void *data, int dtype, const int64_t (&shape)[MAP_RANK],
                     const int64_t (&strides)[MAP_RANK], const int (&box)[MAP_RANK]);

__device__ __forceinline__ void tma_prefetch_map(const TensorMap *map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(map));
}

struct Box {
    const TensorMap *map;
    int at[MAP_RANK];
};

#define AVK_BOX "[%0, {%1, %2, %3, %4, %5}]"
#define AVK_BOX_OPERANDS(box)                                                                      \
    "l"((box).map), "r"((box).at[0]), "r"((box).at[1]), "r"((box).at[2]), "r"((box).at[3]),        \
        "r"((box).at[4])

// Starts copying a box of `bytes` to an address aligned to 128. Its end is one arrival.
__device__ __forceinline__ void tma_load(void *to, const Box &box, uint64_t *barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%7], %8;\n"
                 "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%6], " AVK_BOX ", [%7];" ::AVK_BOX_OPERANDS(box),
                 "r"(shared_address(to)), "r"(shared_address(barrier)), "r"(bytes)
                 : "memory");
}

// Starts copying `bytes` that lie together, all multiples of 16, and makes the barrier await them.
__device__ __forceinline__ void bulk_load(void *to, const void *from, uint64_t *barrier,
                                          int bytes) {
    asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%2], %3;\n"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %3, [%2];" ::"r"(shared_address(to)),
                 "l"(from), "r"(shared_address(barrier)), "r"(bytes)
                 : "memory");
}

// Starts copying a box out, or adding it to what is there, in whole pieces of 16 bytes.
__device__ __forceinline__ void tma_store(const Box &box, const void *from, bool adds) {
    if (adds)
        asm volatile("cp.reduce.async.bulk.tensor.5d.global.shared::cta.add.bulk_group " AVK_BOX
                     ", [%6];" ::AVK_BOX_OPERANDS(box),
                     "r"(shared_address(from))
                     : "memory");
    else
        asm volatile("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group " AVK_BOX
                     ", [%6];" ::AVK_BOX_OPERANDS(box),
                     "r"(shared_address(from))
                     : "memory");
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

#undef AVK_BOX_OPERANDS
#undef AVK_BOX

// Waits until this thread's tma_store have read their shared memory.
__device__ __forceinline__ void tma_store_wait() {
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

} // namespace avk::ptx
// NOLINTEND(bugprone-branch-clone,bugprone-infinite-loop,readability-non-const-parameter)
