#include "bench/json.h"

#include <math.h>

void write_text(FILE *file, const char *key, const char *text) {
    fprintf(file, text ? "\"%s\": \"" : "\"%s\": null, ", key);
    if (!text) return;
    for (; *text; text++)
        fprintf(file,
                *text == '"' || *text == '\\' || (unsigned char)*text < ' ' ? "\\u%04x" : "%c",
                *text);
    fputs("\", ", file);
}

void write_number(FILE *file, const char *key, double value) {
    fprintf(file, isfinite(value) ? "\"%s\": %.6g, " : "\"%s\": null, ", key, value);
}
