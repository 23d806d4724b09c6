/* The OpenCL loader, opened at run time, and the devices that it lists. */
#ifndef AVK_OPENCL_LOADER_H
#define AVK_OPENCL_LOADER_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "core/backend.h"

#define AVK_FOR_EACH_CL_FUNCTION(X)                                                                \
    X(BuildProgram)                                                                                \
    X(CreateBuffer)                                                                                \
    X(CreateCommandQueue)                                                                          \
    X(CreateContext)                                                                               \
    X(CreateKernelsInProgram)                                                                      \
    X(CreateProgramWithSource)                                                                     \
    X(EnqueueCopyBuffer)                                                                           \
    X(EnqueueNDRangeKernel)                                                                        \
    X(EnqueueReadBuffer)                                                                           \
    X(EnqueueWriteBuffer)                                                                          \
    X(Finish)                                                                                      \
    X(GetCommandQueueInfo)                                                                         \
    X(GetContextInfo)                                                                              \
    X(GetDeviceIDs)                                                                                \
    X(GetDeviceInfo)                                                                               \
    X(GetKernelInfo)                                                                               \
    X(GetKernelWorkGroupInfo)                                                                      \
    X(GetMemObjectInfo)                                                                            \
    X(GetPlatformIDs)                                                                              \
    X(GetPlatformInfo)                                                                             \
    X(GetProgramBuildInfo)                                                                         \
    X(ReleaseCommandQueue)                                                                         \
    X(ReleaseContext)                                                                              \
    X(ReleaseKernel)                                                                               \
    X(ReleaseMemObject)                                                                            \
    X(ReleaseProgram)                                                                              \
    X(RetainCommandQueue)                                                                          \
    X(RetainContext)                                                                               \
    X(SetKernelArg)

/* avk_cl.Finish is clFinish, and so on, once avk_cl_load has succeeded. */
#define AVK_CL_SLOT(name) __typeof__(cl##name) *(name);
typedef struct avk_cl_functions {
    AVK_FOR_EACH_CL_FUNCTION(AVK_CL_SLOT)
} avk_cl_functions;
extern avk_cl_functions avk_cl;

/* Fails with AVK_ERROR_NO_DEVICE where there is no loader, or this process cannot use it. */
avk_status avk_cl_load(void);

/* Whether the drivers were loaded before a fork, and so have lost their threads. */
bool avk_cl_lost_to_fork(void);

/* AVK_OK, or the failure as the last error. */
avk_status avk_cl_status(cl_int error, const char *action);

/* The backend's `describe`, and the device behind an available entry. */
bool avk_cl_describe(int index, avk_device_info *info);
cl_device_id avk_cl_device_at(int index);

/* Describes any device. One that is not listed, such as a sub-device, is named "opencl". */
void avk_cl_describe_device(cl_device_id id, avk_device_info *info);

#endif
