/* Checks of what callers pass. Nothing here reads or writes a tensor's elements. */
#ifndef AVK_CORE_VALIDATE_H
#define AVK_CORE_VALIDATE_H

#include "core/op.h"

/* Checks a tensor's type, rank and sizes. */
avk_status avk_check_shape(const char *name, const avk_tensor *tensor);

/* Checks a present tensor on its own, as host memory or the device's, and simplifies it. */
avk_status avk_check_tensor(avk_device *device, const char *name, avk_tensor *tensor,
                            bool is_output);

/* Checks the inputs' types and shapes, and nothing else of a descriptor. */
avk_status avk_check_input_shapes(const avk_op_entry *entry, const void *desc);

/* Checks and simplifies the library's copy of a descriptor, and finds its data type. */
avk_status avk_check_desc(avk_device *device, const avk_op_entry *entry, void *desc,
                          avk_dtype *dtype);

#endif
