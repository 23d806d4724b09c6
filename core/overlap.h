/* Whether elements share an address. Exact, so interleaved views of one buffer pass; only strides
 * so tangled that the search gives up count as overlapping without proof. */
#ifndef AVK_CORE_OVERLAP_H
#define AVK_CORE_OVERLAP_H

#include "core/tensor.h"

bool avk_overlaps_itself(const avk_tensor *tensor);
bool avk_overlap(const avk_tensor *a, const avk_tensor *b);

/* Whether two tensors of one shape are the same elements in the same order. */
bool avk_same_view(const avk_tensor *a, const avk_tensor *b);

#endif
