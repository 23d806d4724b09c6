/* The thread's last error, and the log. */
#ifndef AVK_CORE_ERROR_H
#define AVK_CORE_ERROR_H

#include <avkern/status.h>

#define AVK_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* Returns from the calling function if `call` fails. */
#define AVK_TRY(call)                                                                              \
    do {                                                                                           \
        const avk_status tried_ = (call);                                                          \
        if (tried_ != AVK_OK) return tried_;                                                       \
    } while (0)

void avk_set_error(const char *format, ...) AVK_PRINTF(1, 2);

/* Sets the last error's text and yields `status`. */
#define avk_fail(status, ...) (avk_set_error(__VA_ARGS__), (status))

/* Puts "<where>: " before the last error's text, unless `status` is AVK_OK. Returns `status`. */
avk_status avk_blame(avk_status status, const char *where);

/* Writes a line to stderr if the environment sets AVK_LOG. */
void avk_log(const char *format, ...) AVK_PRINTF(1, 2);

/* Copies a caller's struct that starts with its size over the library's own, `known` bytes long.
 * A shorter one is zero-extended down to `oldest`, the size in its first release; a longer one must
 * be zero beyond `known`. */
avk_status avk_read_sized(void *own, size_t known, size_t oldest, const void *given,
                          const char *what);

/* The reverse: fills as much of the caller's struct as both sides know, and zeroes the rest. */
avk_status avk_write_sized(void *given, const void *own, size_t known, size_t oldest,
                           const char *what);

/* The size of a struct up to and including `field`. */
#define AVK_SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

#endif
