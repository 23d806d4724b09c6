/* Large copies, cut along one dimension into slices for the threads. */
#include "backends/cpu/cpu.h"

/* A dimension this long gives every thread slices of whole cache lines. */
enum { LONG_ENOUGH = 1024 };

typedef struct copy {
    avk_tensor to, from;
    bool zeros;
    int dim;
} copy;

static avk_tensor slice(avk_tensor tensor, int dim, int64_t begin, int64_t end) {
    const int64_t size = (int64_t)avk_dtype_size(tensor.dtype);
    tensor.data = (char *)tensor.data + begin * tensor.strides[dim] * size;
    tensor.shape[dim] = end - begin;
    return tensor;
}

static void copy_slices(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const copy *c = argument;
    const avk_tensor to = slice(c->to, c->dim, begin, end);
    const avk_tensor from = slice(c->from, c->dim, begin, end);
    avk_host_copy(&to, c->zeros ? NULL : &from);
}

avk_status avk_parallel_copy(const avk_call *call, const avk_tensor *to, const avk_tensor *from) {
    copy c = {*to, from ? *from : *to, .zeros = !from};
    avk_merge_dims((avk_tensor *[]){&c.to, &c.from}, 2, -1);
    if (c.to.rank == 0) {
        avk_host_copy(to, from);
        return AVK_OK;
    }
    for (int d = 1; d < c.to.rank && c.to.shape[c.dim] < LONG_ENOUGH; d++)
        if (c.to.shape[d] > c.to.shape[c.dim]) c.dim = d;
    const int64_t slices = c.to.shape[c.dim];
    avk_parallel_for(call, slices, avk_element_count(to) / slices, copy_slices, &c);
    return AVK_OK;
}
