/* OpenCL's own functions, for the tests and the benchmark. Like the library they never link it. */
#ifndef TESTS_OPENCL_FUNCTIONS_H
#define TESTS_OPENCL_FUNCTIONS_H

#include "backends/opencl/loader.h"

/* CL(Finish) is clFinish, of the loader that the library has opened. */
#ifdef _WIN32
#include <windows.h>
#define CL(name)                                                                                   \
    ((__typeof__(cl##name) *)(void (*)(void))GetProcAddress(GetModuleHandleA("OpenCL.dll"),        \
                                                            "cl" #name))
#else
#include <dlfcn.h>
#define CL(name) CL_OF(dlopen(AVK_CL_LOADER, RTLD_NOW), name)
#define CL_OF(library, name) (__extension__(__typeof__(cl##name) *) dlsym(library, "cl" #name))
#endif

#endif
