/* The stand-in's memory and streams. Addresses are the same in every run, and on every system. */
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/cuda/stand_in.h"

enum { ALIGNMENT = 512 };

struct CUmemPoolHandle_st {
    int card;
};

static _Atomic CUdeviceptr next_address = 1ULL << 48;

static CUresult take(CUdeviceptr *address, size_t bytes) {
    if (!bytes) return CUDA_ERROR_INVALID_VALUE;
    *address = atomic_fetch_add(&next_address, (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    NEEDS(NO_CAPTURE);
    return take(dptr, bytesize);
}

CUresult cuMemFree(CUdeviceptr dptr) {
    (void)dptr;
    return refusal(__func__, NO_CAPTURE);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *poolProps) {
    static struct CUmemPoolHandle_st pools[MAX_CARDS];
    NEEDS(NO_CAPTURE);
    if (!card_at(poolProps->location.id)) return CUDA_ERROR_INVALID_VALUE;
    *pool = &pools[poolProps->location.id];
    (*pool)->card = poolProps->location.id;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void *value) {
    (void)pool, (void)attr, (void)value;
    return refusal(__func__, DRIVER);
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    (void)pool;
    return refusal(__func__, DRIVER);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *dptr, size_t bytesize, CUmemoryPool pool,
                                 CUstream hStream) {
    (void)hStream;
    NEEDS(NO_CAPTURE);
    return pool->card == current_card() ? take(dptr, bytesize) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream) {
    (void)dptr, (void)hStream;
    return refusal(__func__, NO_CAPTURE);
}

/* The host's memory, and zeros, are noted as address 0. */
static CUresult copy(const char *function, CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    const CUresult error = refusal(function, CONTEXT);
    if (error == CUDA_SUCCESS) note("%s %llx %llx %zu\n", function, to, from, bytes);
    return error;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
    (void)srcHost, (void)hStream;
    return copy(__func__, dstDevice, 0, ByteCount);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    (void)dstHost, (void)hStream;
    return copy(__func__, 0, srcDevice, ByteCount);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    (void)hStream;
    return copy(__func__, dstDevice, srcDevice, ByteCount);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    (void)hStream;
    return copy(__func__, dstDevice, uc, N);
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    (void)hStream;
    NEEDS(CONTEXT);
    *captureStatus = getenv("AVK_STAND_IN_CAPTURE") ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                    : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream) {
    (void)hStream;
    return refusal(__func__, NO_CAPTURE);
}

/* It checks the limits that cuda.h lists, and stores the arguments for a launch's line to show. */
CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType,
                                cuuint32_t tensorRank, void *globalAddress,
                                const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                const cuuint32_t *boxDim, const cuuint32_t *elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion l2Promotion,
                                CUtensorMapFloatOOBfill oobFill) {
    NEEDS(CONTEXT);
    if (card_at(current_card())->arch < 90) return CUDA_ERROR_NOT_SUPPORTED;
    const unsigned element = tensorDataType == CU_TENSOR_MAP_DATA_TYPE_FLOAT32 ? 4 : 2;
    if ((uintptr_t)tensorMap % 64 || (uintptr_t)globalAddress % 16 || tensorRank > 5 ||
        boxDim[0] * element % 16)
        return CUDA_ERROR_INVALID_VALUE;
    *tensorMap = (CUtensorMap){{(uintptr_t)globalAddress}};
    tensorMap->opaque[1] =
        tensorDataType | interleave << 8 | swizzle << 12 | l2Promotion << 16 | oobFill << 20;
    for (unsigned d = 0; d < tensorRank; d++) {
        const cuuint64_t stride = d ? globalStrides[d - 1] : 0;
        if (!globalDim[d] || globalDim[d] > 1ULL << 32 || stride % 16 || stride >> 40 ||
            !boxDim[d] || boxDim[d] > 256 || !elementStrides[d] || elementStrides[d] > 8)
            return CUDA_ERROR_INVALID_VALUE;
        tensorMap->opaque[2 + 2 * d] = globalDim[d];
        tensorMap->opaque[3 + 2 * d] = stride | (cuuint64_t)boxDim[d] << 40;
    }
    return CUDA_SUCCESS;
}
