#include "core/route.h"

#include <string.h>

#include "core/transfer.h"
#include "core/validate.h"

static avk_layout layout_for(const avk_kernel *kernel, const avk_operand *operand) {
    for (const avk_operand_layout *other = kernel->except; other && other->operand; other++)
        if (!strcmp(other->operand, operand->name)) return other->layout;
    return kernel->layout;
}

static bool has_layout(const avk_tensor *tensor, avk_layout layout) {
    if (layout == AVK_DENSE) return avk_is_dense(tensor);
    if (layout == AVK_UNIT_CHANNELS)
        return tensor->rank < 2 || tensor->shape[1] == 1 || tensor->strides[1] == 1;
    return layout == AVK_ANY_STRIDES || tensor->rank == 0 || tensor->strides[tensor->rank - 1] == 1;
}

avk_tensor avk_in_copy_order(const avk_route *route, int operand) {
    avk_tensor tensor = *avk_field(&route->given, &route->entry->operands[operand]);
    if (route->channels_last[operand]) avk_move_dim(&tensor, 1, tensor.rank - 1);
    return tensor;
}

avk_tensor avk_copy_of(const avk_route *route, int operand) {
    const avk_tensor given = avk_in_copy_order(route, operand);
    const avk_place *at = &route->copies[operand];
    return avk_dense_like(route->call.device, &given, at->handle, at->offset);
}

static bool fold(const avk_op_entry *entry, void *desc) {
    if (!entry->fold(desc)) return false;
    for (const avk_operand *operand = entry->operands; operand->name; operand++)
        avk_simplify(avk_field(desc, operand));
    return true;
}

void avk_place_route(avk_route *route, avk_place own) {
    const avk_op_entry *entry = route->entry;
    const avk_device *device = route->call.device;
    memcpy(&route->seen, &route->given, entry->op.desc_size);
    for (int i = 0; entry->operands[i].name; i++) {
        if (!route->copied[i]) continue;
        avk_tensor *tensor = avk_field(&route->seen, &entry->operands[i]);
        *tensor = avk_copy_of(route, i);
        if (!route->channels_last[i]) continue;
        avk_move_dim(tensor, tensor->rank - 1, 1);
        avk_simplify(tensor);
    }
    if (route->folds_late) fold(entry, &route->seen);
    route->call.workspace = own.handle;
    route->call.workspace_offset = own.offset;
    if (own.handle && device->info.memory != AVK_MEMORY_OPENCL) {
        route->call.workspace = (char *)own.handle + own.offset;
        route->call.workspace_offset = 0;
    }
}

static bool try_kernel(avk_route *route, const avk_kernel *kernel) {
    const avk_operand *operands = route->entry->operands;
    route->copied_bytes = 0;
    for (int i = 0; operands[i].name; i++) {
        const avk_tensor *tensor = avk_field(&route->given, &operands[i]);
        const avk_layout layout = layout_for(kernel, &operands[i]);
        route->copied[i] =
            avk_present(tensor) &&
            (!avk_on_device(route->call.device, tensor) ||
             (route->folds_late && *operands[i].shape == '*') || !has_layout(tensor, layout));
        route->channels_last[i] =
            route->copied[i] && layout == AVK_UNIT_CHANNELS && tensor->rank > 2;
        route->copy_at[i] = route->copied_bytes;
        route->copies[i] = (avk_place){.offset = route->copied_bytes};
        if (route->copied[i])
            route->copied_bytes += (uint64_t)avk_round_up(avk_dense_bytes(tensor), AVK_ALIGNMENT);
    }
    avk_place_route(route, (avk_place){.offset = route->copied_bytes});
    if (kernel->accepts && !kernel->accepts(&route->call)) return false;
    route->kernel = kernel;
    route->workspace_bytes =
        route->copied_bytes + (kernel->workspace ? kernel->workspace(&route->call) : 0);
    return true;
}

/* The route holds the kernel at `first`, which needs copies. A later tuned one may need fewer. */
static void reduce_copies(avk_route *route, int first) {
    const avk_device *device = route->call.device;
    const avk_op_id op = route->entry->id;
    const avk_kernel *best = route->kernel;
    uint64_t fewest = route->copied_bytes;
    for (int at = first + 1; fewest && device->backend->kernel(device, op, at) &&
                             device->backend->kernel(device, op, at + 1);
         at++) {
        if (!try_kernel(route, device->backend->kernel(device, op, at))) continue;
        if (route->copied_bytes >= fewest) continue;
        best = route->kernel;
        fewest = route->copied_bytes;
    }
    try_kernel(route, best);
}

static avk_status pick_kernel(avk_route *route, avk_device *device, const char *forced) {
    route->call.device = device;
    const avk_kernel *kernel;
    for (int at = 0; (kernel = device->backend->kernel(device, route->entry->id, at)); at++) {
        if (forced && strcmp(forced, kernel->name) != 0) continue;
        if (try_kernel(route, kernel)) {
            if (route->copied_bytes && !forced) reduce_copies(route, at);
            return AVK_OK;
        }
        if (forced)
            return avk_fail(AVK_ERROR_UNSUPPORTED, "the kernel \"%s\" does not take this problem",
                            forced);
    }
    if (forced)
        return avk_fail(AVK_ERROR_ARGUMENT, "%s has no kernel \"%.64s\"", device->info.name,
                        forced);
    avk_dtype type = route->call.dtype;
    for (const avk_operand *operand = route->entry->operands; operand->name; operand++)
        if (avk_field(&route->given, operand)->dtype == AVK_FLOAT64) type = AVK_FLOAT64;
    return avk_fail(AVK_ERROR_UNSUPPORTED, "this call in %s is unsupported on %s",
                    avk_dtype_name(type), device->info.name);
}

/* Rough rates, which only have to tell heavy ops from light ones: copies of pageable memory over
 * PCIe, a staged call's fixed cost, and one core's vector arithmetic. */
static bool cpu_is_sooner(const avk_route *route) {
    const double bytes_per_second = 1e10, latency = 5e-5, instructions_per_second = 2e10;
    const int threads = route->call.threads ? route->call.threads : avk_processor_count();
    return route->instructions / (instructions_per_second * threads) <
           latency + (double)route->operand_bytes / bytes_per_second;
}

avk_status avk_find_route(avk_context *context, const avk_op_entry *entry, const void *desc,
                          const avk_call_options *options, avk_route *route) {
    const size_t size = entry->op.desc_size;
    avk_dtype dtype;
    AVK_TRY(avk_read_sized(&route->given, size, entry->op.first_desc_size, desc, "the descriptor"));
    AVK_TRY(avk_check_desc(context->device, entry, &route->given, &dtype));
    route->entry = entry;
    route->call = (avk_call){.desc = &route->seen,
                             .device = context->device,
                             .stream = options->stream,
                             .dtype = dtype,
                             .threads = (int)options->threads};
    route->kernel = NULL;
    route->copied_bytes = route->workspace_bytes = route->operand_bytes = 0;
    route->instructions = entry->instructions(&route->given);

    bool any_empty = false, any_output = false, all_on_host = true;
    for (const avk_operand *operand = entry->operands; operand->name; operand++) {
        const avk_tensor *tensor = avk_field(&route->given, operand);
        if (!avk_present(tensor)) continue;
        const int64_t bytes = avk_dense_bytes(tensor);
        route->operand_bytes += (uint64_t)bytes;
        any_empty |= bytes == 0;
        any_output |= operand->is_output != 0;
        all_on_host &= tensor->memory == AVK_MEMORY_HOST;
    }
    if (any_empty || !any_output) return AVK_OK;

    route->folds_late = false;
    if (entry->fold) {
        memcpy(&route->seen, &route->given, size);
        route->folds_late = !fold(entry, &route->seen);
        if (!route->folds_late) memcpy(&route->given, &route->seen, size);
    }
    /* A stream may hold work that writes the host tensors, so a call that names one stays on it. */
    if (!context->cpu || !all_on_host || options->kernel || options->stream)
        return pick_kernel(route, context->device, options->kernel);
    if (!cpu_is_sooner(route) && pick_kernel(route, context->device, NULL) == AVK_OK) return AVK_OK;
    return pick_kernel(route, context->cpu, NULL);
}
