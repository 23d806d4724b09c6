/* What the benchmark needs of the operating system. */
#include "bench/bench.h"

#ifdef _WIN32
#include <windows.h>

double seconds_now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}

/* Windows has no regular expressions, so a pattern there is plain texts with | between them. A
 * backslash makes the next character plain. */
match match_pattern(const char *pattern, const char *label) {
    char text[MAX_SPEC];
    match found = NO_MATCH;
    for (size_t length = 0;; pattern++) {
        if (*pattern && *pattern != '|') {
            if (strchr(".*+?^$()[]{}", *pattern)) return BAD_PATTERN;
            pattern += *pattern == '\\';
            if (!*pattern || length == sizeof text - 1) return BAD_PATTERN;
            text[length++] = *pattern;
            continue;
        }
        text[length] = 0;
        length = 0;
        if (strstr(label, text)) found = MATCH;
        if (!*pattern) return found;
    }
}

#else
#include <regex.h>
#include <time.h>

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

match match_pattern(const char *pattern, const char *label) {
    regex_t compiled;
    if (!*pattern) return MATCH;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB)) return BAD_PATTERN;
    const match found = regexec(&compiled, label, 0, NULL, 0) ? NO_MATCH : MATCH;
    regfree(&compiled);
    return found;
}

#endif
