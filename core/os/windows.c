#include "core/os.h"

#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "core/backend.h"

_Static_assert(sizeof(avk_once_flag) == sizeof(INIT_ONCE) && sizeof(avk_mutex) == sizeof(SRWLOCK),
               "os.h stands in for these");

avk_status avk_host_alloc(size_t bytes, void **memory) {
    *memory = _aligned_malloc(bytes ? bytes : 1, AVK_ALIGNMENT);
    if (*memory) return AVK_OK;
    return avk_fail(AVK_ERROR_MEMORY, "cannot allocate %zu bytes of host memory", bytes);
}

void avk_host_free(void *memory) {
    _aligned_free(memory);
}

const char *avk_env(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* From the program's folder or the system's, and never from the current one. */
void *avk_load_library(const char *name) {
    return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

bool avk_load_symbol(void *library, const char *name, void *slot) {
    const FARPROC address = GetProcAddress(library, name);
    memcpy(slot, (const void *)&address, sizeof address);
    return address != NULL;
}

void avk_once(avk_once_flag *flag, void (*function)(void)) {
    BOOL is_first;
    if (!InitOnceBeginInitialize((INIT_ONCE *)flag, 0, &is_first, NULL) || !is_first) return;
    function();
    InitOnceComplete((INIT_ONCE *)flag, 0, NULL);
}

void avk_lock(avk_mutex *mutex) {
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void avk_unlock(avk_mutex *mutex) {
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

/* OpenMP's threads run this module's code, and outlive a FreeLibrary. */
__attribute__((constructor)) static void stay_loaded(void) {
    static const char own[] = "";
    HMODULE module;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, own,
                       &module);
}

int avk_fork_depth(void) {
    return 0;
}

int avk_processor_count(void) {
    const DWORD count = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    return count ? (int)count : 1;
}
