/* The thread's last error, and the log. */
#ifndef AVK_CORE_ERROR_H
#define AVK_CORE_ERROR_H

#include <avkern/status.h>

/* MinGW's gcc takes `printf` for the oldest of Microsoft's. */
#if defined(__MINGW32__) && !defined(__clang__)
#define AVK_PRINTF(string, first) __attribute__((format(gnu_printf, string, first)))
#else
#define AVK_PRINTF(string, first) __attribute__((format(printf, string, first)))
#endif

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

#endif
