#include "core/sized.h"

#include <inttypes.h>
#include <string.h>

#include "core/error.h"

enum { LARGEST_STRUCT = 16384 }; /* a size beyond this was never set */

static avk_status read_size(const void *given, size_t oldest, const char *what, uint64_t *size) {
    if (!given) return avk_fail(AVK_ERROR_ARGUMENT, "%s is null", what);
    memcpy(size, given, sizeof *size);
    if (*size < oldest || *size > LARGEST_STRUCT || *size % sizeof(uint64_t))
        return avk_fail(AVK_ERROR_ARGUMENT,
                        "%s has size %" PRIu64 "; set its size field to its sizeof", what, *size);
    return AVK_OK;
}

avk_status avk_read_sized(void *own, size_t known, size_t oldest, const void *given,
                          const char *what) {
    uint64_t size;
    AVK_TRY(read_size(given, oldest, what, &size));
    for (size_t at = known; at < size; at++)
        if (((const char *)given)[at])
            return avk_fail(AVK_ERROR_ARGUMENT,
                            "%s sets a field at byte %zu that avkern %s does not know", what, at,
                            avk_version());
    const size_t common = size < known ? size : known;
    memcpy(own, given, common);
    memset((char *)own + common, 0, known - common);
    return AVK_OK;
}

avk_status avk_write_sized(void *given, const void *own, size_t known, size_t oldest,
                           const char *what) {
    uint64_t size;
    AVK_TRY(read_size(given, oldest, what, &size));
    const size_t common = size < known ? size : known;
    memcpy((char *)given + sizeof size, (const char *)own + sizeof size, common - sizeof size);
    memset((char *)given + common, 0, size - common);
    return AVK_OK;
}
