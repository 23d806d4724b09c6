// Finds which of the build's architectures the driver picked, from the attributes of a kernel that
// is compiled like the others and never launched.
#include "backends/cuda/runtime/device.h"

namespace avk {

constexpr int HOPPER_MARK = 64;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int MARK = HOPPER_MARK;
#else
constexpr int MARK = 32;
#endif

__global__ void __launch_bounds__(MARK) probe() {}

} // namespace avk

cudaError_t avk_cuda_probe(avk_cuda_device *device) {
    cudaFuncAttributes attributes{};
    const cudaError_t error = cudaFuncGetAttributes(&attributes, avk::probe);
    device->arch = attributes.ptxVersion;
    device->hopper = attributes.maxThreadsPerBlock == avk::HOPPER_MARK;
    return error;
}
