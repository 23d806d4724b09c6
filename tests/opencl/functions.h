/* OpenCL's own functions, for the tests and the benchmark. Like the library they never link it. */
#ifndef TESTS_OPENCL_FUNCTIONS_H
#define TESTS_OPENCL_FUNCTIONS_H

#include <dlfcn.h>

#include "backends/opencl/loader.h"

/* CL(Finish) is clFinish, of the loader that the library has opened. */
#define CL(name) CL_OF(dlopen(AVK_CL_LOADER, RTLD_NOW), name)
#define CL_OF(library, name) (__extension__(__typeof__(cl##name) *) dlsym(library, "cl" #name))

#endif
