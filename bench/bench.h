/* The parts of avkern-bench. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <stdio.h>

#include "tests/kit/case.h"

/* A device under test, and the rates measured on it. */
typedef struct target {
    avk_context *context;
    avk_device_info info;
    double bytes_per_second, instructions_per_second;
} target;

typedef struct result {
    const target *target;
    const char *name, *op, *spec, *kernel;
    avk_dtype dtype;
    double seconds, floor_seconds, bytes, instructions;
    double error; /* relative L2 against float64; NaN if it was not checked */
    bool wrong;
} result;

/* system.c */
double seconds_now(void);
typedef enum match { NO_MATCH, MATCH, BAD_PATTERN } match;
match match_pattern(const char *pattern, const char *label);

/* floor.c */
void measure_rates(target *t);

/* measure.c */
problem solve_exactly(const problem *p);
/* Checks the result against `exact`, unless that is NULL, and then times the call. Returns false,
 * with the reason as the last error, where the device or the kernel cannot run it. */
bool measure(const target *t, problem *p, const problem *exact, const char *kernel, result *r);

/* report.c */
void print_devices(void);
void print_heading(const target *targets, int count);
void print_progress(const char *name, const char *step);
void print_result(const result *r);
void print_skipped(const result *r, const char *reason);
void write_json(FILE *file, const result *r, bool first);

#endif
