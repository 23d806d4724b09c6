/* The mock loader passes each call on to the real one, and misbehaves as these settings say. */
#ifndef TESTS_OPENCL_MOCK_LOADER_H
#define TESTS_OPENCL_MOCK_LOADER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct mock_settings {
    bool no_platforms;
    bool broken_platform; /* comes first, and fails to list its devices */
    bool bad_source;      /* programs get a line that does not compile */
    const char *version;  /* the devices' OpenCL C version; NULL: their own */
    size_t buffer_limit;  /* their allocation limit; 0: their own */
    size_t kernel_group;  /* the largest group of a built kernel; 0: its own */
    int failing_call;     /* counts down, and fails the call that takes it to 0 */

    /* What the mock reports. */
    bool has_loader;
    const char *failed; /* the function that it failed */
    int references;     /* objects created and retained, less those released */
    int builds, buffers;
    size_t largest_group; /* of any launch */
} mock_settings;

#endif
