/* Reading and writing the structs that start with their size, and may grow. */
#ifndef AVK_CORE_SIZED_H
#define AVK_CORE_SIZED_H

#include <avkern/status.h>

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
