/* Two elements meet where a sum of strides, each times a bounded count, reaches a given distance.
 * The search takes the largest stride first; for slices and transposes each step has few choices.
 */
#include "core/overlap.h"

enum { MAX_TERMS = 2 * AVK_MAX_RANK + 1, MAX_STEPS = 1 << 16 };

typedef struct sum {
    int terms, steps;
    struct {
        int64_t stride, most;
    } term[MAX_TERMS]; /* by falling stride */
} sum;

static void add_term(sum *s, int64_t stride, int64_t most) {
    if (stride == 0 || most == 0) return;
    int at = 0;
    while (at < s->terms && s->term[at].stride > stride) at++;
    if (at < s->terms && s->term[at].stride == stride) {
        s->term[at].most += most;
        return;
    }
    for (int i = s->terms++; i > at; i--) s->term[i] = s->term[i - 1];
    s->term[at].stride = stride;
    s->term[at].most = most;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_TERMS deep */
static bool reaches(sum *s, int first, int64_t distance) {
    if (distance < 0 || first == s->terms) return distance == 0;
    int64_t rest = 0;
    for (int i = first + 1; i < s->terms; i++) rest += s->term[i].stride * s->term[i].most;
    const int64_t stride = s->term[first].stride;
    const int64_t most = avk_min(s->term[first].most, distance / stride);
    for (int64_t count = avk_ceil_div(avk_max(distance - rest, 0), stride); count <= most; count++)
        if (++s->steps > MAX_STEPS || reaches(s, first + 1, distance - count * stride)) return true;
    return false;
}

bool avk_overlaps_itself(const avk_tensor *tensor) {
    if (avk_is_dense(tensor) || avk_element_count(tensor) == 0) return false;
    /* Two indices first differ at `lead`, by 1 or more, and after it by any amount either way. */
    for (int lead = 0; lead < tensor->rank; lead++) {
        if (tensor->shape[lead] == 1) continue;
        sum s = {0};
        add_term(&s, tensor->strides[lead], tensor->shape[lead] - 2);
        int64_t distance = -tensor->strides[lead];
        for (int d = lead + 1; d < tensor->rank; d++) {
            add_term(&s, tensor->strides[d], 2 * (tensor->shape[d] - 1));
            distance += tensor->strides[d] * (tensor->shape[d] - 1);
        }
        if (reaches(&s, 0, distance)) return true;
    }
    return false;
}

static uint64_t start_of(const avk_tensor *tensor) {
    return tensor->offset + (tensor->memory == AVK_MEMORY_OPENCL ? 0 : (uintptr_t)tensor->data);
}

static bool same_space(const avk_tensor *a, const avk_tensor *b) {
    return a->memory == b->memory && (a->memory != AVK_MEMORY_OPENCL || a->data == b->data);
}

bool avk_overlap(const avk_tensor *a, const avk_tensor *b) {
    if (!same_space(a, b)) return false;
    const uint64_t a_start = start_of(a), a_end = a_start + (uint64_t)avk_span_bytes(a);
    const uint64_t b_start = start_of(b), b_end = b_start + (uint64_t)avk_span_bytes(b);
    if (a_start == a_end || b_start == b_end || a_end <= b_start || b_end <= a_start) return false;
    /* Count forward from a's first byte and backward from b's last. */
    const int64_t a_size = (int64_t)avk_dtype_size(a->dtype);
    const int64_t b_size = (int64_t)avk_dtype_size(b->dtype);
    sum s = {0};
    for (int d = 0; d < a->rank; d++) add_term(&s, a->strides[d] * a_size, a->shape[d] - 1);
    for (int d = 0; d < b->rank; d++) add_term(&s, b->strides[d] * b_size, b->shape[d] - 1);
    add_term(&s, 1, a_size - 1 + b_size - 1);
    return reaches(&s, 0, (int64_t)(b_end - 1 - a_start));
}

bool avk_same_view(const avk_tensor *a, const avk_tensor *b) {
    if (!same_space(a, b) || start_of(a) != start_of(b) || a->dtype != b->dtype) return false;
    for (int d = 0; d < a->rank; d++)
        if (a->shape[d] > 1 && a->strides[d] != b->strides[d]) return false;
    return true;
}
