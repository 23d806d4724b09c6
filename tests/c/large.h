/* What the tests of more than 2^31 elements share. */
#ifndef TESTS_LARGE_H
#define TESTS_LARGE_H

#include "tests/c/support.h"

#define BEYOND_INT32 ((INT64_C(1) << 31) + (1 << 20))

void skip_unless_asked(void);
avk_context *opencl_gpu_or_skip(void);

/* A view of one batch item. */
avk_tensor item_of(avk_tensor t, int64_t n);

/* Fills a device's tensor with a host tensor, over and over along the batch. */
void repeat_on_device(avk_context *context, avk_tensor small, const avk_tensor *large);

#endif
