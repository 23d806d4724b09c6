// Finds which of the build's architectures the driver picked, from the attributes of a kernel that
// is compiled like the others and never launched.
#include "backends/cuda/runtime/kernels.h"

namespace avk::probing {

constexpr int HOPPER_MARK = 64;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int MARK = HOPPER_MARK;
#else
constexpr int MARK = 32;
#endif

__global__ void __launch_bounds__(MARK) probe() {}

} // namespace avk::probing

CUresult avk_cuda_probe(avk_cuda_device *device) {
    using namespace avk::probing;
    CUfunction function = nullptr;
    int mark = 0;
    CUresult error = avk_cuda_load(device, reinterpret_cast<const void *>(probe), &function);
    if (error == CUDA_SUCCESS)
        error =
            avk_driver.cuFuncGetAttribute(&device->arch, CU_FUNC_ATTRIBUTE_PTX_VERSION, function);
    if (error == CUDA_SUCCESS)
        error =
            avk_driver.cuFuncGetAttribute(&mark, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
    device->hopper = mark == HOPPER_MARK;
    return error;
}
