/* What every build has of <avkern/opencl.h>, so that all builds export the same names. */
#include <avkern/opencl.h>

#include "core/error.h"

avk_tensor avk_opencl_tensor(void *buffer, uint64_t offset, avk_dtype dtype, int rank,
                             const int64_t *shape) {
    avk_tensor tensor = avk_host_tensor(buffer, dtype, rank, shape);
    tensor.memory = AVK_MEMORY_OPENCL;
    tensor.offset = offset;
    return tensor;
}

#ifndef AVK_WITH_OPENCL
static avk_status no_backend(const char *function) {
    return avk_fail(AVK_ERROR_NO_DEVICE, "%s: this build of avkern has no opencl backend",
                    function);
}

avk_status avk_open_opencl(const avk_opencl_handles *handles, avk_context **context) {
    (void)handles;
    if (context) *context = NULL;
    return no_backend("avk_open_opencl");
}

avk_status avk_context_opencl(const avk_context *context, avk_opencl_handles *handles) {
    (void)context, (void)handles;
    return no_backend("avk_context_opencl");
}
#endif
