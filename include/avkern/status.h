/* The library's version, and how it reports failure. */
#ifndef AVKERN_STATUS_H
#define AVKERN_STATUS_H

#include <stddef.h>
#include <stdint.h>

#define AVK_VERSION_MAJOR 1
#define AVK_VERSION_MINOR 1
#define AVK_VERSION_PATCH 0

#if defined(_WIN32) && defined(AVK_BUILDING)
#define AVK_VISIBLE __declspec(dllexport)
#elif !defined(_WIN32) && defined(__GNUC__)
#define AVK_VISIBLE __attribute__((visibility("default")))
#else
#define AVK_VISIBLE
#endif

#ifdef __cplusplus
#define AVK_API extern "C" AVK_VISIBLE
#else
#define AVK_API extern AVK_VISIBLE
#endif

/* Later releases may add statuses: treat anything but AVK_OK as a failure. */
typedef enum avk_status {
    AVK_OK = 0,
    AVK_ERROR_ARGUMENT = 1,    /* a null pointer, a bad number, an unknown name or field */
    AVK_ERROR_SHAPE = 2,       /* a wrong rank, or sizes that disagree or pass a limit */
    AVK_ERROR_TYPE = 3,        /* an element type that the operand does not take */
    AVK_ERROR_LAYOUT = 4,      /* negative strides, misalignment, or an output that overlaps */
    AVK_ERROR_LOCATION = 5,    /* a tensor on a device other than the context's */
    AVK_ERROR_WORKSPACE = 6,   /* the caller's workspace is too small */
    AVK_ERROR_UNSUPPORTED = 7, /* a valid call that this device, or the forced kernel, cannot run */
    AVK_ERROR_NO_DEVICE = 8,   /* the device is missing or unusable */
    AVK_ERROR_MEMORY = 9,      /* host or device memory ran out */
    AVK_ERROR_DEVICE = 10      /* the driver reported a failure; outputs may be partly written */
} avk_status;

/* The version of the library that is running, as "major.minor.patch". */
AVK_API const char *avk_version(void);

/* The enumerator's name, such as "AVK_ERROR_SHAPE". */
AVK_API const char *avk_status_name(avk_status status);

/* What went wrong in this thread's latest failed call; "" before the first. The text stays valid
 * until this thread's next failure. */
AVK_API const char *avk_last_error(void);

#endif
