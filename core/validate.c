#include "core/validate.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/overlap.h"

/* No tensor spans more bytes or has more elements, which leaves int64_t room to add them up. */
#define MAX_BYTES (INT64_C(1) << 55)

avk_status avk_check_shape(const char *name, const avk_tensor *tensor) {
    if (!avk_dtype_size(tensor->dtype))
        return avk_fail(AVK_ERROR_TYPE, "%s has the unknown type %d", name, tensor->dtype);
    if (tensor->rank < 0 || tensor->rank > AVK_MAX_RANK)
        return avk_fail(AVK_ERROR_SHAPE, "%s has rank %d, expected 0 to %d and a shape", name,
                        tensor->rank, AVK_MAX_RANK);
    int64_t bytes = (int64_t)avk_dtype_size(tensor->dtype);
    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->shape[d] < 0)
            return avk_fail(AVK_ERROR_SHAPE, "%s has shape %s, with a negative size", name,
                            avk_format_shape(tensor).text);
        if (__builtin_mul_overflow(bytes, avk_max(tensor->shape[d], 1), &bytes) ||
            bytes > MAX_BYTES)
            return avk_fail(AVK_ERROR_SHAPE, "%s has shape %s, which is too large", name,
                            avk_format_shape(tensor).text);
    }
    return AVK_OK;
}

static avk_status check_strides(const char *name, const avk_tensor *tensor) {
    const int64_t most = MAX_BYTES / (int64_t)avk_dtype_size(tensor->dtype);
    int64_t last = 0;
    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->shape[d] == 1) continue;
        if (tensor->strides[d] < 0)
            return avk_fail(AVK_ERROR_LAYOUT,
                            "%s has the negative stride %" PRId64 " in dimension %d", name,
                            tensor->strides[d], d);
        int64_t reach;
        if (__builtin_mul_overflow(tensor->strides[d], tensor->shape[d] - 1, &reach) ||
            reach > most - last)
            return avk_fail(AVK_ERROR_LAYOUT,
                            "%s has the stride %" PRId64 " in dimension %d, which is too large",
                            name, tensor->strides[d], d);
        last += reach;
    }
    return AVK_OK;
}

static avk_status check_location(const avk_device *device, const char *name,
                                 const avk_tensor *tensor) {
    if (tensor->memory < AVK_MEMORY_HOST || tensor->memory > AVK_MEMORY_OPENCL)
        return avk_fail(AVK_ERROR_ARGUMENT, "%s has the unknown memory kind %d", name,
                        tensor->memory);
    const bool on_cuda = tensor->memory == AVK_MEMORY_CUDA;
    if (!on_cuda && tensor->device)
        return avk_fail(AVK_ERROR_ARGUMENT, "%s has device %d, but only CUDA memory takes one",
                        name, tensor->device);
    if (tensor->memory == AVK_MEMORY_HOST) return AVK_OK;
    if (tensor->memory == device->info.memory && (!on_cuda || tensor->device == device->info.index))
        return AVK_OK;
    if (on_cuda)
        return avk_fail(AVK_ERROR_LOCATION, "%s is on cuda:%d, but the call runs on %s", name,
                        tensor->device, device->info.name);
    return avk_fail(AVK_ERROR_LOCATION, "%s is an OpenCL buffer, but the call runs on %s", name,
                    device->info.name);
}

static avk_status check_address(avk_device *device, const char *name, const avk_tensor *tensor) {
    if (!tensor->data) return avk_fail(AVK_ERROR_ARGUMENT, "%s has null data", name);
    const uint64_t base = tensor->memory == AVK_MEMORY_OPENCL ? 0 : (uintptr_t)tensor->data;
    uint64_t end;
    if (tensor->offset > MAX_BYTES ||
        __builtin_add_overflow(base, tensor->offset + (uint64_t)avk_span_bytes(tensor), &end))
        return avk_fail(AVK_ERROR_LAYOUT, "%s, at offset %" PRIu64 ", lies beyond any memory", name,
                        tensor->offset);
    const size_t size = avk_dtype_size(tensor->dtype);
    if ((base + tensor->offset) & (size - 1))
        return avk_fail(AVK_ERROR_LAYOUT, "%s is not aligned to its %zu-byte elements", name, size);
    if (tensor->memory == AVK_MEMORY_HOST || !device->backend->check) return AVK_OK;
    return avk_blame(device->backend->check(device, tensor->data, end - base), name);
}

avk_status avk_check_tensor(avk_device *device, const char *name, avk_tensor *tensor,
                            bool is_output) {
    if (tensor->reserved[0] || tensor->reserved[1])
        return avk_fail(AVK_ERROR_ARGUMENT, "%s has reserved words that are not zero", name);
    AVK_TRY(avk_check_shape(name, tensor));
    AVK_TRY(check_location(device, name, tensor));
    if (avk_element_count(tensor) == 0) return AVK_OK;
    AVK_TRY(check_strides(name, tensor));
    AVK_TRY(check_address(device, name, tensor));
    avk_simplify(tensor);
    if (is_output && avk_overlaps_itself(tensor))
        return avk_fail(AVK_ERROR_LAYOUT, "%s is an output whose strides make elements overlap",
                        name);
    return AVK_OK;
}

/* What the letters of the shape patterns stand for so far. */
typedef struct sizes {
    int64_t of['z' - 'A' + 1]; /* -1: not yet seen */
    const avk_tensor *any;     /* the first "*" operand */
} sizes;

static avk_status wrong_shape(const char *name, const avk_tensor *tensor, const char *expected) {
    return avk_fail(AVK_ERROR_SHAPE, "%s has shape %s, expected %s", name,
                    avk_format_shape(tensor).text, expected);
}

/* A pattern with the sizes that are known filled in: "[1, J, 480, 640]". */
static avk_shape_text format_pattern(const char *pattern, const sizes *known) {
    avk_shape_text shape = {"["};
    size_t used = 1;
    for (const char *at = pattern; *at; at++) {
        char *to = shape.text + used;
        const size_t room = sizeof shape.text - used;
        if (*at >= 'A' && known->of[*at - 'A'] >= 0)
            used += (size_t)snprintf(to, room, "%" PRId64, known->of[*at - 'A']);
        else
            used += (size_t)snprintf(to, room, *at == ' ' ? ",%c" : "%c", *at);
    }
    shape.text[used] = ']';
    return shape;
}

static avk_status match_any(const char *name, const avk_tensor *tensor, sizes *known) {
    if (!known->any) known->any = tensor;
    known->of['N' - 'A'] = known->any->rank ? known->any->shape[0] : 1;
    if (avk_same_shape(tensor, known->any)) return AVK_OK;
    return wrong_shape(name, tensor, avk_format_shape(known->any).text);
}

static bool fits_pattern(const char *pattern, const avk_tensor *tensor, const sizes *known) {
    int d = 0;
    for (const char *at = pattern; *at; d++) {
        int64_t size = *at >= 'A' ? known->of[*at++ - 'A'] : 0;
        for (; *at >= '0'; at++) size = size * 10 + (*at - '0');
        if (*at) at++;
        if (d == tensor->rank || (size >= 0 && size != tensor->shape[d])) return false;
    }
    return d == tensor->rank;
}

static avk_status match_shape(const avk_operand *operand, const avk_tensor *tensor, sizes *known) {
    const char *pattern = operand->shape;
    if (*pattern == '*') return match_any(operand->name, tensor, known);
    if (!fits_pattern(pattern, tensor, known))
        return wrong_shape(operand->name, tensor, format_pattern(pattern, known).text);
    const bool is_image = !strchr(pattern, 'T');
    for (int d = 0; *pattern; pattern++) {
        d += *pattern == ' ';
        if (*pattern < 'A') continue;
        const int64_t size = known->of[*pattern - 'A'] = tensor->shape[d];
        if (size == 0 && *pattern != 'N')
            return wrong_shape(operand->name, tensor, "no size of 0 but the batch's");
        if (tensor->rank >= 3 && d >= tensor->rank - 2 && is_image && size > AVK_MAX_SIDE)
            return wrong_shape(operand->name, tensor, "a height and width of at most 2^30");
    }
    return AVK_OK;
}

static const avk_tensor *operand_named(const avk_op_entry *entry, const void *desc,
                                       const char *name) {
    const avk_operand *operand = entry->operands;
    while (operand->name && strcmp(operand->name, name) != 0) operand++;
    return avk_field(desc, operand);
}

static avk_status check_type(const avk_op_entry *entry, const void *desc,
                             const avk_operand *operand, avk_dtype data_type) {
    const avk_dtype type = avk_field(desc, operand)->dtype;
    avk_dtype expected = data_type;
    const bool is_parameter = operand->type_rule == AVK_TYPE_PARAMETER;
    if (operand->type_rule == AVK_TYPE_ANY || (is_parameter && type == AVK_FLOAT32)) return AVK_OK;
    if (operand->type_rule == AVK_TYPE_GRADIENT) {
        expected = operand_named(entry, desc, operand->gradient_of)->dtype;
        if (expected == AVK_ABSENT)
            return avk_fail(AVK_ERROR_ARGUMENT, "%s is asked for, but %s is absent", operand->name,
                            operand->gradient_of);
    }
    if (type == expected) return AVK_OK;
    return avk_fail(AVK_ERROR_TYPE, "%s is %s, expected %s%s", operand->name, avk_dtype_name(type),
                    avk_dtype_name(expected),
                    is_parameter && expected != AVK_FLOAT32 ? " or float32" : "");
}

static avk_status check_scalar(const void *desc, const avk_scalar *scalar) {
    const void *field = (const char *)desc + scalar->offset;
    const double value =
        scalar->is_integer ? (double)*(const int64_t *)field : *(const double *)field;
    if (value >= scalar->min && value <= scalar->max) return AVK_OK;
    return avk_fail(AVK_ERROR_ARGUMENT, "%s is %g, expected a number from %g to %g", scalar->name,
                    value, scalar->min, scalar->max);
}

static avk_status check_overlaps(const avk_op_entry *entry, const void *desc,
                                 const avk_operand *output) {
    const avk_tensor *written = avk_field(desc, output);
    /* Inputs come first in every entry, so the operands before this one cover every pair. */
    for (const avk_operand *other = entry->operands; other < output; other++) {
        const avk_tensor *tensor = avk_field(desc, other);
        if (!avk_present(tensor) || !avk_overlap(written, tensor)) continue;
        const bool permitted = output->may_be && !strcmp(output->may_be, other->name);
        if (permitted && avk_same_view(written, tensor)) continue;
        return avk_fail(AVK_ERROR_LAYOUT, "%s overlaps %s%s", output->name, other->name,
                        permitted ? " without being the same view of it" : "");
    }
    return AVK_OK;
}

static sizes nothing_known(void) {
    sizes known = {.any = NULL};
    memset(known.of, -1, sizeof known.of);
    return known;
}

static avk_status check_absent(const avk_operand *operand, const avk_tensor *tensor) {
    if (tensor->data) return avk_fail(AVK_ERROR_TYPE, "%s has data but no type", operand->name);
    if (!operand->is_optional) return avk_fail(AVK_ERROR_ARGUMENT, "%s is missing", operand->name);
    return AVK_OK;
}

avk_status avk_check_input_shapes(const avk_op_entry *entry, const void *desc) {
    sizes known = nothing_known();
    for (const avk_operand *operand = entry->operands; !operand->is_output; operand++) {
        const avk_tensor *tensor = avk_field(desc, operand);
        if (!avk_present(tensor)) {
            AVK_TRY(check_absent(operand, tensor));
            continue;
        }
        AVK_TRY(avk_check_shape(operand->name, tensor));
        AVK_TRY(match_shape(operand, tensor, &known));
    }
    return AVK_OK;
}

avk_status avk_check_desc(avk_device *device, const avk_op_entry *entry, void *desc,
                          avk_dtype *dtype) {
    sizes known = nothing_known();
    *dtype = AVK_ABSENT;
    for (const avk_operand *operand = entry->operands; operand->name; operand++) {
        avk_tensor *tensor = avk_field(desc, operand);
        if (!avk_present(tensor)) {
            AVK_TRY(check_absent(operand, tensor));
            *tensor = (avk_tensor){0};
            continue;
        }
        AVK_TRY(avk_check_tensor(device, operand->name, tensor, operand->is_output));
        AVK_TRY(match_shape(operand, tensor, &known));
        if (!*dtype && operand->type_rule == AVK_TYPE_DATA) *dtype = tensor->dtype;
    }
    for (const avk_operand *operand = entry->operands; operand->name; operand++) {
        if (!avk_present(avk_field(desc, operand))) continue;
        AVK_TRY(check_type(entry, desc, operand, *dtype));
        if (operand->is_output) AVK_TRY(check_overlaps(entry, desc, operand));
    }
    for (const avk_scalar *scalar = entry->scalars; scalar->name; scalar++)
        AVK_TRY(check_scalar(desc, scalar));
    return entry->check ? entry->check(desc) : AVK_OK;
}
