#include "backends/opencl/program.h"

#include <avkern/opencl.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_KERNELS = 16,      /* entry points in one program */
    MOST_GROUPS = 1 << 22, /* keeps a launch of such groups within 32 bits */
};

#define BLOCK_H 8
#define BLOCK_W 32

typedef struct built_kernel {
    cl_kernel handle;
    char name[32];
    size_t group; /* 0: the device cannot run it */
} built_kernel;

typedef struct avk_cl_build {
    const avk_cl_program *program; /* NULL: a free entry */
    avk_dtype dtype;
    avk_mutex lock; /* held while building, and from a launch's first argument until it is queued */
    cl_uint count;  /* 0: not built */
    built_kernel kernels[MAX_KERNELS];
} build;

#define OP_ADDRESS(name) &avk_opencl_##name,
const avk_cl_op *const avk_cl_ops[AVK_OP_COUNT] = {AVK_FOR_EACH_OP(OP_ADDRESS)};

/* What tensor.cl knows of the host's constants. */
#define LINE(macro) "#define " #macro " " AVK_CL_EXPANDED(macro) "\n"
const char avk_cl_definitions[] = LINE(AVK_MAX_RANK) LINE(BLOCK_H) LINE(BLOCK_W);

static int64_t power_of_two_within(int64_t limit) {
    int64_t power = 1;
    while (power * 2 <= limit) power *= 2;
    return power;
}

static int64_t group_bound(const avk_cl_device *device, const avk_cl_program *program) {
    if (program->group) return program->group;
    const int64_t by_memory = device->local_limit / AVK_CL_LOCAL_PER_ITEM;
    return power_of_two_within(
        avk_min(avk_min(AVK_CL_LARGEST_GROUP, device->group_limit), by_memory));
}

/* Some compilers refuse a kernel that the device has no room for, so this is asked first. */
static bool has_room(const avk_cl_device *device, const avk_cl_program *program) {
    return !program->group ||
           (program->group <= device->group_limit && AVK_CL_TILE_BYTES <= device->local_limit);
}

static avk_status fail_with_log(const avk_cl_device *device, const build *b, cl_program handle,
                                cl_int error) {
    size_t size = 0;
    void *log = NULL;
    avk_cl.GetProgramBuildInfo(handle, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    if (avk_host_alloc(size + 1, &log) == AVK_OK) {
        memset(log, 0, size + 1);
        avk_cl.GetProgramBuildInfo(handle, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    }
    avk_cl_status(error, "the build");
    avk_set_error("the program %s in %s: %s\n%s", b->program->name, avk_dtype_name(b->dtype),
                  avk_last_error(), log ? (const char *)log : "");
    avk_host_free(log);
    return AVK_ERROR_DEVICE;
}

static avk_status compile(const avk_cl_device *device, const build *b, cl_program handle) {
    const avk_cl_program *program = b->program;
    char options[1024];
    int used = snprintf(options, sizeof options,
                        "-cl-std=CL1.2 -w -cl-single-precision-constant %s %s -DAVK_FLOAT32=%d "
                        "-DAVK_FLOAT16=%d -DAVK_BFLOAT16=%d -DAVK_FLOAT64=%d -DDTYPE=%d -DGROUP=%d",
                        device->rounds_division ? "-cl-fp32-correctly-rounded-divide-sqrt" : "",
                        device->flushes ? "-cl-denorms-are-zero -DFLUSHES=1" : "-DFLUSHES=0",
                        AVK_FLOAT32, AVK_FLOAT16, AVK_BFLOAT16, AVK_FLOAT64, b->dtype,
                        (int)group_bound(device, program));
    for (const avk_cl_constant *c = program->constants; c && c->name; c++) {
        used +=
            snprintf(options + used, sizeof options - (size_t)used, " -D%s=%d", c->name, c->value);
        if (used >= (int)sizeof options)
            return avk_fail(AVK_ERROR_DEVICE, "the options of %s are too long", program->name);
    }
    const cl_int error = avk_cl.BuildProgram(handle, 1, &device->id, options, NULL, NULL);
    return error ? fail_with_log(device, b, handle, error) : AVK_OK;
}

static avk_status inspect(const avk_cl_device *device, const avk_cl_program *program,
                          built_kernel *kernel) {
    size_t most;
    cl_ulong local;
    cl_int error = avk_cl.GetKernelInfo(kernel->handle, CL_KERNEL_FUNCTION_NAME,
                                        sizeof kernel->name, kernel->name, NULL);
    if (!error)
        error = avk_cl.GetKernelWorkGroupInfo(kernel->handle, device->id, CL_KERNEL_WORK_GROUP_SIZE,
                                              sizeof most, &most, NULL);
    if (!error)
        error = avk_cl.GetKernelWorkGroupInfo(kernel->handle, device->id, CL_KERNEL_LOCAL_MEM_SIZE,
                                              sizeof local, &local, NULL);
    if (error) return avk_cl_command_status(error, "inspecting a kernel");
    const int64_t group = avk_min(group_bound(device, program), (int64_t)most);
    const bool fits = group >= program->group && (int64_t)local <= device->local_limit;
    kernel->group = !fits ? 0 : (size_t)(program->group ? group : power_of_two_within(group));
    return AVK_OK;
}

static void release_kernels(build *b) {
    while (b->count) avk_cl.ReleaseKernel(b->kernels[--b->count].handle);
}

static avk_status create_kernels(const avk_cl_device *device, build *b, cl_program handle) {
    cl_kernel handles[MAX_KERNELS];
    cl_uint count;
    AVK_TRY(avk_cl_command_status(
        avk_cl.CreateKernelsInProgram(handle, MAX_KERNELS, handles, &count), "creating kernels"));
    avk_status status = AVK_OK;
    for (b->count = 0; b->count < count; b->count++) {
        b->kernels[b->count].handle = handles[b->count];
        if (status == AVK_OK) status = inspect(device, b->program, &b->kernels[b->count]);
    }
    if (status != AVK_OK) release_kernels(b);
    return status;
}

/* The kernels keep the program alive. */
static avk_status make(const avk_cl_device *device, build *b) {
    const char **sources = (const char **)b->program->sources;
    cl_uint count = 0;
    while (sources[count]) count++;
    avk_log("building %s in %s", b->program->name, avk_dtype_name(b->dtype));
    cl_int error;
    cl_program handle =
        avk_cl.CreateProgramWithSource(device->context, count, sources, NULL, &error);
    AVK_TRY(avk_cl_command_status(error, "creating a program"));
    avk_status status = compile(device, b, handle);
    if (status == AVK_OK) status = create_kernels(device, b, handle);
    avk_cl.ReleaseProgram(handle);
    return status;
}

/* Finds a build, or makes it. One that failed is tried again. */
static avk_status obtain(avk_cl_device *device, const avk_cl_program *program, avk_dtype dtype,
                         build **result) {
    avk_lock(&device->lock);
    build *b = device->builds, *end = b + device->build_count;
    while (b < end && b->program && (b->program != program || b->dtype != dtype)) b++;
    if (b < end && !b->program)
        *b = (build){.program = program, .dtype = dtype, .lock = AVK_MUTEX_INIT};
    avk_unlock(&device->lock);
    if (b == end) return avk_fail(AVK_ERROR_DEVICE, "the table of programs is full");
    avk_lock(&b->lock);
    const avk_status status = b->count ? AVK_OK : make(device, b);
    avk_unlock(&b->lock);
    *result = b;
    return status;
}

avk_status avk_cl_prepare(avk_cl_device *device, const avk_cl_program *program, avk_dtype dtype) {
    build *b;
    return has_room(device, program) ? obtain(device, program, dtype, &b) : AVK_OK;
}

/* The table is whole from the start, so that no launch can run out of host memory. */
avk_status avk_cl_create_builds(avk_cl_device *device) {
    enum { TYPES = 3 };
    size_t count = 1; /* the copier */
    for (int op = 0; op < AVK_OP_COUNT; op++)
        for (const avk_cl_program *const *p = avk_cl_ops[op]->programs; *p; p++) count += TYPES;
    void *memory;
    AVK_TRY(avk_host_alloc(count * sizeof(build), &memory));
    device->builds = memset(memory, 0, count * sizeof(build));
    device->build_count = count;
    return AVK_OK;
}

void avk_cl_release_builds(avk_cl_device *device) {
    for (size_t i = 0; i < device->build_count; i++) release_kernels(&device->builds[i]);
    avk_host_free(device->builds);
}

bool avk_cl_takes_type(const avk_call *call) {
    return call->dtype != AVK_FLOAT64;
}

bool avk_cl_fits(const avk_call *call, const avk_cl_program *program, int64_t groups) {
    avk_cl_device *device = avk_cl_device_of(call->device);
    if (!avk_cl_takes_type(call) || !has_room(device, program) ||
        groups > INT32_MAX / program->group)
        return false;
    build *b;
    if (obtain(device, program, call->dtype, &b) != AVK_OK) return true;
    for (cl_uint k = 0; k < b->count; k++)
        if (!b->kernels[k].group) return false;
    return true;
}

/* A tensor is two arguments: its buffer, and tensor.cl's `layout`. */
static cl_int set_tensor(cl_kernel kernel, cl_uint index, const avk_tensor *tensor) {
    enum { RANK = 4 };
    const bool present = avk_present(tensor);
    struct {
        cl_long offset, dtype, shape[RANK], stride[RANK];
    } layout = {.offset = present ? (cl_long)tensor->offset : 0, .dtype = tensor->dtype};
    for (int d = 0; d < RANK; d++) {
        layout.shape[d] = present && d < tensor->rank ? tensor->shape[d] : 1;
        layout.stride[d] = present && d < tensor->rank ? tensor->strides[d] : 0;
    }
    const cl_int error = avk_cl.SetKernelArg(kernel, index, sizeof(cl_mem),
                                             present ? (const void *)&tensor->data : NULL);
    return error ? error : avk_cl.SetKernelArg(kernel, index + 1, sizeof layout, &layout);
}

static cl_int set_arguments(cl_kernel kernel, const avk_cl_argument *argument) {
    cl_int error = CL_SUCCESS;
    for (cl_uint index = 0; !error && (argument->tensor || argument->value); argument++) {
        error = argument->tensor
                    ? set_tensor(kernel, index, argument->tensor)
                    : avk_cl.SetKernelArg(kernel, index, argument->size, argument->value);
        index += argument->tensor ? 2 : 1;
    }
    return error;
}

avk_status avk_cl_launch(const avk_call *call, const avk_cl_program *program, const char *kernel,
                         int64_t count, avk_cl_unit unit, const avk_cl_argument *arguments) {
    avk_cl_device *device = avk_cl_device_of(call->device);
    cl_command_queue queue;
    build *b;
    AVK_TRY(avk_cl_queue_of(device, call->stream, &queue));
    AVK_TRY(obtain(device, program, call->dtype, &b));
    const built_kernel *k = b->kernels;
    while (k < b->kernels + b->count && strcmp(k->name, kernel) != 0) k++;
    if (k == b->kernels + b->count || !k->group)
        return avk_fail(AVK_ERROR_DEVICE, "the device cannot run the kernel %s of %s", kernel,
                        program->name);
    int64_t groups = unit == AVK_CL_GROUPS ? count : avk_ceil_div(count, (int64_t)k->group);
    if (!program->group) groups = avk_min(groups, MOST_GROUPS);
    const size_t items = (size_t)groups * k->group;

    avk_lock(&b->lock);
    cl_int error = set_arguments(k->handle, arguments);
    if (!error)
        error = avk_cl.EnqueueNDRangeKernel(queue, k->handle, 1, NULL, &items, &k->group, 0, NULL,
                                            NULL);
    avk_unlock(&b->lock);
    return avk_cl_command_status(error, "launching a kernel");
}

avk_tensor avk_cl_carve(const avk_call *call, size_t *used, int64_t a, int64_t b, int64_t c,
                        int64_t d) {
    const avk_tensor tensor = avk_opencl_tensor(call->workspace, call->workspace_offset + *used,
                                                AVK_FLOAT32, 4, (int64_t[]){a, b, c, d});
    *used += (size_t)avk_round_up(avk_dense_bytes(&tensor), AVK_ALIGNMENT);
    return tensor;
}

bool avk_cl_has_quads(const avk_tensor *tensor) {
    return !avk_present(tensor) ||
           (tensor->strides[tensor->rank - 1] == 1 &&
            avk_rows_aligned(tensor, 4 * (int)avk_dtype_size(tensor->dtype)));
}

bool avk_cl_has_channel_runs(const avk_tensor *images, int count) {
    avk_tensor pixels = *images;
    avk_move_dim(&pixels, 1, 3);
    return pixels.shape[3] % count == 0 && pixels.strides[3] == 1 &&
           avk_rows_aligned(&pixels, count * (int)avk_dtype_size(pixels.dtype));
}

/* Half of an int's range is left for tiles that reach beyond the image. */
bool avk_cl_have_stacks(const avk_tensor *const *tensors) {
    for (const avk_tensor *t; (t = *tensors); tensors++) {
        int64_t span = 0;
        for (int d = 1; avk_present(t) && d < t->rank; d++)
            span += t->shape[d] * avk_max(t->strides[d], 1);
        if (span > INT32_MAX / 2) return false;
    }
    return true;
}

int64_t avk_cl_block_items(const avk_tensor *images, int64_t layers) {
    return images->shape[0] * layers * avk_round_up(images->shape[2], BLOCK_H) *
           avk_round_up(images->shape[3], BLOCK_W);
}

avk_tensor avk_cl_transposed(const avk_tensor *tensor) {
    avk_tensor turned = *tensor;
    avk_move_dim(&turned, tensor->rank - 1, tensor->rank - 2);
    return turned;
}
