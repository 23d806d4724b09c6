/* What each system calls the GPU drivers' libraries, for avk_load_library. */
#ifndef AVK_CORE_OS_DRIVERS_H
#define AVK_CORE_OS_DRIVERS_H

#ifdef _WIN32
#define AVK_CUDA_DRIVER "nvcuda.dll"
#else
#define AVK_CUDA_DRIVER "libcuda.so.1"
#endif

#endif
