#include <avkern/opencl.h>
#include <stdio.h>

#include "bench/peak.h"
#include "tests/opencl/functions.h"

enum { ITEMS_PER_UNIT = 32768, CHAINS = 16, STEPS = 2048 };

static const char source[] = "__kernel void burst(__global float *sink, float factor) {\n"
                             "    float16 chains = get_global_id(0) + (float16)(0, 1, 2, 3, 4, 5,\n"
                             "        6, 7, 8, 9, 10, 11, 12, 13, 14, 15);\n"
                             "#pragma unroll 32\n"
                             "    for (int step = 0; step < STEPS; step++)\n"
                             "        chains = mad(chains, factor, 1.0f);\n"
                             "    if (any(chains < 0)) *sink = 1;\n"
                             "}\n";

/* NULL if it cannot be built. */
static cl_kernel build(const avk_opencl_handles *handles) {
    char options[32];
    snprintf(options, sizeof options, "-DSTEPS=%d", STEPS);
    cl_program program =
        CL(CreateProgramWithSource)(handles->context, 1, (const char *[]){source}, NULL, NULL);
    if (!program) return NULL;
    CL(BuildProgram)(program, 0, NULL, options, NULL, NULL);
    cl_kernel kernel = CL(CreateKernel)(program, "burst", NULL);
    CL(ReleaseProgram)(program);
    return kernel;
}

/* A context's first burst includes the build; its later ones reuse the kernel. */
double burst_opencl(avk_context *context) {
    static avk_context *owner;
    static cl_kernel kernel;
    avk_opencl_handles handles = {.size = sizeof handles};
    if (avk_context_opencl(context, &handles) != AVK_OK) return 0;
    if (owner != context) {
        if (kernel) CL(ReleaseKernel)(kernel);
        kernel = build(&handles);
        owner = context;
    }
    cl_uint units = 0;
    CL(GetDeviceInfo)(handles.device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
    const size_t items = (size_t)units * ITEMS_PER_UNIT;
    const bool failed =
        !kernel || CL(SetKernelArg)(kernel, 0, sizeof(cl_mem), NULL) ||
        CL(SetKernelArg)(kernel, 1, sizeof(cl_float), &(cl_float){0.5f}) ||
        CL(EnqueueNDRangeKernel)(handles.queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL) ||
        CL(Finish)(handles.queue);
    return failed ? 0 : (double)items * CHAINS * STEPS;
}
