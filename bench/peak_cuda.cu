#include "bench/peak.h"

namespace {

constexpr int BLOCKS = 16384, THREADS = 256, CHAINS = 16, STEPS = 2048;

__device__ float sink;

__global__ void burst(float factor) {
    float chains[CHAINS], total = 0;
    for (int i = 0; i < CHAINS; i++) chains[i] = float(threadIdx.x + i);
#pragma unroll 32
    for (int step = 0; step < STEPS; step++)
        for (float &value : chains) value = fmaf(value, factor, 1.f);
    for (float value : chains) total += value;
    if (total < 0) sink = total;
}

} // namespace

double burst_cuda(int device) {
    if (cudaSetDevice(device) != cudaSuccess) return 0;
    burst<<<BLOCKS, THREADS>>>(0.5f);
    const bool ran = cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess;
    return ran ? double(BLOCKS) * THREADS * CHAINS * STEPS : 0;
}
