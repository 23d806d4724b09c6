/* The part of the reference that the vector kernels' compensated form shares. */
#ifndef AVK_CPU_OPS_SEPCONV_REFERENCE_H
#define AVK_CPU_OPS_SEPCONV_REFERENCE_H

#include "core/kernel.h"

void avk_reference_sepconv_input_gradient(const avk_call *call);

#endif
