#include "core/os.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/backend.h"

avk_status avk_host_alloc(size_t bytes, void **memory) {
    if (posix_memalign(memory, AVK_ALIGNMENT, bytes ? bytes : 1) == 0) return AVK_OK;
    *memory = NULL;
    return avk_fail(AVK_ERROR_MEMORY, "cannot allocate %zu bytes of host memory", bytes);
}

void avk_host_free(void *memory) {
    free(memory);
}

const char *avk_env(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void *avk_load_library(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

bool avk_load_symbol(void *library, const char *name, void *slot) {
    void *address = dlsym(library, name);
    memcpy(slot, &address, sizeof address);
    return address != NULL;
}

void avk_once(avk_once_flag *flag, void (*function)(void)) {
    pthread_once(flag, function);
}

void avk_lock(avk_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

void avk_unlock(avk_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

static int forks;

static void note_fork(void) {
    forks++;
}

/* At load time, because the host program may start OpenMP's threads before it first calls us. */
__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

int avk_fork_depth(void) {
    return forks;
}

int avk_processor_count(void) {
    const long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (int)count : 1;
}
