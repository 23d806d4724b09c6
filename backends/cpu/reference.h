/* The reference kernels are the formulas as plain float64 loops over any strides and types. They
 * serve float64 and are what the tests hold every other kernel to, so they share no code with
 * those. */
#ifndef AVK_CPU_REFERENCE_H
#define AVK_CPU_REFERENCE_H

#include "backends/cpu/cpu.h"
#include "core/half.h"

/* Indices beyond a tensor's rank are 0. */
static inline int64_t place(const avk_tensor *t, int64_t a, int64_t b, int64_t c, int64_t d) {
    return a * t->strides[0] + b * t->strides[1] + c * t->strides[2] + d * t->strides[3];
}

static inline double get(const avk_tensor *t, int64_t a, int64_t b, int64_t c, int64_t d) {
    return avk_load(t->data, t->dtype, place(t, a, b, c, d));
}

/* Does nothing where the output is absent. */
static inline void set(const avk_tensor *t, int64_t a, int64_t b, int64_t c, int64_t d,
                       double value) {
    if (avk_present(t)) avk_store(t->data, t->dtype, place(t, a, b, c, d), value);
}

/* Computes whatever belongs to one index of a tensor. */
typedef void element_body(const void *desc, int64_t a, int64_t b, int64_t c, int64_t d);

/* Calls `body`, in parallel, for each index of the first `dims` dimensions of `t`, the other
 * indices being 0. Does nothing where `t` is absent. */
void avk_for_each(const avk_call *call, const avk_tensor *t, int dims, int64_t cost,
                  element_body *body);

#endif
