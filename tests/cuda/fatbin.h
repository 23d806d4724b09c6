/* Reading the device code that the library hands to the driver. */
#ifndef TESTS_CUDA_FATBIN_H
#define TESTS_CUDA_FATBIN_H

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>

enum { MAX_PARAMETERS = 32 };

/* One architecture's code, unpacked: a cubin, or PTX with a terminating zero. */
typedef struct image {
    char *bytes;
    size_t size;
    bool is_ptx;
    int arch;
} image;

typedef struct signature {
    int parameter_count;
    unsigned parameter_sizes[MAX_PARAMETERS];
    int max_threads, static_shared;
} signature;

bool is_fatbin(const void *bytes);

/* Picks the code that a driver of that version would run on a card of that architecture, and fails
 * as the driver would. With `any`, it settles for code that the card could not run. */
CUresult pick_image(const void *fatbin, int arch, int driver_version, bool any, image *picked);

/* False if the image has no kernel of that name. */
bool find_kernel(const image *code, const char *name, signature *found);

#endif
