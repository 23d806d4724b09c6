/* The members of a JSON object. Each ends with a comma. */
#ifndef BENCH_JSON_H
#define BENCH_JSON_H

#include <stdio.h>

/* A null text, and a number that is not finite, are written as null. */
void write_text(FILE *file, const char *key, const char *text);
void write_number(FILE *file, const char *key, double value);

#endif
