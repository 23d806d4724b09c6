/* All that the library asks of the operating system. Each system has its file in os/. */
#ifndef AVK_CORE_OS_H
#define AVK_CORE_OS_H

#include <avkern/status.h>
#include <stdbool.h>

#ifdef _WIN32
typedef struct avk_once_flag {
    void *state; /* an INIT_ONCE */
} avk_once_flag;
typedef struct avk_mutex {
    void *state; /* an SRWLOCK */
} avk_mutex;
#define AVK_ONCE_INIT {0}
#define AVK_MUTEX_INIT {0}
#define AVK_CUDA_DRIVER "nvcuda.dll"
#define AVK_CL_LOADER "OpenCL.dll"
#else
#include <pthread.h>
typedef pthread_once_t avk_once_flag;
typedef pthread_mutex_t avk_mutex;
#define AVK_ONCE_INIT PTHREAD_ONCE_INIT
#define AVK_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define AVK_CUDA_DRIVER "libcuda.so.1"
#define AVK_CL_LOADER "libOpenCL.so.1"
#endif

/* Uninitialised host memory, aligned to 256 bytes. Fails with AVK_ERROR_MEMORY. */
avk_status avk_host_alloc(size_t bytes, void **memory);
void avk_host_free(void *memory);

/* An environment variable; NULL if it is unset or empty. */
const char *avk_env(const char *name);

/* Opens a shared library for good; NULL if it cannot be loaded. */
void *avk_load_library(const char *name);

/* Stores the address of a library's function in the function pointer at `slot`. */
bool avk_load_symbol(void *library, const char *name, void *slot);

void avk_once(avk_once_flag *flag, void (*function)(void));

void avk_lock(avk_mutex *mutex);
void avk_unlock(avk_mutex *mutex);

/* The forks, with no exec, between the process that loaded the library and this one. */
int avk_fork_depth(void);

/* The processors that are online. */
int avk_processor_count(void);

#endif
