/* A stand-in for NVIDIA's driver, built as lib/stand_in/libcuda.so.1 or nvcuda.dll. It reads the
 * real device code, and refuses what the driver would: a name that the code lacks, a launch past
 * the kernel's or the card's limits, work outside a context. It computes nothing and copies
 * nothing, and its allocations are addresses without memory.
 *
 *   AVK_STAND_IN_CARDS    names from cards.c, between commas; by default h100
 *   AVK_STAND_IN_DRIVER   its CUDA version, as in 12040; by default the build's
 *   AVK_STAND_IN_NATIVE   if set, every card acts as if the build had machine code for it
 *   AVK_STAND_IN_FAIL     FUNCTION=ERROR, as in cuLaunchKernelEx=719
 *   AVK_STAND_IN_CAPTURE  if set, every stream is capturing a graph
 *   AVK_STAND_IN_LOG      a file that gets a line for each context, library, launch and copy
 *
 * A launch's line has the kernel's name, its grid, block and shared bytes, whether it starts early,
 * and each parameter's bytes. */
#ifndef TESTS_CUDA_STAND_IN_H
#define TESTS_CUDA_STAND_IN_H

#include <cuda.h>
#include <stdbool.h>
#include <stdio.h>

enum { MAX_CARDS = 8 };

typedef struct card {
    const char *key, *name;
    int arch, multiprocessors, shared_per_block, shared_per_multiprocessor, l2_bytes;
} card;

/* NULL past the last. */
const card *card_at(int index);

int driver_version(void);

/* The index of the card whose context is current; -1 if there is none. */
int current_card(void);

/* NULL unless AVK_STAND_IN_LOG is set. */
FILE *log_file(void);
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* What a function needs. A call that may wait for the device breaks a graph's capture. */
typedef enum need { NOTHING, DRIVER, CONTEXT, NO_CAPTURE } need;

CUresult refusal(const char *function, need needs);

#define NEEDS(what)                                                                                \
    do {                                                                                           \
        const CUresult refused = refusal(__func__, what);                                          \
        if (refused != CUDA_SUCCESS) return refused;                                               \
    } while (0)

#endif
