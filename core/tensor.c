#include "core/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [AVK_ABSENT] = {"absent", 0},   [AVK_FLOAT32] = {"float32", 4},
    [AVK_FLOAT16] = {"float16", 2}, [AVK_BFLOAT16] = {"bfloat16", 2},
    [AVK_FLOAT64] = {"float64", 8},
};

size_t avk_dtype_size(avk_dtype dtype) {
    return (size_t)dtype < sizeof dtypes / sizeof *dtypes ? dtypes[dtype].size : 0;
}

const char *avk_dtype_name(avk_dtype dtype) {
    return (size_t)dtype < sizeof dtypes / sizeof *dtypes ? dtypes[dtype].name : "unknown";
}

avk_tensor avk_host_tensor(const void *data, avk_dtype dtype, int rank, const int64_t *shape) {
    avk_tensor tensor = {.data = (void *)data, .dtype = (int32_t)dtype, .rank = rank};
    if (rank > 0 && !shape) tensor.rank = -1;
    if (tensor.rank < 0 || rank > AVK_MAX_RANK) return tensor;
    for (int d = 0; d < rank; d++) tensor.shape[d] = shape[d];
    avk_make_dense(&tensor);
    return tensor;
}

avk_tensor avk_cuda_tensor(const void *data, int device, avk_dtype dtype, int rank,
                           const int64_t *shape) {
    avk_tensor tensor = avk_host_tensor(data, dtype, rank, shape);
    tensor.memory = AVK_MEMORY_CUDA;
    tensor.device = device;
    return tensor;
}

int64_t avk_element_count(const avk_tensor *tensor) {
    if (!tensor || !avk_present(tensor) || tensor->rank < 0 || tensor->rank > AVK_MAX_RANK)
        return 0;
    int64_t count = 1;
    for (int d = 0; d < tensor->rank; d++)
        if (tensor->shape[d] < 0 || __builtin_mul_overflow(count, tensor->shape[d], &count))
            return 0;
    return count;
}

int64_t avk_dense_bytes(const avk_tensor *tensor) {
    return avk_element_count(tensor) * (int64_t)avk_dtype_size(tensor->dtype);
}

int64_t avk_span_bytes(const avk_tensor *tensor) {
    int64_t last = 0;
    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->shape[d] == 0) return 0;
        last += (tensor->shape[d] - 1) * tensor->strides[d];
    }
    return (last + 1) * (int64_t)avk_dtype_size(tensor->dtype);
}

bool avk_is_dense(const avk_tensor *tensor) {
    int64_t stride = 1;
    for (int d = tensor->rank - 1; d >= 0; d--) {
        if (tensor->shape[d] != 1 && tensor->strides[d] != stride) return false;
        stride *= tensor->shape[d];
    }
    return true;
}

bool avk_same_shape(const avk_tensor *a, const avk_tensor *b) {
    return a->rank == b->rank && !memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(int64_t));
}

bool avk_rows_aligned(const avk_tensor *tensor, int bytes) {
    if (!avk_present(tensor)) return true;
    uint64_t bits = tensor->offset;
    if (tensor->memory != AVK_MEMORY_OPENCL) bits += (uintptr_t)tensor->data;
    for (int d = 0; d < tensor->rank - 1; d++)
        bits |= (uint64_t)tensor->strides[d] * avk_dtype_size(tensor->dtype);
    return bits % (uint64_t)bytes == 0;
}

void avk_make_dense(avk_tensor *tensor) {
    uint64_t stride = 1; /* wraps harmlessly on a shape that validation will refuse */
    for (int d = tensor->rank - 1; d >= 0; d--) {
        tensor->strides[d] = (int64_t)stride;
        stride *= (uint64_t)tensor->shape[d];
    }
}

void avk_simplify(avk_tensor *tensor) {
    if (tensor->memory != AVK_MEMORY_OPENCL && tensor->data) {
        tensor->data = (char *)tensor->data + tensor->offset;
        tensor->offset = 0;
    }
    for (int d = 0; d < tensor->rank; d++)
        if (tensor->shape[d] == 1) tensor->strides[d] = d == tensor->rank - 1;
}

void avk_move_dim(avk_tensor *tensor, int from, int to) {
    const int64_t size = tensor->shape[from], stride = tensor->strides[from];
    const int step = to > from ? 1 : -1;
    for (int d = from; d != to; d += step) {
        tensor->shape[d] = tensor->shape[d + step];
        tensor->strides[d] = tensor->strides[d + step];
    }
    tensor->shape[to] = size;
    tensor->strides[to] = stride;
}

void avk_insert_dim(avk_tensor *tensor, int at) {
    tensor->shape[tensor->rank] = 1;
    tensor->strides[tensor->rank] = 0;
    avk_move_dim(tensor, tensor->rank++, at);
}

/* The dimensions that avk_merge_dims keeps, in its order. A kept one of size 1 comes first. */
static int order_dims(const avk_tensor *lead, int keep, int *order) {
    int64_t keys[AVK_MAX_RANK];
    int count = 0;
    for (int d = 0; d < lead->rank; d++) {
        if (lead->shape[d] == 1 && d != keep) continue;
        const int64_t key = lead->shape[d] == 1 ? INT64_MAX : lead->strides[d];
        int at = count++;
        for (; at > 0 && keys[at - 1] < key; at--) {
            keys[at] = keys[at - 1];
            order[at] = order[at - 1];
        }
        keys[at] = key;
        order[at] = d;
    }
    return count;
}

int avk_merge_dims(avk_tensor *const *tensors, int count, int keep) {
    int order[AVK_MAX_RANK];
    const int dims = order_dims(tensors[0], keep, order);
    bool joins_previous[AVK_MAX_RANK] = {false};
    for (int i = 1; i < dims; i++) {
        const int outer = order[i - 1], inner = order[i];
        joins_previous[i] = outer != keep && inner != keep;
        for (int t = 0; t < count && joins_previous[i]; t++)
            joins_previous[i] =
                tensors[t]->strides[outer] == tensors[t]->strides[inner] * tensors[t]->shape[inner];
    }
    int kept = -1;
    for (int t = 0; t < count; t++) {
        avk_tensor *tensor = tensors[t];
        const avk_tensor old = *tensor;
        tensor->rank = 0;
        for (int i = 0; i < dims; i++) {
            if (!joins_previous[i]) tensor->shape[tensor->rank++] = 1;
            tensor->shape[tensor->rank - 1] *= old.shape[order[i]];
            tensor->strides[tensor->rank - 1] = old.strides[order[i]];
            if (order[i] == keep) kept = tensor->rank - 1;
        }
    }
    return kept;
}

avk_shape_text avk_format_shape(const avk_tensor *tensor) {
    avk_shape_text shape = {"["};
    size_t used = 1;
    for (int d = 0; d < tensor->rank; d++)
        used += (size_t)snprintf(shape.text + used, sizeof shape.text - used, "%s%" PRId64,
                                 d ? ", " : "", tensor->shape[d]);
    shape.text[used] = ']';
    return shape;
}
