/* What the processor is, and which instruction sets it runs. */
#ifndef AVK_CPU_PROCESSOR_H
#define AVK_CPU_PROCESSOR_H

#include <stddef.h>

/* Best first. A processor that has a set has the later ones of its architecture too. */
typedef enum avk_isa { AVK_AVX512, AVK_AVX2, AVK_NEON, AVK_SCALAR, AVK_ISA_COUNT } avk_isa;

avk_isa avk_best_isa(void);

void avk_processor_name(char *name, size_t size);

#endif
