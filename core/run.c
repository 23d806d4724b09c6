/* Carrying out a planned call: workspace, copies in, the kernel, copies out. */
#include <inttypes.h>
#include <string.h>

#include "core/route.h"
#include "core/transfer.h"

/* What a caller must provide: enough to start at an aligned address wherever theirs begins. */
static uint64_t asked_workspace(const avk_context *context, const avk_route *route) {
    const bool needed = route->workspace_bytes && route->call.device == context->device;
    return needed ? route->workspace_bytes + AVK_ALIGNMENT : 0;
}

/* An empty batch leaves only the parameters' gradients to write. */
static avk_status zero_outputs(const avk_route *route) {
    for (const avk_operand *operand = route->entry->operands; operand->name; operand++) {
        const avk_tensor *tensor = avk_field(&route->given, operand);
        if (!operand->is_output || !avk_element_count(tensor)) continue;
        if (!avk_on_device(route->call.device, tensor))
            AVK_TRY(avk_wait_for(route->call.device, route->call.stream));
        AVK_TRY(avk_transfer(&route->call, tensor, NULL, NULL));
    }
    return AVK_OK;
}

static avk_status copy_operands(const avk_route *route, bool outputs, void *bounce) {
    const avk_operand *operands = route->entry->operands;
    for (int i = 0; operands[i].name; i++) {
        if (!route->copied[i] || (operands[i].is_output != 0) != outputs) continue;
        const avk_tensor given = avk_in_copy_order(route, i), copy = avk_copy_of(route, i);
        AVK_TRY(avk_blame(
            avk_transfer(&route->call, outputs ? &given : &copy, outputs ? &copy : &given, bounce),
            operands[i].name));
    }
    return AVK_OK;
}

static avk_status run_placed(avk_route *route, avk_place own) {
    avk_place_route(route, own);
    if (!route->copied_bytes) return route->kernel->run(&route->call);

    avk_device *device = route->call.device;
    size_t bounce_bytes = 0;
    bool staged = false;
    for (int i = 0; route->entry->operands[i].name; i++) {
        if (!route->copied[i]) continue;
        const avk_tensor tensor = avk_in_copy_order(route, i);
        const size_t bytes = avk_bounce_bytes(device, &tensor);
        if (bytes > bounce_bytes) bounce_bytes = bytes;
        staged |= !avk_on_device(device, &tensor);
    }
    /* The stream's earlier work may use the host tensors, which are packed outside its order. */
    if (staged) AVK_TRY(avk_wait_for(device, route->call.stream));
    void *bounce = NULL;
    if (bounce_bytes) AVK_TRY(avk_host_alloc(bounce_bytes, &bounce));
    avk_status status = copy_operands(route, false, bounce);
    if (status == AVK_OK) status = route->kernel->run(&route->call);
    if (status == AVK_OK) status = copy_operands(route, true, bounce);
    if (status == AVK_OK && staged) status = avk_wait_for(device, route->call.stream);
    avk_host_free(bounce);
    return status;
}

static avk_status run_in(avk_route *route, void *workspace, uint64_t offset) {
    for (int i = 0; route->entry->operands[i].name; i++)
        route->copies[i] = (avk_place){workspace, offset + route->copy_at[i]};
    return run_placed(route, (avk_place){workspace, offset + route->copied_bytes});
}

static uint64_t copy_bytes(const avk_route *route, int operand) {
    const avk_tensor *tensor = avk_field(&route->given, &route->entry->operands[operand]);
    return route->copied[operand] ? (uint64_t)avk_dense_bytes(tensor) : 0;
}

/* For a workspace that is too large for one allocation: each part gets its own. */
static avk_status run_in_parts(avk_route *route) {
    avk_device *device = route->call.device;
    void *stream = route->call.stream, *parts[AVK_MAX_OPERANDS + 1] = {0};
    avk_status status = AVK_OK;
    int count = 0;
    for (; status == AVK_OK && route->entry->operands[count].name; count++) {
        const uint64_t bytes = copy_bytes(route, count);
        if (bytes)
            status = avk_blame(device->backend->alloc_scratch(device, bytes, stream, &parts[count]),
                               route->entry->operands[count].name);
        route->copies[count] = (avk_place){.handle = parts[count]};
    }
    const uint64_t own = route->workspace_bytes - route->copied_bytes;
    if (status == AVK_OK && own)
        status = device->backend->alloc_scratch(device, own, stream, &parts[count]);
    if (status == AVK_OK) status = run_placed(route, (avk_place){.handle = parts[count]});
    for (int i = 0; i <= count; i++)
        if (parts[i]) device->backend->release_scratch(device, parts[i], stream);
    return status;
}

static avk_status run_in_callers_workspace(avk_route *route, const avk_call_options *options,
                                           uint64_t asked) {
    avk_device *device = route->call.device;
    if (options->workspace_size < asked)
        return avk_fail(AVK_ERROR_WORKSPACE,
                        "the workspace has %" PRIu64 " bytes, but %" PRIu64 " are needed",
                        options->workspace_size, asked);
    const bool is_buffer = device->info.memory == AVK_MEMORY_OPENCL;
    const uint64_t base = is_buffer ? 0 : (uintptr_t)options->workspace;
    uint64_t start, end;
    if (__builtin_add_overflow(base, options->workspace_offset, &start) ||
        __builtin_add_overflow(start, asked, &end))
        return avk_fail(AVK_ERROR_WORKSPACE, "the workspace lies beyond any memory");
    if (device->backend->check)
        AVK_TRY(avk_blame(device->backend->check(device, options->workspace, end - base),
                          "the workspace"));
    for (const avk_operand *operand = route->entry->operands; operand->name; operand++) {
        const avk_tensor *tensor = avk_field(&route->given, operand);
        if (!avk_present(tensor) || !avk_on_device(device, tensor)) continue;
        if (is_buffer && tensor->data != options->workspace) continue;
        const uint64_t first = is_buffer ? tensor->offset : (uintptr_t)tensor->data;
        if (first < end && start < first + (uint64_t)avk_span_bytes(tensor))
            return avk_fail(AVK_ERROR_LAYOUT, "the workspace overlaps %s", operand->name);
    }
    return run_in(route, options->workspace, options->workspace_offset + -start % AVK_ALIGNMENT);
}

static avk_status run(avk_context *context, avk_route *route, const avk_call_options *options) {
    if (!route->kernel) return zero_outputs(route);
    avk_device *device = route->call.device;
    avk_log("%s: %s on %s, kernel %s, %" PRIu64 " bytes copied", route->entry->op.name,
            avk_dtype_name(route->call.dtype), device->info.name, route->kernel->name,
            route->copied_bytes);
    if (!route->workspace_bytes) return route->kernel->run(&route->call);
    const uint64_t asked = asked_workspace(context, route);
    if (options->workspace && asked) return run_in_callers_workspace(route, options, asked);
    if (device->buffer_limit && route->workspace_bytes > device->buffer_limit)
        return run_in_parts(route);

    void *scratch;
    AVK_TRY(
        device->backend->alloc_scratch(device, route->workspace_bytes, options->stream, &scratch));
    const avk_status status = run_in(route, scratch, 0);
    device->backend->release_scratch(device, scratch, options->stream);
    return status;
}

static bool is_batched(const avk_operand *operand) {
    return operand->shape[0] == 'N';
}

/* Whether some part is too large for one allocation, while the batch's items are independent. */
static bool needs_items_apart(const avk_route *route, const avk_call_options *options) {
    const uint64_t limit = route->call.device->buffer_limit;
    if (!limit || route->workspace_bytes <= limit || options->workspace) return false;
    bool too_large = route->workspace_bytes - route->copied_bytes > limit;
    const avk_operand *operands = route->entry->operands;
    for (int i = 0; operands[i].name; i++) {
        const bool is_present = avk_present(avk_field(&route->given, &operands[i]));
        if (is_present && operands[i].is_output && !is_batched(&operands[i])) return false;
        too_large |= copy_bytes(route, i) > limit;
    }
    return too_large;
}

static avk_status run_items_apart(avk_context *context, avk_route *route,
                                  const avk_call_options *options) {
    const avk_op_entry *entry = route->entry;
    const int64_t items = avk_field(&route->given, entry->operands)->shape[0];
    avk_any_desc whole, item;
    memcpy(&whole, &route->given, entry->op.desc_size);
    for (int64_t n = 0; n < items; n++) {
        memcpy(&item, &whole, entry->op.desc_size);
        for (const avk_operand *operand = entry->operands; operand->name; operand++) {
            avk_tensor *tensor = avk_field(&item, operand);
            if (!avk_present(tensor) || !is_batched(operand)) continue;
            tensor->offset += (uint64_t)(n * tensor->strides[0]) * avk_dtype_size(tensor->dtype);
            tensor->shape[0] = 1;
        }
        avk_status status = avk_find_route(context, entry, &item, options, route);
        if (status == AVK_OK) status = run(context, route, options);
        if (status != AVK_OK) return n == 0 ? status : AVK_ERROR_DEVICE;
    }
    return AVK_OK;
}

static avk_status write_plan(const avk_context *context, const avk_route *route, avk_plan *to) {
    const avk_plan plan = {
        .device = route->call.device->info.name,
        .kernel = route->kernel ? route->kernel->name : "",
        .workspace_size = asked_workspace(context, route),
        .copied_bytes = route->copied_bytes,
        .operand_bytes = route->operand_bytes,
        .instructions = route->instructions,
    };
    return avk_write_sized(to, &plan, sizeof plan, AVK_SIZE_THROUGH(avk_plan, instructions),
                           "the plan");
}

/* Runs the call, or with a `plan` only describes it. */
static avk_status call(avk_context *context, const avk_op_entry *entry, const void *desc,
                       const avk_call_options *given, avk_plan *plan) {
    avk_call_options options;
    avk_route route;
    AVK_TRY(avk_begin_call(context, given, &options));
    AVK_TRY(avk_enter(context->device));
    avk_status status = avk_find_route(context, entry, desc, &options, &route);
    if (status == AVK_OK)
        status = plan                                  ? write_plan(context, &route, plan)
                 : needs_items_apart(&route, &options) ? run_items_apart(context, &route, &options)
                                                       : run(context, &route, &options);
    avk_leave(context->device);
    return status;
}

avk_status avk_run(avk_context *context, const avk_op *op, const void *desc,
                   const avk_call_options *options) {
    const avk_op_entry *entry = avk_entry_of(op);
    if (!entry) return avk_unknown_op("avk_run");
    return avk_blame(call(context, entry, desc, options, NULL), op->name);
}

avk_status avk_query(avk_context *context, const avk_op *op, const void *desc,
                     const avk_call_options *options, avk_plan *plan) {
    const avk_op_entry *entry = avk_entry_of(op);
    if (!entry) return avk_unknown_op("avk_query");
    if (!plan) return avk_fail(AVK_ERROR_ARGUMENT, "%s: the plan is null", op->name);
    return avk_blame(call(context, entry, desc, options, plan), op->name);
}

avk_status avk_prepare(avk_context *context, const avk_op *op, avk_dtype dtype) {
    const avk_op_entry *entry = avk_entry_of(op);
    if (!entry) return avk_unknown_op("avk_prepare");
    if (!context) return avk_fail(AVK_ERROR_ARGUMENT, "%s: the context is null", op->name);
    if (!avk_dtype_size(dtype))
        return avk_fail(AVK_ERROR_TYPE, "%s: unknown type %d", op->name, (int)dtype);
    avk_device *device = context->device;
    if (!device->backend->prepare) return AVK_OK;
    AVK_TRY(avk_blame(avk_enter(device), op->name));
    const avk_status status = device->backend->prepare(device, entry->id, dtype);
    avk_leave(device);
    return avk_blame(status, op->name);
}
