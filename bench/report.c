/* What avkern-bench prints. */
#include <unistd.h>

#include "bench/bench.h"
#include "bench/json.h"

#define LEAD_FORMAT "%-30s %-8s %-8s "

void print_devices(void) {
    avk_device_info info = {.size = sizeof info};
    for (int i = 0; avk_device_at(i, &info) == AVK_OK; i++)
        printf("%-9s %s%s%s%s\n", info.name, info.description,
               *info.description && !info.available ? ", " : "",
               info.available ? "" : "not available: ", info.reason);
}

static void clear_progress(void) {
    if (isatty(STDERR_FILENO)) fputs("\r\033[K", stderr);
}

void print_progress(const char *name, const char *step) {
    clear_progress();
    if (isatty(STDERR_FILENO)) fprintf(stderr, "%s: %s ...", name, step);
}

void print_heading(const target *targets, int count) {
    clear_progress();
    for (const target *t = targets; t < targets + count; t++)
        printf("%s, %s: %.0f GB/s, %.0f G FP32 instructions/s\n", t->info.name, t->info.description,
               t->bytes_per_second / 1e9, t->instructions_per_second / 1e9);
    printf("\n" LEAD_FORMAT "%-10s %9s %7s %8s %9s %7s %6s\n", "case", "type", "device", "kernel",
           "time, us", "GB/s", "GFLOP/s", "floor, us", "x floor", "error");
    fflush(stdout);
}

static void print_lead(const result *r) {
    clear_progress();
    printf(LEAD_FORMAT, r->name, avk_dtype_name(r->dtype), r->target->info.name);
}

void print_result(const result *r) {
    print_lead(r);
    printf("%-10s ", r->kernel);
    if (r->wrong)
        printf("WRONG, so not timed:");
    else
        printf("%9.1f %7.0f %8.0f %9.1f %7.2f", r->seconds * 1e6, r->bytes / r->seconds / 1e9,
               2 * r->instructions / r->seconds / 1e9, r->floor_seconds * 1e6,
               r->seconds / r->floor_seconds);
    printf(isnan(r->error) ? "      -\n" : " %6.0e\n", r->error);
    fflush(stdout);
}

void print_skipped(const result *r, const char *reason) {
    print_lead(r);
    printf("skipped: %s\n", reason);
    fflush(stdout);
}

void write_json(FILE *file, const result *r, bool first) {
    const double seconds = r->wrong ? NAN : r->seconds;
    fputs(first ? "\n{" : ",\n{", file);
    write_text(file, "case", r->name);
    write_text(file, "op", r->op);
    write_text(file, "shape", r->spec);
    write_text(file, "dtype", avk_dtype_name(r->dtype));
    write_text(file, "device", r->target->info.name);
    write_text(file, "hardware", r->target->info.description);
    write_text(file, "kernel", r->kernel);
    write_number(file, "microseconds", seconds * 1e6);
    write_number(file, "floor_microseconds", r->floor_seconds * 1e6);
    write_number(file, "gb_per_second", r->bytes / seconds / 1e9);
    write_number(file, "gflop_per_second", 2 * r->instructions / seconds / 1e9);
    write_number(file, "peak_bytes_per_second", r->target->bytes_per_second);
    write_number(file, "peak_instructions_per_second", r->target->instructions_per_second);
    write_number(file, "error", r->error);
    fprintf(file, "\"wrong\": %s}", r->wrong ? "true" : "false");
}
