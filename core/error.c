#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/os.h"

enum { MESSAGE_SIZE = 4096 }; /* room for the start of an OpenCL compiler's log */

static _Thread_local char message[MESSAGE_SIZE];

#define QUOTE(x) #x
#define VERSION(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)

const char *avk_version(void) {
    return VERSION(AVK_VERSION_MAJOR, AVK_VERSION_MINOR, AVK_VERSION_PATCH);
}

const char *avk_status_name(avk_status status) {
#define NAME(status) [status] = #status
    static const char *const names[] = {
        NAME(AVK_OK),
        NAME(AVK_ERROR_ARGUMENT),
        NAME(AVK_ERROR_SHAPE),
        NAME(AVK_ERROR_TYPE),
        NAME(AVK_ERROR_LAYOUT),
        NAME(AVK_ERROR_LOCATION),
        NAME(AVK_ERROR_WORKSPACE),
        NAME(AVK_ERROR_UNSUPPORTED),
        NAME(AVK_ERROR_NO_DEVICE),
        NAME(AVK_ERROR_MEMORY),
        NAME(AVK_ERROR_DEVICE),
    };
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown status";
}

const char *avk_last_error(void) {
    return message;
}

void avk_set_error(const char *format, ...) {
    char text[MESSAGE_SIZE]; /* the arguments may point into the last message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

avk_status avk_blame(avk_status status, const char *where) {
    if (status != AVK_OK) avk_set_error("%s: %s", where, message);
    return status;
}

static bool logging;

static void read_log_setting(void) {
    const char *setting = avk_env("AVK_LOG");
    logging = setting && strcmp(setting, "0") != 0;
}

void avk_log(const char *format, ...) {
    static avk_once_flag once = AVK_ONCE_INIT;
    avk_once(&once, read_log_setting);
    if (!logging) return;
    char text[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "avkern: %s\n", text);
}
