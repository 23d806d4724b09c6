/* Each op's kernels, best first, ending at a null pointer. ops/<op>/kernels.cu defines them. */
#ifndef AVK_CUDA_LISTS_H
#define AVK_CUDA_LISTS_H

#include "core/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

#define AVK_DECLARE_CUDA_KERNELS(op) extern const avk_kernel *const avk_cuda_##op[];
AVK_FOR_EACH_OP(AVK_DECLARE_CUDA_KERNELS)

#ifdef __cplusplus
}
#endif

#endif
